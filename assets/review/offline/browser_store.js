// The store of the offline page: the encounters that it embeds, and answers in localStorage.
import { formatCount } from "../shared/format.js";
import { UserError } from "../shared/messages.js";

const MAX_UNDO_COUNT = 100;
const foldName = (name) => name.normalize("NFKD").toLowerCase().replace(/[\p{M}\s_-]/gu, "");

function createPhoto({ image_name: imageName, ...properties }) {
  const url = imageName ? `wildnb-pictures/${imageName}.jpg` : "";
  return { ...properties, id: imageName, thumbnail_url: url, crop_url: url };
}

function accessStorage(operation) {
  try {
    return operation(localStorage);
  } catch (error) {
    throw new UserError(`The browser cannot store answers (${error.name}). Save the sheet, then allow or free its site data, or use wildnb review.`);
  }
}

const readValue = (key) => JSON.parse(accessStorage((storage) => storage.getItem(key)));
const writeValue = (key, value) => accessStorage((storage) => (value ? storage.setItem(key, JSON.stringify(value)) : storage.removeItem(key)));

export class BrowserStore {
  listsUnreadable = true;
  #catalogueIdentities;
  #cataloguePhotos = new Map(); // by identity, then by id

  constructor(data) {
    this.data = data;
    this.images = data.encounters.flatMap(({ images }) => images);
    this.undoKey = `wildnb-undo:${data.catalogue}:${this.images.find(({ hash }) => hash)?.query_id}`;
    this.#catalogueIdentities = new Set(data.identities);
    for (const [identity, candidates] of Map.groupBy(this.images.flatMap((image) => image.candidates), (candidate) => candidate.identity)) {
      this.#cataloguePhotos.set(identity, new Map(candidates.map((candidate) => [candidate.image_name, candidate])));
    }
  }

  // Released pages store answers under this key, as { decision, identity }, so neither may change.
  #getAnswerKey = (image) => `wildnb:${this.data.catalogue}:${image.hash}`;
  #getRejectionKey = (image) => `wildnb-rejected:${this.data.catalogue}:${image.hash}`;
  #readRejections = (image) => readValue(this.#getRejectionKey(image)) ?? [];
  #getVersion = (image) => JSON.stringify([this.readAnswer(image), this.#readRejections(image)]);
  readAnswer = (image) => readValue(this.#getAnswerKey(image));

  #summarizeEncounter({ images, ...encounter }, index) {
    const answeredCount = images.filter((image) => !image.hash || this.readAnswer(image)).length;
    return { ...encounter, id: String(index), photo_count: images.length, answered_count: answeredCount };
  }

  #groupImagesByAnswer() {
    const groups = Map.groupBy(this.images, (image) => this.readAnswer(image)?.identity ?? "");
    groups.delete("");
    return groups;
  }

  #listPhotos(identity, answeredImages) {
    const images = [...(this.#cataloguePhotos.get(identity)?.values() ?? []), ...(answeredImages.get(identity) ?? [])];
    return [...new Map(images.map((image) => [image.image_name, createPhoto(image)])).values()];
  }

  #createIndividual(identity, answeredImages) {
    const photos = this.#listPhotos(identity, answeredImages), [left, right] = ["left", "right"].map((flank) => photos.find((photo) => photo.flank === flank));
    return { identity, photo: photos[0], left, right, is_pending: !this.#catalogueIdentities.has(identity), matches: {} };
  }

  #listIdentities(answeredImages = this.#groupImagesByAnswer()) {
    return [...new Set([...answeredImages.keys(), ...this.#catalogueIdentities])];
  }

  /** Write `entries`, which are pairs of a key and a value, as one step that `undoChange` reverts. */
  #writeEntries(entries, description, encounterId = null) {
    const step = { description, encounter_id: encounterId, entries: entries.map(([key]) => [key, readValue(key)]) };
    writeValue(this.undoKey, [...(readValue(this.undoKey) ?? []), step].slice(-MAX_UNDO_COUNT));
    for (const [key, value] of entries) writeValue(key, value);
  }

  listEncounters() {
    return this.data.encounters.map((encounter, index) => this.#summarizeEncounter(encounter, index));
  }

  getEncounter(id) {
    const encounter = this.data.encounters[id], answeredImages = this.#groupImagesByAnswer(), candidates = new Map();
    const photos = encounter.images.map((image) => (
      { ...createPhoto(image), answer: this.readAnswer(image), rejected: this.#readRejections(image), version: this.#getVersion(image) }
    ));
    const matches = photos.flatMap((photo) => photo.candidates.map((match) => [photo.id, match]));
    for (const [photoId, match] of matches.sort(([, match0], [, match1]) => match0.rank - match1.rank)) {
      const { identity, probability } = match, photo = createPhoto(match);
      if (!candidates.has(identity)) candidates.set(identity, { identity, probability, photo, matches: {} });
      candidates.get(identity).matches[photoId] = photo;
    }
    // The page has no model, so animals that were named on it follow the ranked candidates.
    const newIdentities = [...answeredImages.keys()].filter((identity) => !this.#catalogueIdentities.has(identity));
    for (const identity of photos[0].id ? [...photos.map(({ answer }) => answer?.identity), ...newIdentities] : []) {
      if (identity && !candidates.has(identity)) candidates.set(identity, this.#createIndividual(identity, answeredImages));
    }
    return { ...this.#summarizeEncounter(encounter, id), photos, candidates: [...candidates.values()], candidate_count: candidates.size };
  }

  /** A correspondence is four bytes in hexadecimal: x and y in each image. Zeros are padding. */
  getCorrespondences(photo, candidatePhoto) {
    const match = photo.candidates.find((candidate) => candidate.image_name === candidatePhoto.id);
    if (!match) return { status: "unavailable", message: "This page holds matched regions only for each candidate's best photo." };
    const words = match.correspondences.match(/.{8}/g).filter((word) => parseInt(word, 16));
    return { status: "ready", points: words.map((word) => word.match(/../g).map((digits) => parseInt(digits, 16) / 255)) };
  }

  applyChange(encounter, photos, { answer, reject, unreject }) {
    if (photos.some((photo) => photo.version !== this.#getVersion(photo))) {
      throw new UserError("This encounter was changed in another tab, so your last action was not saved. Check it.", "stale");
    }
    const decision = answer?.identity ? (this.#catalogueIdentities.has(answer.identity) ? "known" : "new") : answer?.decision;
    // An answer withdraws the rejection of its name, and a rejection clears an answer with its name.
    const entries = photos.flatMap((photo) => {
      const rejected = photo.rejected.filter((name) => name !== (answer?.identity ?? reject ?? unreject)).concat(reject ?? []);
      const newAnswer = answer ? { decision, identity: answer.identity } : reject && photo.answer?.identity === reject ? null : photo.answer;
      return [[this.#getAnswerKey(photo), newAnswer], [this.#getRejectionKey(photo), rejected.length ? rejected : null]];
    });
    const description = answer ? `Answered ${formatCount(photos.length, "photo")}` : reject ? `Rejected ${reject}` : `Restored ${unreject}`;
    this.#writeEntries(entries, description, encounter.id);
    return this.getEncounter(encounter.id);
  }

  acceptProposals(decisions) {
    const entries = this.data.encounters.filter(({ decision }) => decisions.includes(decision)).flatMap(({ images, decision, identity }) => {
      const contradicts = (image) => (this.readAnswer(image)?.identity || identity) !== identity || this.#readRejections(image).includes(identity);
      if (images.some(contradicts)) return [];
      return images.filter((image) => !this.readAnswer(image)).map((image) => [this.#getAnswerKey(image), { decision, identity }]);
    });
    if (entries.length) this.#writeEntries(entries, `Accepted the proposals for ${formatCount(entries.length, "photo")}`);
    return entries.length;
  }

  undoChange() {
    const steps = readValue(this.undoKey) ?? [], step = steps.pop();
    if (!step) throw new UserError("There is nothing to undo. To change an answer, go back to its encounter and answer again.");
    for (const [key, value] of step.entries) writeValue(key, value);
    writeValue(this.undoKey, steps);
    return step;
  }

  checkName(name) {
    const identities = this.#listIdentities();
    return { exists: identities.includes(name), similar: identities.filter((identity) => foldName(identity) === foldName(name)) };
  }

  suggestName(encounter, photo) {
    return `new-${photo.hash.slice(0, 6)}`;
  }

  searchIndividuals({ search, flank, offset = 0, limit }) {
    const answeredImages = this.#groupImagesByAnswer();
    const individuals = this.#listIdentities(answeredImages).filter((identity) => foldName(identity).includes(foldName(search)))
      .map((identity) => this.#createIndividual(identity, answeredImages)).filter((individual) => !flank || individual[flank]);
    return { individuals: individuals.slice(offset, offset + limit), count: individuals.length, stations: [] };
  }

  listPhotos(identity) {
    return this.#listPhotos(identity, this.#groupImagesByAnswer());
  }
}
