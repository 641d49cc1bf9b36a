// Searching the catalogue by name, or by eye.
import { openDialog } from "./dialogs.js";
import { createButton, createElement, createEmptyState, createField, createName, createSelect, createThumbnail } from "./dom.js";
import { formatCount, formatDay, joinDetails } from "./format.js";
import { PagedList } from "./paged_list.js";

/** Return the filters and the list of individuals. `createTile(individual, content)` makes the link or button of one. */
export function createIndividualSearch(store, createTile) {
  const reset = () => list.reset();
  const searchInput = createElement("input", { type: "search", autofocus: true, oninput: reset });
  const flankSelect = createSelect([["", "Either"], ["left", "Left"], ["right", "Right"]], { onchange: reset });
  const stationSelect = createSelect([["", "Any"]], { onchange: reset });
  const stationField = createField("Station", stationSelect), countLabel = createElement("span.note", { role: "status" });
  const list = new PagedList({
    selector: "div.tiles",
    async fetchPage(offset, limit) {
      const filters = { search: searchInput.value.trim(), flank: flankSelect.value, station: stationSelect.value };
      const { individuals, count, stations } = await store.searchIndividuals({ ...filters, offset, limit });
      if (stationSelect.length === 1) stationSelect.append(...stations.map((station) => new Option(station, station)));
      stationField.hidden = stationSelect.length === 1;
      countLabel.textContent = formatCount(count, "individual");
      return { items: individuals, count };
    },
    renderItem: (individual) => createTile(individual, [
      createThumbnail((individual[flankSelect.value] ?? individual.photo)?.thumbnail_url),
      createName(individual.identity),
      createElement("small", joinDetails(individual.photo_count && formatCount(individual.photo_count, "photo"), individual.is_pending && "just named")),
      createElement("small", individual.last_date && `last seen ${formatDay(individual.last_date)}`),
    ]),
    renderEmpty: () => createEmptyState("No individual matches", "Shorten the name, or clear the filters."),
  });
  const filters = createElement("div.row.filters", createField("Name", searchInput), createField("Flank", flankSelect), stationField, countLabel);
  return { filters, list };
}

/** Resolve to the individual that the user chooses. `referencePhoto` stays in view for comparison. */
export function chooseIndividual(store, title, referencePhoto) {
  return openDialog(title, (close) => {
    const { filters, list } = createIndividualSearch(store, (individual, content) => (
      createButton(content, () => close(individual), { selector: "button.tile" })
    ));
    list.reset();
    const reference = referencePhoto && createElement("img", { src: referencePhoto.crop_url, alt: "The photo to compare" });
    return [filters, createElement("div.search-results", reference, list.element)];
  }, { isWide: true });
}
