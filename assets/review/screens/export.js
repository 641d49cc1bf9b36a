// Capture histories for MARK, RMark and secr.
import { getJson, postJson, sendRequest } from "../application/api.js";
import { createEmptyCatalogueState, createFileButton, createPageHeader, createPanel, createWarnings } from "../application/components.js";
import { refreshState, state } from "../application/state.js";
import { createButton, createElement, createField, createSelect, keepLatest, setChildren } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";
import { UserError, dismissError, showNotice } from "../shared/messages.js";
import { createUndatedPanel } from "./survey.js";

const FORMAT_OPTIONS = [["mark", "MARK (.inp)"], ["rmark", "RMark (text)"], ["secr", "secr"]];

async function uploadDeployments(file, columns) {
  const { station_count: stationCount } = await sendRequest("PUT", "deployments", { parameters: { name: file.name, columns }, body: file });
  dismissError();
  showNotice(`${file.name} has ${formatCount(stationCount, "station")}.`);
  await refreshState();
}

const createDeploymentContent = (columnsInput) => [
  createElement("p", state.deployments ? ["In use: ", createElement("strong", state.deployments)] : "None is loaded. secr needs one; MARK and RMark do not."),
  createElement("p.note", "A CSV or Excel sheet with a row for each camera deployment: station, x and y in metres (or latitude and longitude), start and end."),
  createField("Its column names", columnsInput, "Only if they are not recognised, as station=Place,start=Set up."),
  createElement("div.row",
    createFileButton(state.deployments ? "Replace the sheet" : "Load a sheet", { accept: ".csv,.tsv,.txt,.xlsx" }, ([file]) => uploadDeployments(file, columnsInput.value.trim())),
    state.deployments && createButton("Stop using it", () => sendRequest("DELETE", "deployments").then(refreshState)),
  ),
];

function createOptionsForm(showResult) {
  const createInput = (name, properties) => createElement("input", { name, autocomplete: "off", ...properties });
  const createCheckbox = (name, label) => createElement("label.check", createInput(name, { type: "checkbox" }), label);
  const formatSelect = createSelect(FORMAT_OPTIONS, { name: "format" });
  const secrFields = createElement("fieldset.fields",
    createField("Detector type", createSelect([["proximity", "Proximity"], ["count", "Count"]], { name: "detector" }), "Count keeps every sighting in an occasion."),
    createField("Effort", createSelect([["", "By the occasion length"], ["binary", "Active or not"], ["days", "Days active"]], { name: "usage" })),
    createField("Coordinate system", createInput("crs"), "By default the UTM zone. Or as EPSG:32643."),
    createCheckbox("coordinates", "Write the stations' coordinates to the detector file. Share that file with care."),
  );
  const submitButton = createButton("Create the files", async () => {
    dismissError();
    const { coordinates, ...values } = Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));
    if (values.format === "secr" && !coordinates) throw new UserError("secr's detector file holds the stations' coordinates. Tick the box to write them.");
    showResult(await postJson("exports", { ...values, skip_mismatches: "skip_mismatches" in values }));
  }, { selector: "button.primary" });
  const form = createElement("form.stack",
    createElement("div.fields",
      createField("Program", formatSelect),
      createField("Occasion length", createInput("occasion"), "day, week, month, year, or such as 5 days."),
      createField("Start", createInput("start", { type: "date" }), "By default, the first day."),
      createField("End", createInput("end", { type: "date" }), "By default, the last day."),
      createField("Session", createInput("session"), "Its name. It selects deployments, if they have one."),
      createField("Flank", createSelect([["", "Both"], ["left", "Left only"], ["right", "Right only"]], { name: "flank" })),
      createField("Species", createInput("species"), "Only if the catalogue has several."),
    ),
    secrFields,
    createCheckbox("skip_mismatches", "Leave out photos that do not fit the deployments, and list them."),
    createElement("div.row", submitButton),
  );
  form.onsubmit = (event) => (event.preventDefault(), submitButton.click());
  form.oninput = () => {
    secrFields.hidden = secrFields.disabled = formatSelect.value !== "secr";
    form.elements.occasion.placeholder = formatSelect.value === "secr" ? "day" : "month";
    showResult(null);
  };
  form.oninput();
  return form;
}

export function createExportScreen() {
  const [downloads, deployments, undated] = [0, 1, 2].map(() => createElement("div.stack")), emptyState = createEmptyCatalogueState();
  const columnsInput = createElement("input", { spellcheck: false });
  function showResult(result) {
    setChildren(downloads, result && createPanel("Your files",
      createElement("div.row", result.files.map(({ name, url }) => createElement("a.button", { href: url, download: name }, `↓ ${name}`))),
      createElement("p", result.messages[0]), createWarnings(result.messages.slice(1)),
    ));
    if (result) downloads.scrollIntoView({ block: "nearest" });
  }
  const content = createElement("div.stack",
    createElement("div.columns.uneven", createPanel("Capture histories", createOptionsForm(showResult)), createPanel("Deployments sheet", deployments)),
    downloads, undated,
  );
  const refresh = keepLatest(() => getJson("survey"), (survey) => {
    content.hidden = !(emptyState.hidden = survey.totals.photo_count > 0);
    setChildren(deployments, createDeploymentContent(columnsInput));
    setChildren(undated, createUndatedPanel(survey.undated));
  });
  emptyState.hidden = true;
  const header = createPageHeader("Export", "Files for capture–recapture analysis, from the catalogue as it is now.");
  return { element: createElement("div.page", header, emptyState, content), refresh };
}
