// The summary of the survey.
import { getJson } from "../application/api.js";
import { createDiscoveryChart, createRecaptureChart } from "../application/charts.js";
import { createEmptyCatalogueState, createLinkButton, createPageHeader, createPanel, createTable, createWarnings } from "../application/components.js";
import { formatIndividualRoute, formatRoute } from "../application/routes.js";
import { createElement, keepLatest, setChildren } from "../shared/dom.js";
import { formatCount, formatDateRange, formatDay } from "../shared/format.js";

const TOTAL_LABELS = {
  individual_count: "Individuals", sighting_count: "Sightings", recapture_count: "Recaptures",
  recaptured_individual_count: "Seen again", station_count: "Stations", photo_count: "Photos",
};

const createIndividualLink = (identity) => createElement("a", { href: formatIndividualRoute(identity) }, identity);
const formatRowDates = (row) => formatDateRange(row.first_date, row.last_date);

export const createUndatedPanel = (photos) => photos.length > 0 && createPanel(formatCount(photos.length, "undated photo"),
  createElement("p.note", "They are left out of capture histories. Give each a date in a date column, or in its file name."),
  createTable({ Photo: ({ path }) => path, Individual: ({ identity }) => identity, Cause: ({ reason }) => reason }, photos),
);

function createSummary({ totals, individuals, stations, discovery, recaptures, undated, warnings }) {
  const createTotal = ([key, label]) => createElement("div.panel", createElement("dt", label), createElement("dd", totals[key].toLocaleString("en")));
  const createNote = (text) => createElement("p.note", text);
  return [
    createElement("dl.totals", Object.entries(TOTAL_LABELS).map(createTotal)),
    createWarnings(warnings),
    createElement("div.columns",
      createPanel("Discovery curve", discovery.length
        ? [createNote("It levels off once most of the animals are known."), createDiscoveryChart(discovery)]
        : createNote("No photo has a date. Dates come from the camera's tags, a date column or the file name.")),
      createPanel("Recaptures", recaptures.length
        ? [createNote("How many individuals were sighted once, twice, and so on."), createRecaptureChart(recaptures)]
        : createNote("There are no sightings to count yet.")),
    ),
    createElement("div.columns",
      createPanel("Stations", createTable({
        Station: (row) => row.station || "no station", Individuals: (row) => row.individual_count, Sightings: (row) => row.sighting_count, Dates: formatRowDates,
      }, stations)),
      createPanel("Individuals", createTable({
        Name: (row) => createIndividualLink(row.individual), Sightings: (row) => row.sighting_count, Stations: (row) => row.station_count, "Last seen": (row) => formatDay(row.last_date),
      }, individuals)),
    ),
    createUndatedPanel(undated),
  ];
}

export function createSurveyScreen() {
  const element = createElement("div.page");
  const refresh = keepLatest(() => getJson("survey"), (survey) => setChildren(element,
    createPageHeader("Survey", formatRowDates(survey.totals), createLinkButton("Export for analysis", formatRoute("export"))),
    survey.totals.photo_count ? createSummary(survey) : createEmptyCatalogueState(),
  ));
  return { element, refresh };
}
