// The suspects that `audit` finds: accepting, changing and dismissing them.
import { getJson } from "../application/api.js";
import { createEmptyCatalogueState, createPageHeader } from "../application/components.js";
import { applyEdit } from "../application/edits.js";
import { startJob } from "../application/jobs.js";
import { PhotoGrid, createPortrait } from "../application/photo_grid.js";
import { ServerStore } from "../application/server_store.js";
import { state } from "../application/state.js";
import { createButton, createElement, createEmptyState, keepLatest, setChildren } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";
import { askName } from "../shared/name_dialog.js";
import { PagedList, paginateArray } from "../shared/paged_list.js";

const SUSPECT_PAGE_SIZE = 10;
const store = new ServerStore();

function createSuspectPanel(suspect) {
  const { identity, likely_identity: likelyIdentity, photos, action, status } = suspect;
  const subject = photos.length > 1 ? `${formatCount(photos.length, "photo")} of ${identity}` : `A photo of ${identity}`;
  const title = action === "merge" ? `${identity} and ${likelyIdentity} are likely one animal` : `${subject}: likely ${likelyIdentity ?? "another animal"}`;
  const decide = (values) => applyEdit(`audit/${suspect.id}`, values);
  const heading = [createElement("h2", title), createElement(`span.badge.${suspect.strength}`, `${suspect.strength} evidence`), createElement("span.grow")];
  if (status !== "open") {
    return createElement("section.panel.row.settled", heading, createElement("span.badge", status), status === "dismissed" && createButton("Reopen", () => decide({ action: "reopen" })));
  }
  const grid = new PhotoGrid({ handleSelection: () => buttons.slice(0, 2).forEach((button) => (button.disabled = !grid.selectedPhotos.length)) });
  function acceptSuspect(values) {
    const selection = grid.selectedPhotos.length < photos.length && { photo_ids: grid.selectedPhotos.map(({ id }) => id) };
    return decide({ action: "accept", ...selection, ...values });
  }
  async function enterName() {
    const name = await askName(store, { title: `Name ${formatCount(grid.selectedPhotos.length, "photo")}`, defaultName: store.suggestName() });
    if (name) await acceptSuspect({ new_identity: name.identity, allow_similar: true });
  }
  const acceptLabel = { merge: `Merge as ${likelyIdentity}`, move: `Move to ${likelyIdentity}`, split: "Split off…" }[action];
  const buttons = [
    createButton(acceptLabel, action === "split" ? enterName : () => acceptSuspect(), { selector: "button.primary" }),
    createButton("Another name…", enterName, { hidden: action === "split" }),
    createButton("The name is right", () => decide({ action: "dismiss" })),
  ];
  grid.photos = photos;
  grid.selectPhotos(photos);
  const suspectPortrait = createPortrait(`Suspect, named ${identity}`, photos[0]);
  suspectPortrait.classList.add("suspect");
  return createElement("section.panel",
    createElement("div.row", heading),
    createElement("div.columns.three", suspectPortrait,
      suspect.match && createPortrait(`Likely name: ${likelyIdentity}`, suspect.match),
      suspect.reference && createPortrait(`Another photo named ${identity}`, suspect.reference)),
    photos.length > 1 && createElement("details", createElement("summary", `Choose among the ${photos.length} suspect photos`), grid.element),
    createElement("div.row", buttons),
  );
}

export function createAuditScreen() {
  const header = createElement("div"), startAudit = () => startJob({ kind: "audit" });
  let audit;
  function renderEmpty() {
    if (!state.catalogue.photo_count) return createEmptyCatalogueState();
    if (audit.summary !== null) return createEmptyState("No name looks wrong", "Check again after you have added or moved photos.");
    const text = "wildnb compares every photo with the rest, and shows those that look like another animal.";
    return createEmptyState("The names have not been checked", text, createButton("Check the names", startAudit, { selector: "button.primary" }));
  }
  const list = new PagedList({
    selector: "div.stack", pageSize: SUSPECT_PAGE_SIZE, fetchPage: paginateArray(() => audit.suspects), renderItem: createSuspectPanel, renderEmpty,
  });
  const refresh = keepLatest(() => getJson("audit"), (result) => {
    audit = result;
    const text = audit.summary ?? "Find one animal under two names, and two animals under one.";
    setChildren(header, createPageHeader("Check names", text, audit.summary !== null && createButton("Check again", startAudit)));
    return list.refresh();
  });
  return { element: createElement("div.page", header, list.element), refresh };
}
