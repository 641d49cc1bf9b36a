// Adding photos, and the cards that have been added.
import { sendRequest } from "../application/api.js";
import { createFileButton, createLinkButton, createPageHeader, createTable } from "../application/components.js";
import { chooseDirectory } from "../application/directory_dialog.js";
import { startJob } from "../application/jobs.js";
import { formatCardRoute } from "../application/routes.js";
import { refreshState, state } from "../application/state.js";
import { listChosenFiles, listDroppedFiles, uploadFiles } from "../application/uploads.js";
import { askConfirmation } from "../shared/dialogs.js";
import { createButton, createElement, createField, createSelect, setChildren } from "../shared/dom.js";
import { formatCount, formatDay, joinDetails } from "../shared/format.js";

async function removeCard(card) {
  const warning = card.pending_count ? `The answers for ${formatCount(card.pending_count, "photo")} are not yet in the catalogue. ` : "";
  const text = `${warning}Your original photos and the catalogue stay as they are. Only the copies of dropped photos are deleted.`;
  if (!(await askConfirmation(`Remove ${card.name} from this list?`, text, "Remove"))) return;
  await sendRequest("DELETE", `cards/${card.id}`);
  await refreshState();
}

function createCardRow(card) {
  const isReviewed = card.answered_count >= card.encounter_count;
  const progressText = `${card.answered_count} of ${formatCount(card.encounter_count, card.kind === "cluster" ? "group" : "encounter")} reviewed`;
  const badge = card.pending_count
    ? createElement("span.badge.unsure", `${formatCount(card.pending_count, "photo")} to add`)
    : isReviewed && createElement("span.badge.done", "done");
  return createElement("li.panel",
    createElement("div.row",
      createElement("div.grow", createElement("h3", card.name), createElement("p.note", joinDetails(formatDay(card.created), formatCount(card.photo_count, "photo"), progressText))),
      badge,
      createElement("progress", { max: card.encounter_count || 1, value: card.answered_count, ariaLabel: progressText }),
      createLinkButton(isReviewed ? "Open" : "Review", formatCardRoute(card), isReviewed ? "a.button" : "a.button.primary"),
      createButton("Remove", () => removeCard(card), { selector: "button.quiet", ariaLabel: `Remove ${card.name}` }),
    ),
    card.unreadable.length > 0 && createElement("details",
      createElement("summary", `${formatCount(card.unreadable.length, "file")} could not be read`),
      createTable({ File: ({ path }) => path, Cause: ({ problem }) => problem }, card.unreadable),
    ),
  );
}

export function createIdentifyScreen() {
  const kindSelect = createSelect([["identify", "Identify them against the catalogue"], ["cluster", "Group them by animal, ignoring the catalogue"]]);
  const kindField = createField("What to do with them", kindSelect), trainCheckbox = createElement("input", { type: "checkbox", checked: true });
  const submitJob = (source) => startJob({ kind: state.catalogue.photo_count ? kindSelect.value : "cluster", train: trainCheckbox.checked && null, ...source });
  async function submitUploads(uploads) {
    const uploadId = await uploadFiles(uploads);
    if (uploadId) await submitJob({ upload_id: uploadId });
  }
  const dropZone = createElement("section.drop-zone", {
    ondragover: () => dropZone.classList.add("active"),
    ondragleave: () => dropZone.classList.remove("active"),
    ondrop: async (event) => (dropZone.classList.remove("active"), submitUploads(await listDroppedFiles(event.dataTransfer))),
  },
    createElement("h2", "Drop photos or a directory here"),
    createElement("div.row",
      createButton("Choose a directory", () => chooseDirectory((path) => submitJob({ path })), { selector: "button.primary" }),
      createFileButton("Choose photos", { multiple: true }, (files) => submitUploads(listChosenFiles(files))),
    ),
    createElement("p.note", "The photos stay on this computer. Keep each station's photos in a directory with its name."),
  );
  const options = createElement("details", createElement("summary", "Options"), createElement("div.stack.narrow",
    kindField, createElement("label.check", trainCheckbox, "Adapt the model to these animals first, if it has not been. That is more accurate, and can take half an hour."),
  ));
  const header = createElement("div"), cards = createElement("section.stack");
  function refresh() {
    kindField.hidden = !state.catalogue.photo_count;
    setChildren(header, state.catalogue.photo_count
      ? createPageHeader("Identify", "Add a memory card or any photos. wildnb proposes who is in each, and you decide.")
      : createPageHeader("Start a catalogue", "Add your photos, with no names. wildnb groups them by animal, and you correct the groups."));
    setChildren(cards, state.cards.length > 0 && [createElement("h2", "Your photos"), createElement("ul.stack", state.cards.toSorted((card0, card1) => card1.id - card0.id).map(createCardRow))]);
  }
  return { element: createElement("div.page", header, dropZone, options, cards), refresh };
}
