// The server's summary of the catalogue, cards and jobs. Polling it shows what other tabs and programs change.
import { keepLatest } from "../shared/dom.js";
import { getJson } from "./api.js";

const POLL_INTERVAL_MS = 1000;

export const state = {};

/** It dispatches "update" after each poll, "revision" if any data has changed, and "failure" with the error as `detail`. */
export const stateEvents = new EventTarget();

export const refreshState = keepLatest(() => getJson("state"), (newState) => {
  const isRevised = newState.revision !== state.revision;
  Object.assign(state, newState);
  stateEvents.dispatchEvent(new Event("update"));
  if (isRevised) stateEvents.dispatchEvent(new Event("revision"));
});

export function pollState() {
  const updateState = () => refreshState().catch((detail) => stateEvents.dispatchEvent(new CustomEvent("failure", { detail })));
  const scheduleUpdate = () => setTimeout(async () => {
    if (!document.hidden) await updateState();
    scheduleUpdate();
  }, POLL_INTERVAL_MS);
  addEventListener("focus", updateState);
  scheduleUpdate();
  return updateState();
}
