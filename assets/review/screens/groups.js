// The groups that `cluster` proposes: accepting, naming, merging and dividing them.
import { createLinkButton, createPageHeader, createUnreadableLink } from "../application/components.js";
import { enrolAnswers } from "../application/edits.js";
import { PhotoGrid } from "../application/photo_grid.js";
import { formatRoute } from "../application/routes.js";
import { ServerStore } from "../application/server_store.js";
import { refreshState, state } from "../application/state.js";
import { createButton, createElement, createEmptyState, keepLatest, setChildren } from "../shared/dom.js";
import { describeAnswer, formatCount } from "../shared/format.js";
import { chooseIndividual } from "../shared/individual_search.js";
import { showNotice } from "../shared/messages.js";
import { askName } from "../shared/name_dialog.js";
import { PagedList, paginateArray } from "../shared/paged_list.js";
import { isReviewed } from "../shared/review_model.js";

const GROUP_PAGE_SIZE = 8, PHOTO_PAGE_SIZE = 24;

class Group {
  constructor(store, id) {
    Object.assign(this, { store, id, header: createElement("div.row.group-header") });
    this.grid = new PhotoGrid({
      pageSize: PHOTO_PAGE_SIZE,
      getLabel: (photo) => (this.#getMainPhotos().includes(photo) ? "" : `→ ${describeAnswer(photo.answer)}`),
      handleSelection: () => this.#renderHeader(),
    });
    this.element = createElement("section.panel.group", this.header, this.grid.element);
  }

  refresh = keepLatest(() => this.store.getEncounter(this.id), (encounter) => this.#setEncounter(encounter));

  /** Whether the loaded group agrees with its newer `summary`. */
  matchesSummary(summary) {
    return ["answered_count", "identities"].every((key) => JSON.stringify(summary[key]) === JSON.stringify(this.encounter?.[key]));
  }

  #setEncounter(encounter) {
    this.encounter = encounter;
    return this.grid.setPhotos(encounter.photos);
  }

  /** Return the photos that have not been moved out of the group: the unanswered ones, or else those of its commonest answer. */
  #getMainPhotos() {
    const groups = Map.groupBy(this.encounter.photos, ({ answer }) => answer && describeAnswer(answer));
    return groups.get(null) ?? [...groups.values()].reduce((largest, group) => (group.length > largest.length ? group : largest));
  }

  #getTargetPhotos() {
    return this.grid.selectedPhotos.length ? this.grid.selectedPhotos : this.#getMainPhotos();
  }

  async #submitAnswer(decision, identity = "") {
    try {
      this.#setEncounter(await this.store.applyChange(this.encounter, this.#getTargetPhotos(), { answer: { decision, identity }, allow_similar: true }));
    } catch (error) {
      if (error.code === "stale") await this.refresh();
      throw error;
    }
    this.grid.selectPhotos([]);
    await refreshState();
  }

  async #enterName() {
    const title = `Name ${formatCount(this.#getTargetPhotos().length, "photo")}`;
    const name = await askName(this.store, { title, text: "Another group's name merges them into that group.", defaultName: this.store.suggestName() });
    if (name) await this.#submitAnswer("new", name.identity);
  }

  async #chooseGroup() {
    const individual = await chooseIndividual(this.store, "Which accepted or named animal is this?", this.#getTargetPhotos()[0]);
    if (individual) await this.#submitAnswer("known", individual.identity);
  }

  #renderHeader() {
    const { encounter } = this, selectedCount = this.grid.selectedPhotos.length, { answer } = this.#getMainPhotos()[0];
    const isProposal = !answer && !selectedCount && ["new", "no_animal"].includes(encounter.decision);
    const createAction = (label, action, selector) => createButton(label, action, { selector, focusKey: label });
    setChildren(this.header,
      createElement("h2", describeAnswer(answer ?? encounter)),
      createElement(answer ? "span.badge.done" : "span.badge.unsure", answer ? "accepted" : "proposed"),
      createElement("span.note.grow", selectedCount ? `${formatCount(selectedCount, "photo")} selected` : formatCount(encounter.photo_count, "photo")),
      createElement("div.row",
        isProposal && createAction("Accept", () => this.#submitAnswer(encounter.decision, encounter.identity ?? ""), "button.accent"),
        createAction(selectedCount ? "Split off…" : "Name…", () => this.#enterName()),
        createAction(selectedCount ? "Move to…" : "Merge into…", () => this.#chooseGroup()),
        createAction("No animal", () => this.#submitAnswer("no_animal")),
        createAction("Unidentifiable", () => this.#submitAnswer("unidentifiable")),
        !selectedCount && createLinkButton("Compare", formatRoute("review", { card: encounter.card_id, encounter: encounter.id })),
      ),
    );
  }
}

export function createGroupsScreen({ card }) {
  const store = new ServerStore(card), groups = new Map(), header = createElement("div.sticky");
  let summaries = [];
  const list = new PagedList({
    selector: "div.stack",
    pageSize: GROUP_PAGE_SIZE,
    async fetchPage(offset, limit) {
      const page = paginateArray(() => summaries)(offset, limit);
      for (const { id } of page.items) if (!groups.has(id)) groups.set(id, new Group(store, id));
      await Promise.all(page.items.map((summary) => groups.get(summary.id).matchesSummary(summary) || groups.get(summary.id).refresh()));
      return page;
    },
    renderItem: ({ id }) => groups.get(id).element,
    renderEmpty: () => createEmptyState("There are no groups", "None of these photos could be read. The Identify screen lists the causes."),
  });

  async function undoChange() {
    const { description, encounter_id: id } = await store.undoChange();
    showNotice(`Undone: ${description}`);
    await Promise.all([groups.get(id)?.refresh(), refreshState()]);
  }

  const refresh = keepLatest(() => store.listEncounters(), (encounters) => {
    summaries = encounters;
    const reviewedCount = summaries.filter(isReviewed).length, isFinished = reviewedCount === summaries.length, pendingCount = store.card.pending_count;
    const advice = !isFinished ? "Each should be one animal: select any photos that are not." : pendingCount ? "Now add them to the catalogue." : "They are in the catalogue.";
    setChildren(header, createPageHeader(
      `Groups in ${store.card.name}`, `${reviewedCount} of ${formatCount(summaries.length, "group")} reviewed. ${advice}`,
      createUnreadableLink(store.card),
      createButton("Undo", undoChange, { disabled: !state.undo, focusKey: "undo" }),
      !isFinished && createButton("Accept all", () => store.acceptProposals(["new", "no_animal"]).then(refreshState)),
      isFinished && !pendingCount
        ? createLinkButton("See the individuals", formatRoute("individuals"), "a.button.primary")
        : createButton(`Add to catalogue (${pendingCount})`, () => enrolAnswers(store), { selector: "button.primary", disabled: !pendingCount }),
    ));
    return list.refresh();
  });
  return { element: createElement("div.page.wide", header, list.element), refresh };
}
