// The state of a review, and every change to it. It touches no element.
//
// A store, the server's or the browser's, provides these methods, which may return promises:
//   listEncounters(), getEncounter(id), listCandidates(encounter, offset), getCorrespondences(photo, candidatePhoto),
//   applyChange(encounter, photos, change), acceptProposals(decisions), undoChange(),
//   checkName(name), suggestName(encounter, photo), searchIndividuals(filters), listPhotos(identity).

export const isReviewed = (encounter) => encounter.answered_count >= encounter.photo_count;
const isSameAnswer = (answer0, answer1) => answer0.identity === answer1.identity && (answer0.identity || answer0.decision === answer1.decision);

export class ReviewModel {
  summaries = [];
  encounter = null;
  filter = ""; // a proposed decision, "unanswered", or blank for every encounter
  photoIndex = 0;
  candidate = null;
  chosenPhoto = null; // of the candidate, if the user chose one other than the best match
  isSinglePhoto = false;
  isFinished = false;

  constructor(store) {
    this.store = store;
  }

  get photo() {
    return this.encounter?.photos[this.photoIndex];
  }

  get candidatePhoto() {
    return this.chosenPhoto ?? this.candidate?.matches[this.photo.id] ?? this.candidate?.photo;
  }

  get filteredSummaries() {
    if (this.filter === "unanswered") return this.summaries.filter((summary) => !isReviewed(summary) || summary.id === this.encounter?.id);
    return this.summaries.filter(({ decision }) => !this.filter || decision === this.filter);
  }

  get position() {
    return this.filteredSummaries.findIndex(({ id }) => id === this.encounter?.id);
  }

  /** The photos that an answer applies to. An answer to the encounter never replaces one given to a single photo. */
  get targetPhotos() {
    if (!this.photo?.id) return [];
    if (this.isSinglePhoto) return [this.photo];
    const unansweredPhotos = this.encounter.photos.filter(({ answer }) => !answer);
    return unansweredPhotos.length ? unansweredPhotos : this.encounter.photos.filter(({ answer }) => isSameAnswer(answer, this.photo.answer));
  }

  isRejected(candidate) {
    return this.photo.rejected.includes(candidate.identity);
  }

  /** Return the next encounter without an answer, wrapping around, and never the current one. */
  findUnreviewed() {
    const summaries = this.filteredSummaries, position = this.position;
    return [...summaries.slice(position + 1), ...summaries.slice(0, Math.max(position, 0))].find((summary) => !isReviewed(summary));
  }

  async start(encounterId) {
    this.summaries = await this.store.listEncounters();
    if (this.summaries.some(({ id }) => id === encounterId)) return this.openEncounter(encounterId);
    return this.setFilter(this.filter);
  }

  async setFilter(filter) {
    Object.assign(this, { filter, encounter: null, candidate: null, chosenPhoto: null });
    const summary = this.findUnreviewed() ?? this.filteredSummaries[0];
    if (summary) await this.openEncounter(summary.id);
    this.isFinished = !summary || (!filter && isReviewed(summary));
  }

  async openEncounter(id) {
    this.#setEncounter(await this.store.getEncounter(id));
    this.isSinglePhoto = this.isFinished = false;
    this.#selectUnansweredPhoto();
  }

  async moveBy(offset) {
    const summary = this.filteredSummaries[this.position + (this.isFinished ? 0 : offset)];
    if (summary) await this.openEncounter(summary.id);
  }

  selectPhoto(index) {
    if (!this.encounter?.photos[index]) return;
    const previousAnswer = this.photo.answer;
    Object.assign(this, { photoIndex: index, chosenPhoto: null });
    if (previousAnswer || this.photo.answer || !this.candidate || this.isRejected(this.candidate)) this.#selectDefaultCandidate();
  }

  selectCandidate(candidate) {
    Object.assign(this, { candidate, chosenPhoto: null });
  }

  /** Select `individual`, a result of a search, and add it to the candidates unless it is one. */
  addCandidate(individual) {
    const candidate = this.#findCandidate(individual.identity) ?? { ...individual, matches: {}, isRequested: true };
    if (!this.encounter.candidates.includes(candidate)) this.encounter.candidates.push(candidate);
    this.selectCandidate(candidate);
  }

  async loadMoreCandidates() {
    const { candidates } = this.encounter, ranks = new Set(candidates.map(({ rank }) => rank));
    let offset = 0;
    while (ranks.has(candidates[0]?.rank + offset)) offset++;
    const page = await this.store.listCandidates(this.encounter, offset);
    candidates.push(...page.filter(({ identity }) => !this.#findCandidate(identity)).map((candidate) => ({ ...candidate, isRequested: true })));
  }

  async submitAnswer(answer, options = {}) {
    await this.#applyChange(this.targetPhotos, { answer, ...options });
    if (!isReviewed(this.encounter)) return this.#selectUnansweredPhoto();
    this.#selectDefaultCandidate();
    await this.#advance();
  }

  async toggleRejection() {
    const { identity } = this.candidate, wasRejected = this.isRejected(this.candidate);
    const photos = [...new Set([this.photo, ...this.targetPhotos])];
    await this.#applyChange(photos, { [wasRejected ? "unreject" : "reject"]: identity });
    if (wasRejected) return;
    const findNext = () => {
      const { candidates } = this.encounter, index = candidates.indexOf(this.#findCandidate(identity));
      return [...candidates.slice(index + 1), ...candidates].find((candidate) => !this.isRejected(candidate)) ?? null;
    };
    if (!findNext() && this.encounter.candidates.length < this.encounter.candidate_count) await this.loadMoreCandidates();
    this.selectCandidate(findNext());
  }

  /** Set the `box` or the `flank` of the selected photo. */
  editPhoto(change) {
    return this.#applyChange([this.photo], change);
  }

  async acceptProposals(decisions) {
    const count = await this.store.acceptProposals(decisions);
    await this.reload();
    if (this.encounter && isReviewed(this.encounter)) await this.#advance();
    return count;
  }

  async undoChange() {
    const { description, encounter_id: encounterId } = await this.store.undoChange();
    this.summaries = await this.store.listEncounters();
    if (!this.summaries.some(({ id }) => id === encounterId)) await this.start(this.isFinished ? null : this.encounter?.id);
    else {
      if (!this.filteredSummaries.some(({ id }) => id === encounterId)) this.filter = "";
      await this.openEncounter(encounterId);
    }
    return description;
  }

  /** Take over what has changed in the store, unless `isObsolete()` is true by then. */
  async reload(isObsolete = () => false) {
    const summaries = await this.store.listEncounters();
    const id = summaries.find((summary) => summary.id === this.encounter?.id)?.id;
    const encounter = id && (await this.store.getEncounter(id));
    if (isObsolete()) return;
    this.summaries = summaries;
    if (!encounter) return this.setFilter(this.filter);
    const getPhotoState = () => JSON.stringify([this.photo.answer, this.photo.rejected, this.photo.is_ranking]), photoState = getPhotoState();
    this.#updateEncounter(encounter);
    if (photoState !== getPhotoState() || !this.candidate) this.#selectDefaultCandidate();
    this.isFinished &&= this.filteredSummaries.every(isReviewed);
  }

  #findCandidate(identity) {
    return this.encounter.candidates.find((candidate) => candidate.identity === identity);
  }

  #setEncounter(encounter) {
    this.encounter = encounter;
    const summary = this.summaries.find(({ id }) => id === encounter.id);
    if (summary) summary.answered_count = encounter.answered_count;
  }

  /** Replace the encounter by its newer version, and keep the selection and the candidates that the user requested. */
  #updateEncounter(encounter) {
    const previousCandidates = this.encounter.candidates;
    this.#setEncounter(encounter);
    const isKept = (candidate) => candidate.isRequested && !this.#findCandidate(candidate.identity);
    encounter.candidates.push(...previousCandidates.filter(isKept));
    this.photoIndex = Math.min(this.photoIndex, encounter.photos.length - 1);
    this.candidate &&= this.#findCandidate(this.candidate.identity);
  }

  #selectUnansweredPhoto() {
    this.photoIndex = Math.max(0, this.encounter.photos.findIndex(({ answer }) => !answer));
    this.#selectDefaultCandidate();
  }

  #selectDefaultCandidate() {
    const { answer } = this.photo;
    const candidate = answer ? this.#findCandidate(answer.identity) : this.encounter.candidates.find((other) => !this.isRejected(other));
    this.selectCandidate(candidate ?? null);
  }

  async #advance() {
    const summary = this.findUnreviewed();
    if (summary) await this.openEncounter(summary.id);
    else this.isFinished = true;
  }

  async #applyChange(photos, change) {
    try {
      this.#updateEncounter(await this.store.applyChange(this.encounter, photos, change));
    } catch (error) {
      if (error.code === "stale") await this.start(this.encounter.id);
      throw error;
    }
  }
}
