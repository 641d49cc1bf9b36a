// The printable catalogue.
import { getJson } from "../application/api.js";
import { createEmptyCatalogueState, createPageHeader } from "../application/components.js";
import { state } from "../application/state.js";
import { createButton, createElement, createThumbnail, keepLatest, setChildren } from "../shared/dom.js";
import { formatCount, formatDateRange, joinDetails } from "../shared/format.js";

const MAX_INDIVIDUAL_COUNT = 100_000;

function createEntry(individual) {
  const { identity, left, right, photo, stations } = individual;
  const createFlank = ([label, flankPhoto]) => createElement("figure", createThumbnail(flankPhoto?.crop_url, `${identity}, ${label}`), createElement("figcaption.note", label));
  const flanks = left || right ? [["left flank", left], ["right flank", right]] : [["flank not known", photo]];
  return createElement("article.entry",
    createElement("h2", identity),
    createElement("p.note", joinDetails(formatCount(individual.photo_count, "photo"), formatDateRange(individual.first_date, individual.last_date))),
    createElement("div", flanks.map(createFlank)),
    stations.length > 0 && createElement("p.note.stations", `Stations: ${stations.join(", ")}`),
  );
}

export function createPrintScreen() {
  const header = createElement("div"), entries = createElement("div.entries"), status = createElement("span.note", { role: "status" });
  const stationCheckbox = createElement("input", { type: "checkbox", onchange: () => entries.classList.toggle("with-stations", stationCheckbox.checked) });

  async function printCatalogue() {
    const images = [...entries.querySelectorAll("img")];
    for (const [index, image] of images.entries()) {
      status.textContent = `Loading photo ${index + 1} of ${images.length}`;
      if (!image.complete) await new Promise((resolve) => Object.assign(image, { onload: resolve, onerror: resolve, loading: "eager" }));
    }
    status.textContent = "";
    if (entries.isConnected) print();
  }

  const refresh = keepLatest(() => getJson("individuals", { limit: MAX_INDIVIDUAL_COUNT }), (result) => {
    const individuals = result.individuals.filter((individual) => !individual.is_pending);
    setChildren(header, createPageHeader(
      state.catalogue.name, joinDetails(`Catalogue of ${formatCount(individuals.length, "individual")}`, new Date().toLocaleDateString("sv")),
      status, createElement("label.check", stationCheckbox, "Name the stations"), createButton("Print", printCatalogue, { selector: "button.primary" }),
    ));
    setChildren(entries, individuals.length ? individuals.map(createEntry) : createEmptyCatalogueState());
  });
  return { element: createElement("div.page", header, entries), refresh };
}
