// Small parts that several screens share.
import { createButton, createElement, createEmptyState } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";
import { PagedList, paginateArray } from "../shared/paged_list.js";
import { formatRoute } from "./routes.js";

const MAX_UNWRAPPED_LENGTH = 24; // a range of two dates

export const createLinkButton = (label, href, selector = "a.button") => createElement(selector, { href }, label);

export const createPageHeader = (title, text, ...actions) => createElement("header.page-header",
  createElement("div", createElement("h1", title), text && createElement("p", text)),
  createElement("div.row", actions),
);

export const createPanel = (title, ...content) => createElement("section.panel", createElement("h2", title), content);

export const createEmptyCatalogueState = () => createEmptyState(
  "The catalogue is empty", "Give wildnb your photos. It proposes groups, and those that you accept become the first individuals.",
  createLinkButton("Add photos", formatRoute("identify"), "a.button.primary"),
);

/** Create a button that passes the files that the user chooses to `handleFiles`. `properties` are the input's. */
export function createFileButton(label, properties, handleFiles) {
  const input = createElement("input", { type: "file", hidden: true, ariaLabel: label, ...properties });
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    return files.length && handleFiles(files);
  };
  return [createButton(label, () => input.click()), input];
}

/** Create a table of `rows`. `columns` maps each heading to a function of a row. Rows appear as the user scrolls. */
export function createTable(columns, rows) {
  const createCell = (value) => createElement(value?.length <= MAX_UNWRAPPED_LENGTH ? "td.short" : "td", typeof value === "number" ? value.toLocaleString("en") : value);
  const pagedList = new PagedList({
    selector: "tbody",
    fetchPage: paginateArray(() => rows),
    renderItem: (row) => createElement("tr", Object.values(columns).map((getValue) => createCell(getValue(row)))),
  });
  pagedList.reset();
  const header = createElement("thead", createElement("tr", Object.keys(columns).map((name) => createElement("th", { scope: "col" }, name))));
  return createElement("div.table", { tabIndex: 0 }, createElement("table", header, pagedList.list), pagedList.moreButton);
}

/** Create a link to the list of the unreadable files of `card`, if it has any. */
export const createUnreadableLink = (card) => card.unreadable.length > 0
  && createElement("a.badge.unsure", { href: formatRoute("identify") }, `${formatCount(card.unreadable.length, "file")} left out`);

export const createWarnings = (warnings) => warnings.map((text) => createElement("p.warning", text));
