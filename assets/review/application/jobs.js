// Starting identify, cluster and audit, and their progress, which is shown above every screen.
import { createButton, createElement, setChildren } from "../shared/dom.js";
import { joinDetails } from "../shared/format.js";
import { showError, showNotice } from "../shared/messages.js";
import { postJson } from "./api.js";
import { createLinkButton } from "./components.js";
import { formatCardRoute, formatRoute, parseRoute } from "./routes.js";
import { refreshState, state } from "./state.js";

const JOB_TITLES = { identify: "Identifying", cluster: "Grouping", audit: "Checking the names of" };
const rowsByJobId = new Map();

export const isActive = (job) => ["queued", "running"].includes(job.status);

/** Append a row with a progress bar to the list of jobs. It has `update(text, done, total)`. */
export function addProgressRow(title, ...buttons) {
  const progress = createElement("progress", { ariaLabel: title }), status = createElement("span.note.grow"), details = createElement("p.note");
  const element = createElement("div.job", createElement("div.row", createElement("strong", title), progress, status, buttons), details);
  document.getElementById("jobs").append(element);
  function update(text, done, total) {
    status.textContent = text;
    if (total) Object.assign(progress, { max: total, value: done });
    else progress.removeAttribute("value");
  }
  return { element, details, update };
}

function addJobRow(job) {
  const createAction = (label, action) => createButton(label, () => postJson(`jobs/${job.id}/${action}`).then(refreshState));
  const skipButton = createAction("Skip the training", "skip-training");
  rowsByJobId.set(job.id, { skipButton, ...addProgressRow(`${JOB_TITLES[job.kind]} ${job.name}`, skipButton, createAction("Cancel", "cancel")) });
}

function reportEnd(job) {
  if (job.status === "failed") return showError(job.error);
  if (job.status === "cancelled") return showNotice("Cancelled.");
  const route = job.kind === "audit" ? formatRoute("audit") : formatCardRoute({ kind: job.kind, id: job.card_id });
  if (job.kind !== "audit" && parseRoute().name === "identify" && !document.querySelector("dialog")) location.hash = route;
  else if (location.hash !== route) showNotice(`${JOB_TITLES[job.kind]} ${job.name} has finished.`, createLinkButton("Open", route));
}

export function renderJobs() {
  for (const job of state.jobs) {
    if (isActive(job) && !rowsByJobId.has(job.id)) addJobRow(job);
    const row = rowsByJobId.get(job.id);
    if (!row) continue;
    const count = job.total && `${job.done.toLocaleString("en")} of ${job.total.toLocaleString("en")}`;
    row.update(job.status === "queued" ? "Waiting" : joinDetails(job.stage || "Starting", count), job.done, job.total);
    row.skipButton.hidden = !job.is_training;
    setChildren(row.details, job.messages.slice(-2).join(" "));
    if (isActive(job)) continue;
    row.element.remove();
    rowsByJobId.delete(job.id);
    reportEnd(job);
  }
}

export async function startJob(values) {
  const job = await postJson("jobs", values);
  if (!rowsByJobId.has(job.id)) addJobRow(job);
  await refreshState();
}
