// Text for numbers, photos and answers.

export const formatCount = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export function formatProbability(probability) {
  if (probability === null || probability === undefined) return "";
  return probability > 0.99 ? "over 99%" : probability < 0.01 ? "under 1%" : `${Math.round(100 * probability)}%`;
}

export const joinDetails = (...details) => details.filter(Boolean).join(" · ");
export const formatDay = (date) => date?.slice(0, 10) ?? "";
export const formatDateRange = (first, last) => [...new Set([first, last].map(formatDay))].filter(Boolean).join(" to ");
export const describePhoto = (photo) => joinDetails(photo.date?.slice(0, 16), photo.station, photo.flank && `${photo.flank} flank`);
export const describeAnswer = (answer) => answer.identity || answer.decision.replace("_", " ");
