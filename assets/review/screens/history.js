// Every change to the catalogue, with undo.
import { getJson } from "../application/api.js";
import { createPageHeader } from "../application/components.js";
import { undoEdit } from "../application/edits.js";
import { createButton, createElement, createEmptyState, keepLatest } from "../shared/dom.js";
import { PagedList, paginateArray } from "../shared/paged_list.js";

const formatTime = (time) => new Date(time).toLocaleString("sv").slice(0, 16); // local time, in ISO order

const createEditRow = (edit) => createElement(edit.is_undone ? "div.panel.row.settled" : "div.panel.row",
  createElement("div.edit-text", createElement("p", edit.description), createElement("small", formatTime(edit.time))),
  edit.is_undone ? createElement("span.badge", "undone") : createButton("Undo", () => undoEdit(edit), { ariaLabel: `Undo: ${edit.description}` }),
);

export function createHistoryScreen() {
  let edits = [];
  const list = new PagedList({
    selector: "div.stack",
    fetchPage: paginateArray(() => edits),
    renderItem: createEditRow,
    renderEmpty: () => createEmptyState("Nothing has changed yet", "Added photos, renames, merges, splits and removals will be listed here."),
  });
  const refresh = keepLatest(() => getJson("history"), (result) => {
    edits = result.edits;
    return list.refresh();
  });
  const header = createPageHeader("History", "Every change to the catalogue, the latest first. Each can be undone, also after a restart.");
  return { element: createElement("div.page", header, list.element), refresh };
}
