// One individual: its flanks, sightings and photos, and the edits to it.
import { getJson } from "../application/api.js";
import { createTimelineChart } from "../application/charts.js";
import { createPageHeader, createPanel, createTable } from "../application/components.js";
import { applyEdit } from "../application/edits.js";
import { PhotoGrid, createPortrait } from "../application/photo_grid.js";
import { formatIndividualRoute, formatRoute } from "../application/routes.js";
import { ServerStore } from "../application/server_store.js";
import { askChoice, askConfirmation } from "../shared/dialogs.js";
import { createButton, createElement, keepLatest, setChildren } from "../shared/dom.js";
import { formatCount, formatDateRange, joinDetails } from "../shared/format.js";
import { chooseIndividual } from "../shared/individual_search.js";
import { UserError } from "../shared/messages.js";
import { askName } from "../shared/name_dialog.js";

const store = new ServerStore();

async function mergeIndividuals(identity, otherIdentity) {
  if (identity === otherIdentity) throw new UserError(`That is ${identity} itself. Choose another individual.`);
  const identities = [otherIdentity, identity], choices = identities.map((name) => [name, `Merge as ${name}`]);
  const name = await askChoice(`Are ${identity} and ${otherIdentity} one animal?`, "All their photos get the name that you choose.", choices);
  if (name) await applyEdit("edits", { action: "merge", identities, new_identity: name }, formatIndividualRoute(name));
}

async function renameIndividual(identity) {
  const name = await askName(store, { title: `Rename ${identity}`, defaultName: identity, currentIdentity: identity });
  if (!name || name.identity === identity) return;
  if (name.exists) return mergeIndividuals(identity, name.identity);
  await applyEdit("edits", { action: "rename", identity, new_identity: name.identity, allow_similar: true }, formatIndividualRoute(name.identity));
}

async function chooseMerge({ identity, photo }) {
  const other = await chooseIndividual(store, `Which individual is the same animal as ${identity}?`, photo);
  if (other) await mergeIndividuals(identity, other.identity);
}

function createSelectionActions(grid) {
  const photos = grid.selectedPhotos, countText = formatCount(photos.length, "photo");
  async function editPhotos(values) {
    const isEmptied = values.action !== "set_flank" && photos.length === grid.photos.length;
    const nextRoute = isEmptied && (values.new_identity ? formatIndividualRoute(values.new_identity) : formatRoute("individuals"));
    await applyEdit("edits", { ...values, photo_ids: photos.map(({ id }) => id) }, nextRoute);
    await grid.selectPhotos([]);
  }
  const movePhotos = (target) => target && editPhotos({ action: "move", new_identity: target.identity, allow_similar: true });
  const actions = {
    "Move to…": async () => movePhotos(await chooseIndividual(store, `Move ${countText} to`, photos[0])),
    "Split off…": async () => movePhotos(await askName(store, { title: `Split off ${countText} as another animal`, defaultName: store.suggestName() })),
    async "Set flank…"() {
      const flank = await askChoice(`Which flank is in ${countText}?`, "It is the animal's own left or right.", [["left", "Left"], ["right", "Right"], ["", "Not known"]]);
      if (flank !== undefined) await editPhotos({ action: "set_flank", flank });
    },
    async "Remove…"() {
      if (await askConfirmation(`Remove ${countText} from the catalogue?`, "No file is deleted, and History can undo it.", "Remove")) await editPhotos({ action: "remove" });
    },
  };
  return Object.entries(actions).map(([label, action]) => createButton(label, action, { disabled: !photos.length }));
}

function createSightingPanels(sightings) {
  const datedSightings = sightings.filter(({ date }) => date), stations = [...Map.groupBy(sightings, ({ station }) => station || "no station")];
  const formatRange = (group) => formatDateRange(group[0].date, group.findLast(({ date }) => date)?.date) || "undated";
  return [
    createPanel("Sightings in time",
      datedSightings.length ? createTimelineChart(datedSightings) : createElement("p.note", "No photo has a date. Dates come from the camera's tags, a date column or the file name."),
      createElement("details", createElement("summary", `List ${formatCount(sightings.length, "sighting")}`), createTable({
        Date: ({ date }) => date || "undated", Station: ({ station }) => station, Flanks: ({ flanks }) => flanks.join(", "), Photos: (row) => row.photo_count,
      }, sightings)),
    ),
    createPanel("Sightings by station", createTable({ Station: ([name]) => name, Sightings: ([, group]) => group.length, Dates: ([, group]) => formatRange(group) }, stations)),
  ];
}

export function createIndividualScreen({ identity = "" }) {
  const overview = createElement("div.stack"), toolbar = createElement("div.row.sticky");
  const grid = new PhotoGrid({
    getLabel: (photo) => photo.is_pending && "not yet added",
    isSelectable: (photo) => !photo.is_pending,
    handleSelection() {
      const selectedCount = grid.selectedPhotos.length;
      setChildren(toolbar,
        createElement("h2", "Photos"),
        createElement("span.note.grow", { role: "status" }, selectedCount ? `${selectedCount} selected` : "Select photos to correct them."),
        createButton(selectedCount ? "Select none" : "Select all", () => grid.selectPhotos(selectedCount ? [] : grid.photos), { selector: "button.quiet", focusKey: "select" }),
        createElement("div.row", createSelectionActions(grid)),
      );
    },
  });
  const refresh = keepLatest(() => getJson("individual", { identity }), (individual) => {
    const { left, right, photo, sightings, is_pending: isPending } = individual;
    const summary = joinDetails(formatCount(individual.photo_count, "photo"), formatCount(sightings.length, "sighting"),
      formatDateRange(individual.first_date, individual.last_date), isPending && "not yet added to the catalogue");
    setChildren(overview,
      createPageHeader(identity, summary, !isPending && [createButton("Rename…", () => renameIndividual(identity)), createButton("Merge with…", () => chooseMerge(individual))]),
      createElement("div.columns", left || right
        ? [createPortrait("Left flank", left, "No photo of the left flank"), createPortrait("Right flank", right, "No photo of the right flank")]
        : [createPortrait("Flank not known", photo), createPortrait("Left and right flanks", null, "Select photos below and set their flank, to see both sides here.")]),
      createElement("div.columns", createSightingPanels(sightings)),
    );
    return grid.setPhotos(individual.photos);
  });
  return { element: createElement("div.page", overview, createElement("section", toolbar, grid.element)), refresh };
}
