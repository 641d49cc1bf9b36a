// Modal dialogs, as promises.
import { createButton, createElement } from "./dom.js";

/** Show the content that `createContent(close)` returns. Resolve to the argument of `close`, or undefined if cancelled. */
export function openDialog(title, createContent, { isWide = false } = {}) {
  const { promise, resolve } = Promise.withResolvers();
  const dialog = createElement("dialog", { ariaLabel: title, className: isWide ? "wide" : "", onclose: () => close() });
  function close(value) {
    dialog.close();
    dialog.remove();
    resolve(value);
  }
  const closeButton = createButton("✕", () => close(), { selector: "button.quiet", ariaLabel: "Close" });
  const header = createElement("header", createElement("h2", title), closeButton);
  dialog.append(header, createElement("div.dialog-body", createContent(close)));
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}

/** Resolve to the value of the chosen one of `choices`, which are pairs of a value and a label. The first is the default. */
export function askChoice(title, text, choices) {
  return openDialog(title, (close) => [
    createElement("p", text),
    createElement("div.row.end", choices.map(([value, label], index) => (
      createButton(label, () => close(value), index ? {} : { selector: "button.primary", autofocus: true })
    ))),
  ]);
}

export const askConfirmation = (title, text, label) => askChoice(title, text, [[true, label], [false, "Cancel"]]);
