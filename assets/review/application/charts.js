// The charts of a survey, as SVG.
import { createSvgElement } from "../shared/dom.js";
import { formatCount, formatDay, joinDetails } from "../shared/format.js";

const CHART_CONFIG = { width: 520, height: 230, top: 12, right: 36, bottom: 42, left: 44, tickCount: 4, stationWidth: 120, stationHeight: 28, maxLabelLength: 18 };
const DAY_MS = 86_400_000;

const parseDay = (date) => Date.parse(formatDay(date));
const createScale = ([min, max], [start, end]) => (value) => start + ((end - start) * (value - min)) / (max - min || 1);
const createText = (x, y, text, anchor = "middle") => createSvgElement("text", { x, y, "text-anchor": anchor }, String(text));
const createGridLine = (x1, x2, y) => createSvgElement("line", { x1, x2, y1: y, y2: y });
const createChart = (label, height, ...children) =>
  createSvgElement("svg", { class: "chart", role: "img", "aria-label": label, viewBox: `0 0 ${CHART_CONFIG.width} ${height}` }, children);

function createTimeAxis(dates, left, y) {
  const times = dates.map(parseDay), range = [times[0] - DAY_MS, times.at(-1) + DAY_MS];
  const scale = createScale(range, [left, CHART_CONFIG.width - CHART_CONFIG.right]);
  const step = DAY_MS * Math.ceil((range[1] - range[0]) / DAY_MS / CHART_CONFIG.tickCount), labels = [];
  for (let time = range[0]; time <= range[1]; time += step) labels.push(createText(scale(time), y, formatDay(new Date(time).toISOString())));
  return { locate: (date) => scale(parseDay(date)), labels };
}

function createCountAxis(maxCount, title) {
  const { width, height, top, right, bottom, left, tickCount } = CHART_CONFIG, magnitude = 10 ** Math.floor(Math.log10(Math.max(1, maxCount / tickCount)));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((size) => size * tickCount >= maxCount);
  const ticks = Array.from({ length: Math.ceil(maxCount / step) + 1 }, (_, index) => index * step);
  const locate = createScale([0, ticks.at(-1)], [height - bottom, top]), label = createText(-(height - bottom + top) / 2, 11, title);
  label.setAttribute("transform", "rotate(-90)");
  return { locate, labels: [label, ticks.map((tick) => [createGridLine(left, width - right, locate(tick)), createText(left - 6, locate(tick) + 4, tick, "end")])] };
}

/** Plot the cumulative `individual_count` of `days`, which are in order. */
export function createDiscoveryChart(days) {
  const { height, bottom, left } = CHART_CONFIG, finalCount = days.at(-1).individual_count;
  const xAxis = createTimeAxis(days.map(({ date }) => date), left, height - bottom + 18), yAxis = createCountAxis(finalCount, "individuals");
  const steps = days.map((day) => `H${xAxis.locate(day.date)}V${yAxis.locate(day.individual_count)}`).join("");
  const curve = createSvgElement("path", { d: `M${left},${yAxis.locate(0)}${steps}` });
  return createChart(`Discovery curve: ${formatCount(finalCount, "individual")} by ${days.at(-1).date}`, height, xAxis.labels, yAxis.labels, curve);
}

/** Plot how many individuals were sighted once, twice, and so on. */
export function createRecaptureChart(rows) {
  const { width, height, right, bottom, left } = CHART_CONFIG, maxSightingCount = Math.max(5, ...rows.map((row) => row.sighting_count));
  const yAxis = createCountAxis(Math.max(...rows.map((row) => row.individual_count)), "individuals");
  const locate = createScale([0.5, maxSightingCount + 0.5], [left, width - right]), barWidth = 0.7 * (locate(1) - locate(0));
  const describeRow = (row) => `${formatCount(row.individual_count, "individual")} with ${formatCount(row.sighting_count, "sighting")}`;
  const bars = rows.map((row) => {
    const y = yAxis.locate(row.individual_count), attributes = { x: locate(row.sighting_count) - barWidth / 2, y, width: barWidth, height: yAxis.locate(0) - y };
    return createSvgElement("rect", attributes, createSvgElement("title", {}, describeRow(row)));
  });
  const labels = [createText((left + width - right) / 2, height - 6, "sightings")];
  for (let count = 1; count <= maxSightingCount; count += Math.ceil(maxSightingCount / 15)) labels.push(createText(locate(count), height - bottom + 18, count));
  return createChart(`Recaptures: ${rows.map(describeRow).join(", ")}`, height, yAxis.labels, labels, bars);
}

/** Plot dated `sightings`, which are in order, with a row for each station. */
export function createTimelineChart(sightings) {
  const { width, right, stationWidth, stationHeight, maxLabelLength } = CHART_CONFIG;
  const groups = [...Map.groupBy(sightings, ({ station }) => station || "no station")].sort(([name0], [name1]) => name0.localeCompare(name1, "en", { numeric: true }));
  const height = stationHeight * (groups.length + 1), xAxis = createTimeAxis(sightings.map(({ date }) => date), stationWidth, height - 8);
  const rows = groups.map(([station, group], index) => {
    const y = stationHeight * (index + 0.5), label = station.length > maxLabelLength ? `…${station.slice(1 - maxLabelLength)}` : station;
    const createDot = ({ date }) => createSvgElement("circle", { cx: xAxis.locate(date), cy: y, r: 5 }, createSvgElement("title", {}, joinDetails(date, station)));
    return [createGridLine(stationWidth, width - right, y), createText(stationWidth - 10, y + 4, label, "end"), group.map(createDot)];
  });
  return createChart(`${formatCount(sightings.length, "sighting")} in time, by station`, height, xAxis.labels, rows);
}
