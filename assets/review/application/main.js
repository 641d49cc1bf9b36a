// The entry point of the application: it shows the screen of the route.
//
// A screen is created from the route's parameters and a signal that aborts when it is left. It is `{ element, refresh }`,
// and may have `start`. `refresh` is called whenever data has changed, and at first unless there is a `start`.
import { createAuditScreen } from "../screens/audit.js";
import { createExportScreen } from "../screens/export.js";
import { createGroupsScreen } from "../screens/groups.js";
import { createHistoryScreen } from "../screens/history.js";
import { createIdentifyScreen } from "../screens/identify.js";
import { createIndividualScreen } from "../screens/individual.js";
import { createIndividualsScreen } from "../screens/individuals.js";
import { createPrintScreen } from "../screens/print.js";
import { createReviewScreen } from "../screens/review.js";
import { createSurveyScreen } from "../screens/survey.js";
import { createButton, createEmptyState } from "../shared/dom.js";
import { formatCount, joinDetails } from "../shared/format.js";
import { UserError } from "../shared/messages.js";
import { createLinkButton } from "./components.js";
import { renderJobs } from "./jobs.js";
import { formatCardRoute, formatRoute, parseRoute } from "./routes.js";
import { pollState, state, stateEvents } from "./state.js";

// By route name: the screen, and the route of the navigation link that it belongs to if that is another.
const SCREENS = new Map(Object.entries({
  identify: [createIdentifyScreen], review: [createReviewScreen, "identify"], groups: [createGroupsScreen, "identify"],
  individuals: [createIndividualsScreen], individual: [createIndividualScreen, "individuals"], print: [createPrintScreen, "individuals"],
  audit: [createAuditScreen], survey: [createSurveyScreen], export: [createExportScreen], history: [createHistoryScreen],
}));
const main = document.querySelector("main");
let screenController;

function getStartRoute() {
  const card = state.cards.find(({ id }) => id === state.start_card_id);
  return card ? formatCardRoute(card) : formatRoute(state.start_view ?? "identify");
}

async function showScreen() {
  const { name, parameters } = parseRoute();
  if (!SCREENS.has(name)) return location.replace(getStartRoute());
  const [createScreen, linkName = name] = SCREENS.get(name);
  screenController?.abort();
  const { signal } = (screenController = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === formatRoute(linkName) ? "page" : null;
  const screen = createScreen(parameters, signal);

  async function loadScreen(load) {
    try {
      await load();
      if (!signal.aborted && !screen.element.isConnected) main.replaceChildren(screen.element);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      if (signal.aborted) return;
      const actions = [createButton("Try again", showScreen), createLinkButton("Go back to the list", formatRoute(linkName))];
      main.replaceChildren(createEmptyState("This screen cannot be shown", error.message, actions.slice(0, linkName === name ? 1 : 2)));
    }
  }
  main.replaceChildren(screen.element);
  main.scrollTop = 0;
  main.focus();
  stateEvents.addEventListener("revision", () => loadScreen(screen.refresh), { signal });
  await loadScreen(screen.start ?? screen.refresh);
}

function showProblem(text) {
  const element = document.getElementById("problem");
  if (element.textContent !== (text ?? "")) Object.assign(element, { textContent: text ?? "", hidden: !text });
}

stateEvents.addEventListener("failure", ({ detail }) => showProblem(detail.message));
stateEvents.addEventListener("update", () => {
  const { name, individual_count: individualCount, photo_count: photoCount, problem } = state.catalogue;
  document.title = `${name} · wildnb`;
  document.getElementById("catalogue-summary").textContent = joinDetails(name, formatCount(individualCount, "individual"), formatCount(photoCount, "photo"));
  Object.assign(document.getElementById("suspect-count"), { textContent: state.suspect_count, hidden: !state.suspect_count });
  showProblem(problem);
  renderJobs();
});
stateEvents.addEventListener("revision", () => {
  addEventListener("hashchange", showScreen);
  showScreen();
}, { once: true });
// A file dropped outside the drop zone would replace the application in this tab.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
pollState();
