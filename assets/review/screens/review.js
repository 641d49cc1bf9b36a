// A card in the encounter view.
import { createFileButton, createUnreadableLink } from "../application/components.js";
import { enrolAnswers } from "../application/edits.js";
import { formatCardRoute, formatRoute } from "../application/routes.js";
import { ServerStore } from "../application/server_store.js";
import { askConfirmation } from "../shared/dialogs.js";
import { createElement, setChildren } from "../shared/dom.js";
import { EncounterView } from "../shared/encounter_view.js";
import { formatCount } from "../shared/format.js";
import { showNotice } from "../shared/messages.js";

const PREFETCHED_CANDIDATE_COUNT = 5;

/** Put the images of an encounter in the browser's cache. Its data is not kept, since any answer can change it. */
async function prefetchEncounter(store, id) {
  const { photos, candidates } = await store.getEncounter(id);
  const matches = candidates.slice(0, PREFETCHED_CANDIDATE_COUNT).map((candidate) => candidate.matches[photos[0].id] ?? candidate.photo);
  const urls = [photos[0].crop_url, matches[0]?.crop_url, ...[...matches, ...photos].map((photo) => photo?.thumbnail_url)];
  for (const url of urls.filter(Boolean)) await Object.assign(new Image(), { fetchPriority: "low", src: url }).decode();
}

export function createReviewScreen({ card, encounter }, signal) {
  const store = new ServerStore(card), heading = createElement("a"), warning = createElement("span"), finishLabel = "Add to catalogue";
  let shownId;

  const importDecisions = ([file]) => view.runAction(async () => {
    const text = await file.text(), result = await store.importDecisions(text).catch(async (error) => {
      if (error.code !== "similar_name") throw error;
      const advice = `${error.message} If it is, load the file and then merge the two names under Individuals.`;
      return (await askConfirmation("The file has a similar name", advice, "Load it as it is")) && store.importDecisions(text, true);
    });
    if (!result) return;
    const { count, skipped_count: skippedCount } = result;
    showNotice(`Loaded the answers for ${formatCount(count, "photo")}.${skippedCount ? ` ${formatCount(skippedCount, "row")} skipped.` : ""}`);
    await view.model.start();
  });

  function handleRender(model) {
    if (signal.aborted || !store.card) return;
    Object.assign(heading, { textContent: store.card.name, title: store.card.description });
    if (store.card.kind === "cluster") heading.href = formatCardRoute(store.card);
    if (!warning.hasChildNodes()) setChildren(warning, createUnreadableLink(store.card));
    view.setFinishState(store.card.pending_count
      ? { label: `${finishLabel} (${store.card.pending_count})`, text: `The answers for ${formatCount(store.card.pending_count, "photo")} are saved, and not yet in the catalogue.` }
      : { label: finishLabel, text: "The catalogue is up to date with your answers.", isDisabled: true });
    const id = model.isFinished ? undefined : model.encounter?.id;
    if (id === shownId) return;
    shownId = id;
    history.replaceState(null, "", formatRoute("review", { card, ...(id && { encounter: id }) }));
    const nextIds = new Set([model.findUnreviewed()?.id, model.filteredSummaries[model.position + 1]?.id].filter(Boolean));
    for (const nextId of id ? nextIds : []) prefetchEncounter(store, nextId).catch(() => {}); // it is reported if the user goes there
  }

  const view = new EncounterView(store, {
    heading: [createElement("h1", heading), warning],
    tools: createFileButton("Load reviewed.csv", { accept: ".csv" }, importDecisions),
    finish: { id: "enrol", key: "s", label: finishLabel, run: () => enrolAnswers(store).then(() => view.model.reload()) },
    handleRender,
  });
  return { element: view.element, start: () => view.start(encounter, signal), refresh: () => view.refresh() };
}
