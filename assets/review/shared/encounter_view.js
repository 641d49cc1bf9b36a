// The review of a card's encounters: its controls, and their keys.
import { editBox } from "./box_editor.js";
import { Comparison } from "./comparison.js";
import { createButton, createElement, createEmptyState, createName, createSelect, createThumbnail, setChildren } from "./dom.js";
import { describeAnswer, describePhoto, formatCount, formatDay, formatProbability, joinDetails } from "./format.js";
import { chooseIndividual } from "./individual_search.js";
import { dismissError, showNotice } from "./messages.js";
import { askName } from "./name_dialog.js";
import { ReviewModel, isReviewed } from "./review_model.js";

const DOUBLE_TAP_MS = 350;
const FILTER_OPTIONS = [["", "All encounters"], ["unanswered", "Not reviewed"], ["unsure", "Unsure"], ["new", "New"], ["known", "Known"], ["no_animal", "No animal"]];
const KEY_LABELS = { ArrowLeft: "", ArrowRight: "" };

export class EncounterView {
  #buttons = {};
  #buttonsByKey = {};
  #queue = Promise.resolve();
  #startedCount = 0;
  #settledCount = 0;
  #lastTapTime = -Infinity;

  /**
   * @param heading Elements that precede the progress.
   * @param tools Elements that follow the filter.
   * @param finish The step after the review: `{ id, key, label, text, run }`.
   * @param handleRender Called with the model at each render.
   */
  constructor(store, { heading, tools = [], finish, handleRender = () => {} }) {
    Object.assign(this, { store, finish, handleRender, model: new ReviewModel(store) });
    const { model } = this, comparison = (this.comparison = new Comparison(model, (action) => this.runAction(action)));
    const addButton = this.#addButton.bind(this), answerOptions = { isAnswer: true };
    const filterOptions = [...FILTER_OPTIONS, ...(store.listsUnreadable ? [["unreadable", "Unreadable"]] : [])];
    this.filterSelect = createSelect(filterOptions, { id: "filter", ariaLabel: "Which encounters to show" });
    this.filterSelect.onchange = ({ target: { value } }) => (this.filterSelect.blur(), this.runAction(() => model.setFilter(value)));
    this.flankSelect = createSelect([["", "Flank not set"], ["left", "Left flank"], ["right", "Right flank"]], { id: "flank", ariaLabel: "Flank of this photo" });
    this.flankSelect.onchange = ({ target: { value } }) => (this.flankSelect.blur(), this.runAction(() => model.editPhoto({ flank: value })));
    this.progressBar = createElement("progress", { ariaLabel: "Encounters reviewed" });
    this.labels = Object.fromEntries(["progress", "position", "decision", "reason", "answer", "candidate-identity", "reject-label"].map((id) => [id, createElement("span", { id })]));
    this.labels.progress.role = "status";
    this.candidateList = createElement("div", { id: "candidates", role: "group", ariaLabel: "Candidates" });
    this.finishedPanel = createElement("div", { id: "finished", role: "status", hidden: true });
    this.workArea = createElement("div.work-area", { hidden: true },
      createElement("div.row.encounter-status",
        addButton("previous", "←", "ArrowLeft", () => model.moveBy(-1), { ariaLabel: "Previous encounter" }),
        this.labels.position,
        addButton("next", "→", "ArrowRight", () => model.moveBy(1), { ariaLabel: "Next encounter" }),
        this.labels.decision, this.labels.reason, this.labels.answer,
      ),
      comparison.element,
      createElement("aside.candidate-panel",
        createElement("div.row", createElement("h2.grow", "Candidates"), addButton("search", "Search", "/", () => this.#searchCatalogue())),
        createElement("div.scrolling", this.candidateList, addButton("more-candidates", "More candidates", "m", () => model.loadMoreCandidates())),
      ),
      createElement("div.row.photo-tools",
        addButton("single-image", "This photo only", "p", () => (model.isSinglePhoto = !model.isSinglePhoto)),
        addButton("zoom", "Zoom", "z", () => comparison.toggleZoom()),
        addButton("correspondences", "Matched regions", "c", () => this.#toggleDisplay("showsCorrespondences")),
        store.canEditPhotos && [
          addButton("frame", "Whole frame", "f", () => this.#toggleDisplay("showsFrames")),
          addButton("box", "Draw box", "b", () => this.#editBox()),
          this.flankSelect,
        ],
      ),
      createElement("div.row.answer-bar",
        addButton("confirm", this.labels["candidate-identity"], "Enter", () => this.#confirmCandidate(), { ...answerOptions, className: "primary" }),
        addButton("reject", this.labels["reject-label"], "r", () => model.toggleRejection(), answerOptions),
        addButton("enter-identity", "New, or name it", "n", () => this.#enterName(), answerOptions),
        addButton("no-animal", "No animal", "e", () => model.submitAnswer({ decision: "no_animal", identity: "" }), answerOptions),
        addButton("unidentifiable", "Unidentifiable", "x", () => model.submitAnswer({ decision: "unidentifiable", identity: "" }), answerOptions),
        createElement("span.note.key-hint", "1–9 candidates · ↑ ↓ photos · ← → encounters"),
      ),
    );
    this.element = createElement("section.review",
      createElement("header.row",
        createElement("div.row.grow", heading, this.progressBar, this.labels.progress),
        createElement("div.row", this.filterSelect, tools,
          addButton("accept-known", "Accept all known", "", () => this.#acceptKnown()),
          addButton("undo", "Undo", "u", async () => showNotice(`Undone: ${await model.undoChange()}`)),
          addButton(finish.id, finish.label, finish.key, finish.run, { className: "accent" }),
        ),
      ),
      this.workArea, this.finishedPanel,
    );
    // After a click the focus leaves the button, so that Enter still confirms.
    this.element.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);
  }

  /** Show the encounter `encounterId`, or else the first without an answer. The keys work until `signal` aborts. */
  start(encounterId, signal) {
    document.addEventListener("keydown", (event) => this.#handleKey(event), { signal });
    return this.runAction(() => this.model.start(encounterId));
  }

  /** Run `action` after those before it, and then render. */
  runAction(action) {
    this.#startedCount++;
    this.element.ariaBusy = "true";
    const result = this.#queue.then(action).finally(() => {
      this.element.ariaBusy = String(++this.#settledCount < this.#startedCount);
      this.#render();
    });
    this.#queue = result.catch(() => {});
    return result.then(() => {}); // a promise without a handler, so that a failure is shown
  }

  /** Change the `label` and `text` of the step after the review, and whether it `isDisabled`. */
  setFinishState({ label, text, isDisabled = false }) {
    Object.assign(this.finish, { label, text, isDisabled });
    this.#buttons[this.finish.id].firstChild.textContent = label;
    this.#buttons[this.finish.id].disabled = isDisabled;
  }

  /** Show changes that were made elsewhere. It does not delay the user's actions. */
  async refresh() {
    await this.#queue;
    const startedCount = this.#startedCount, isObsolete = () => startedCount !== this.#startedCount || startedCount !== this.#settledCount;
    await this.model.reload(isObsolete);
    return isObsolete() ? this.refresh() : this.#render();
  }

  #addButton(id, label, key, action, { isAnswer = false, ...properties } = {}) {
    const keyLabel = KEY_LABELS[key] ?? (key.length > 1 ? key : key.toUpperCase());
    const button = createElement("button", { id, type: "button", ...properties }, label, keyLabel && createElement("kbd", { ariaHidden: "true" }, keyLabel));
    button.onclick = (event) => {
      if (isAnswer && this.#isRepeatedAnswer(event)) return;
      dismissError();
      this.runAction(action);
    };
    if (key) [button.ariaKeyShortcuts, this.#buttonsByKey[key.toLowerCase()]] = [key, button];
    return (this.#buttons[id] = button);
  }

  /** An answer counts only for what is on the screen: not during another action, and not as the second of two clicks. */
  #isRepeatedAnswer({ detail, pointerType, timeStamp }) {
    const isDoubleTap = pointerType === "touch" && timeStamp - this.#lastTapTime < DOUBLE_TAP_MS;
    if (pointerType === "touch") this.#lastTapTime = timeStamp;
    return detail > 1 || isDoubleTap || this.#settledCount < this.#startedCount;
  }

  #handleKey(event) {
    const key = event.key.toLowerCase(), { model } = this, button = this.#buttonsByKey[key];
    const isForControl = event.target.matches(key === "enter" ? "a, button, input, select, summary" : "input, select");
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || isForControl || document.querySelector("dialog[open]")) return;
    const photoOffset = { arrowup: -1, arrowdown: 1 }[key];
    if (!button && !photoOffset && !/^[1-9]$/.test(key)) return;
    event.preventDefault();
    if (event.repeat && !key.startsWith("arrow")) return;
    if (button) return (key.startsWith("arrow") || button.checkVisibility()) && button.click();
    this.runAction(() => {
      const candidate = model.encounter?.candidates[key - 1];
      if (photoOffset) model.selectPhoto(model.photoIndex + photoOffset);
      else if (candidate) model.selectCandidate(candidate);
    });
  }

  #toggleDisplay(name) {
    Object.assign(this.comparison, { showsFrames: false, showsCorrespondences: false, [name]: !this.comparison[name] });
  }

  #confirmCandidate() {
    const { identity, is_pending: isPending } = this.model.candidate;
    return this.model.submitAnswer({ decision: isPending ? "new" : "known", identity }, { allow_similar: true });
  }

  async #enterName() {
    const { model, store } = this, title = `Name ${formatCount(model.targetPhotos.length, "photo")}`;
    const name = await askName(store, { title, defaultName: store.suggestName(model.encounter, model.photo) });
    if (name) await model.submitAnswer({ decision: name.exists ? "known" : "new", identity: name.identity }, { allow_similar: true });
  }

  async #searchCatalogue() {
    const individual = await chooseIndividual(this.store, "Search the catalogue", this.model.photo);
    if (individual) this.model.addCandidate(individual);
  }

  async #editBox() {
    const change = await editBox(this.model.photo);
    if (change) await this.model.editPhoto(change);
  }

  async #acceptKnown() {
    const count = await this.model.acceptProposals(["known"]);
    showNotice(count ? "The proposals of known animals are accepted." : "No unanswered encounter is proposed as known.");
  }

  #render() {
    const { model } = this, reviewedCount = model.summaries.filter(isReviewed).length;
    this.labels.progress.textContent = `${reviewedCount} of ${model.summaries.length} reviewed`;
    Object.assign(this.progressBar, { max: model.summaries.length || 1, value: reviewedCount });
    this.filterSelect.value = model.filter;
    this.handleRender(model);
    this.workArea.hidden = model.isFinished || !model.encounter;
    this.finishedPanel.hidden = !model.isFinished;
    if (model.isFinished) this.#renderFinished(model.summaries.length - reviewedCount);
    else if (model.encounter) this.#renderEncounter();
  }

  #renderFinished(remainingCount) {
    const { model, finish } = this;
    const createAction = (label, action, selector) => createButton(label, () => this.runAction(action), { selector, focusKey: label });
    const backButton = model.encounter && createAction("Look through them again", () => model.moveBy(0));
    setChildren(this.finishedPanel, remainingCount
      ? createEmptyState("Nothing is left under this filter", `${formatCount(remainingCount, "other encounter")} still to review.`,
        createAction("Show all encounters", () => model.setFilter(""), "button.primary"), backButton)
      : createEmptyState("Finished: every encounter is reviewed", finish.text, !finish.isDisabled && createAction(finish.label, finish.run, "button.primary"), backButton));
  }

  #renderEncounter() {
    const { model, comparison } = this, { encounter, photo, candidate, targetPhotos } = model, buttons = this.#buttons;
    const probability = encounter.decision === "unsure" ? "" : formatProbability(encounter.probability);
    const answerGroups = Map.groupBy(encounter.photos.filter(({ answer }) => answer), ({ answer }) => describeAnswer(answer));
    const answerTexts = [...answerGroups].map(([text, { length }]) => (length < encounter.photos.length ? `${text} (${formatCount(length, "photo")})` : text));
    const scope = targetPhotos.length < encounter.photos.length ? ` for ${formatCount(targetPhotos.length, "photo")}` : "";
    const texts = {
      position: `${model.position + 1} of ${model.filteredSummaries.length}`,
      decision: encounter.decision === "known" ? `known ${encounter.identity}` : encounter.decision.replace("_", " "),
      reason: probability ? `${encounter.reason} (${probability})` : encounter.reason,
      answer: answerTexts.length ? `You said: ${answerTexts.join(", ")}` : "",
      "candidate-identity": candidate ? `Confirm ${candidate.identity}${scope}` : "Confirm",
      "reject-label": candidate && model.isRejected(candidate) ? "Restore" : "Reject",
    };
    for (const [id, text] of Object.entries(texts)) this.labels[id].textContent = text;
    this.labels.decision.className = `badge ${encounter.decision}`;
    buttons.confirm.disabled = buttons.reject.disabled = !candidate;
    for (const id of ["enter-identity", "no-animal", "unidentifiable", "search"]) buttons[id].disabled = !photo.id;
    buttons["more-candidates"].hidden = encounter.candidates.length >= encounter.candidate_count;
    buttons["single-image"].ariaPressed = model.isSinglePhoto;
    buttons.correspondences.ariaPressed = comparison.showsCorrespondences;
    if (buttons.frame) buttons.frame.ariaPressed = comparison.showsFrames;
    this.flankSelect.value = photo.flank ?? "";
    this.#renderCandidates();
    comparison.render();
  }

  #renderCandidates() {
    const { model } = this, selectionKey = [model.encounter.id, model.candidate?.identity].join();
    setChildren(this.candidateList, model.encounter.candidates.map((candidate, index) => {
      const photo = candidate.matches[model.photo.id] ?? candidate.photo, isRejected = model.isRejected(candidate);
      const details = joinDetails(formatProbability(candidate.probability), isRejected && "rejected", candidate.is_pending && "just named",
        candidate.photo_count && formatCount(candidate.photo_count, "photo"));
      const content = [
        createThumbnail(photo?.thumbnail_url),
        createElement("span", createName(candidate.identity), createElement("small", details), photo && createElement("small", joinDetails(formatDay(photo.date), photo.flank))),
        index < 9 && createElement("kbd", { ariaHidden: "true" }, index + 1),
      ];
      return createButton(content, () => this.runAction(() => model.selectCandidate(candidate)), {
        selector: isRejected ? "button.candidate.rejected" : "button.candidate", ariaPressed: candidate === model.candidate, focusKey: candidate.identity,
        title: photo ? describePhoto(photo) : "",
      });
    }));
    if (selectionKey !== this.selectionKey) this.candidateList.querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
    this.selectionKey = selectionKey;
  }
}
