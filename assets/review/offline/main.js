// The entry point of the offline page.
import { createElement } from "../shared/dom.js";
import { EncounterView } from "../shared/encounter_view.js";
import { showNotice } from "../shared/messages.js";
import { BrowserStore } from "./browser_store.js";

const browserStore = new BrowserStore(JSON.parse(document.getElementById("data").textContent));

function downloadDecisions() {
  const rows = browserStore.data.encounters.flatMap(({ encounter, images }) => images.map((image) => {
    const { decision, identity } = browserStore.readAnswer(image) ?? { decision: image.hash ? "unsure" : "unreadable", identity: "" };
    return [image.path, encounter, decision === "unidentifiable" ? "unsure" : decision, identity, image.query_id];
  }));
  // An apostrophe keeps a spreadsheet program from evaluating a name as a formula.
  const escapeCell = (text) => `"${text.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = [["path", "encounter", "decision", "identity", "query_id"], ...rows].map((row) => `${row.map(escapeCell)}\n`);
  createElement("a", { href: URL.createObjectURL(new Blob(lines, { type: "text/csv" })), download: "reviewed.csv" }).click();
  showNotice("reviewed.csv is in your downloads. Give it to wildnb enrol, or load it in wildnb review.");
}

const offlineView = new EncounterView(browserStore, {
  heading: document.querySelector("h1"),
  finish: {
    id: "save", key: "s", label: "Save the sheet", run: downloadDecisions,
    text: "Save the sheet, and give it to wildnb enrol or load it in wildnb review.",
  },
});
document.querySelector("main").append(offlineView.element);
offlineView.start();
for (const type of ["storage", "focus"]) addEventListener(type, () => offlineView.refresh());
