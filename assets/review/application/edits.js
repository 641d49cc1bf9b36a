// Changes to the catalogue. Each is reported with a button that undoes it.
import { createButton } from "../shared/dom.js";
import { showNotice } from "../shared/messages.js";
import { postJson } from "./api.js";
import { refreshState } from "./state.js";

export async function undoEdit(edit, nextRoute) {
  await postJson(`history/${edit.id}/undo`);
  if (nextRoute) location.replace(nextRoute);
  showNotice(`Undone: ${edit.description}`);
  await refreshState();
}

/** Post `values` to `path`. `nextRoute` is the screen to show afterwards, if the edit may end the current one. */
export async function applyEdit(path, values, nextRoute) {
  const previousRoute = location.hash, { edit } = await postJson(path, values);
  if (edit) showNotice(edit.description, createButton("Undo", () => undoEdit(edit, location.hash === nextRoute && previousRoute)));
  if (nextRoute) location.replace(nextRoute);
  await refreshState();
}

export async function enrolAnswers(store) {
  const { message } = await store.enrolAnswers();
  showNotice(message);
  await refreshState();
}
