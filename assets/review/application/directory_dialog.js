// The dialog that chooses a directory of the computer on which the server runs.
import { openDialog } from "../shared/dialogs.js";
import { createButton, createElement, createField, keepLatest, setChildren } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";
import { getJson } from "./api.js";

/** `usePath` gets the chosen path. The dialog stays open if it fails, so that the user can choose again. */
export function chooseDirectory(usePath) {
  return openDialog("Choose a directory of photos", (close) => {
    const pathInput = createElement("input", { autofocus: true, spellcheck: false, required: true });
    const shortcuts = createElement("div.row"), list = createElement("div.directories"), summary = createElement("p.note", { role: "status" });
    let typedPath = "";
    const createLink = ({ name, path }, selector) => createButton(name, () => openDirectory(path), { selector, focusKey: "directory" });
    const openDirectory = keepLatest((path) => getJson("directories", { path: (typedPath = pathInput.value, path) }), (directory) => {
      if (pathInput.value === typedPath) pathInput.value = directory.path;
      const parents = directory.parent ? [{ name: "↑ Up", path: directory.parent }] : [];
      setChildren(shortcuts, directory.shortcuts.map((shortcut) => createLink(shortcut, "button")));
      setChildren(list, [...parents, ...directory.directories].map((entry) => createLink(entry, "button.quiet")));
      summary.textContent = `It holds ${formatCount(directory.photo_count, "photo")}${directory.directories.length ? ", and those in its subdirectories" : ""}.`;
    });
    openDirectory();
    const useButton = createButton("Use this directory", async () => {
      if (!pathInput.reportValidity()) return;
      await usePath(pathInput.value.trim());
      close();
    }, { selector: "button.primary" });
    const onsubmit = (event) => (event.preventDefault(), openDirectory(pathInput.value.trim()));
    return [
      createElement("form", { onsubmit }, createField("Directory", pathInput)), shortcuts, list, summary,
      createElement("div.row.end", useButton, createButton("Cancel", () => close())),
    ];
  });
}
