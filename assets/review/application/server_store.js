// The store of the application: see shared/review_model.js for its interface.
import { getJson, postJson } from "./api.js";

const CANDIDATE_PAGE_SIZE = 20;

export class ServerStore {
  canEditPhotos = true;

  /** `cardId` may be left out by a screen that only searches and names. */
  constructor(cardId) {
    this.cardPath = `cards/${encodeURIComponent(cardId)}`;
  }

  async listEncounters() {
    const { encounters, ...card } = await getJson(this.cardPath);
    this.card = card;
    return encounters;
  }

  getEncounter(id) {
    return getJson(`encounters/${encodeURIComponent(id)}`);
  }

  async listCandidates(encounter, offset) {
    return (await getJson(`encounters/${encodeURIComponent(encounter.id)}/candidates`, { offset, limit: CANDIDATE_PAGE_SIZE })).candidates;
  }

  getCorrespondences(photo, candidatePhoto) {
    return getJson("correspondences", { query: photo.id, candidate: candidatePhoto.id });
  }

  async applyChange(encounter, photos, change) {
    const versions = Object.fromEntries(photos.map(({ id, version }) => [id, version]));
    const result = await postJson("answers", { encounter_id: encounter.id, versions, ...change });
    this.card = result.card;
    return result.encounter;
  }

  async acceptProposals(decisions) {
    return (await postJson(`${this.cardPath}/accept`, { decisions })).count;
  }

  undoChange() {
    return postJson("undo");
  }

  importDecisions(text, allowSimilar = false) {
    return postJson(`${this.cardPath}/import`, { text, allow_similar: allowSimilar });
  }

  enrolAnswers() {
    return postJson(`${this.cardPath}/enrol`);
  }

  checkName(name) {
    return getJson("names", { name });
  }

  async suggestName(encounter) {
    return encounter?.decision === "new" && encounter.identity ? encounter.identity : (await getJson("names")).suggestion;
  }

  searchIndividuals(filters) {
    return getJson("individuals", filters);
  }

  async listPhotos(identity) {
    try {
      return (await getJson("individual", { identity })).photos;
    } catch (error) {
      if (error.code === "not_found") return []; // it was renamed, or its answer undone, during the request
      throw error;
    }
  }
}
