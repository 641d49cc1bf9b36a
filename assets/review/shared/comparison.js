// The two panes of an encounter, their thumbnails, and the lines between matched regions.
import { createButton, createElement, createSvgElement, createThumbnail, keepLatest, setChildren } from "./dom.js";
import { describeAnswer, describePhoto, formatCount, formatProbability, joinDetails } from "./format.js";
import { PagedList, paginateArray } from "./paged_list.js";
import { Viewer, getPhotoSource } from "./viewer.js";

const CORRESPONDENCE_RETRY_MS = 500;

function createFigure(name, caption, viewer, thumbnails) {
  return createElement(`figure.${name}`, caption, viewer.element, thumbnails);
}

export class Comparison {
  showsFrames = false;
  showsCorrespondences = false;
  #correspondences = null;
  #pairKey = "";
  #candidateKey = "";
  #candidatePhotos = [];

  /** `runAction(action)` runs a change to `model`, and then renders. */
  constructor(model, runAction) {
    Object.assign(this, { model, runAction });
    const handleLayout = () => this.#drawCorrespondences();
    this.lines = createSvgElement("svg", { class: "correspondences", "aria-hidden": "true" });
    this.viewers = [["query", "The new photo"], ["candidate", "The candidate"]].map(([id, label]) => new Viewer({ id, label, handleLayout }));
    this.captions = ["query-caption", "candidate-caption"].map((id) => createElement("figcaption", { id }));
    this.queryThumbnails = createElement("div.thumbnails", { id: "query-images", role: "group", ariaLabel: "Photos of this encounter" });
    this.candidateThumbnails = new PagedList({
      selector: "div.thumbnails",
      fetchPage: paginateArray(() => this.#candidatePhotos),
      renderItem: (photo) => this.#createThumbnailButton(photo, () => (model.chosenPhoto = photo)),
    });
    Object.assign(this.candidateThumbnails.list, { id: "candidate-images", role: "group", ariaLabel: "Photos of the candidate" });
    this.status = createElement("p.pane-status", { role: "status" });
    this.element = createElement("div.comparison",
      createFigure("query", this.captions[0], this.viewers[0], createElement("div", this.queryThumbnails)),
      createFigure("candidate", this.captions[1], this.viewers[1], this.candidateThumbnails.element),
      this.lines,
    );
    this.viewers[1].element.append(this.status);
  }

  toggleZoom() {
    const isZoomed = this.viewers.some(({ zoom }) => zoom > 1);
    for (const viewer of this.viewers) isZoomed ? viewer.setZoom(1) : viewer.toggleZoom();
  }

  render() {
    const { encounter, photo, candidate, candidatePhoto, targetPhotos } = this.model;
    const photoTitle = encounter.photos.length > 1 ? `Photo ${this.model.photoIndex + 1} of ${encounter.photos.length}` : "New photo";
    const renderCaption = (caption, title, subtitle, item) => setChildren(caption,
      createElement("strong", title), " ", createElement("span", subtitle),
      createElement("small", { title: item?.path ?? "" }, item ? joinDetails(describePhoto(item), item.path) : "\u00a0"),
    );
    renderCaption(this.captions[0], photoTitle, photo.is_ranking ? "ranking it again…" : photo.ranking_error, photo);
    renderCaption(this.captions[1], candidate?.identity ?? "No candidate", formatProbability(candidate?.probability), candidatePhoto);
    setChildren(this.queryThumbnails, encounter.photos.map((item, index) => {
      const button = this.#createThumbnailButton(item, () => this.model.selectPhoto(index));
      button.ariaPressed = item === photo;
      button.classList.toggle("excluded", !targetPhotos.includes(item));
      if (item.answer) button.append(createElement("span.mark", { title: describeAnswer(item.answer) }, "✓"));
      return button;
    }));
    this.#renderCandidatePhotos();
    const pairKey = this.showsCorrespondences && candidatePhoto ? [photo.id, photo.crop_url, candidatePhoto.id].join() : "";
    if (pairKey !== this.#pairKey) {
      [this.#pairKey, this.#correspondences] = [pairKey, null];
      this.#loadCorrespondences();
    }
    this.#renderPanes();
  }

  #createThumbnailButton(photo, select) {
    const title = joinDetails(photo.path, describePhoto(photo), photo.answer && describeAnswer(photo.answer));
    const properties = { selector: "button.thumbnail", title, ariaLabel: title, focusKey: photo.id };
    return createButton(createThumbnail(photo.thumbnail_url), () => this.runAction(select), properties);
  }

  #renderCandidatePhotos() {
    const { candidate } = this.model, candidateKey = candidate ? [candidate.identity, candidate.photo_count].join() : "";
    if (candidateKey === this.#candidateKey) return this.#markCandidatePhoto();
    this.#candidateKey = candidateKey;
    this.candidateThumbnails.list.replaceChildren();
    this.#loadCandidatePhotos(candidate);
  }

  #loadCandidatePhotos = keepLatest((candidate) => (candidate ? this.model.store.listPhotos(candidate.identity) : []), async (photos) => {
    this.#candidatePhotos = photos;
    this.candidateThumbnails.list.ariaLabel = `${formatCount(photos.length, "photo")} of the candidate`;
    await this.candidateThumbnails.reset();
    this.#markCandidatePhoto();
  });

  #markCandidatePhoto() {
    for (const button of this.candidateThumbnails.list.children) button.ariaPressed = button.focusKey === this.model.candidatePhoto?.id;
  }

  #loadCorrespondences = keepLatest(
    () => (this.#pairKey ? this.model.store.getCorrespondences(this.model.photo, this.model.candidatePhoto) : null),
    (correspondences) => {
      this.#correspondences = correspondences;
      if (correspondences?.status === "pending") setTimeout(() => this.element.isConnected && this.#loadCorrespondences(), CORRESPONDENCE_RETRY_MS);
      if (correspondences && this.model.photo) this.#renderPanes();
    },
  );

  #describeMissingCandidate() {
    const { encounter, photo, candidate } = this.model;
    if (candidate) return `This page holds no photo of ${candidate.identity}.`;
    if (!photo.id) return "There is nothing to compare.";
    if (photo.answer) return `You said: ${describeAnswer(photo.answer)}. To change that, choose a candidate or a name.`;
    const cause = encounter.candidates.length ? "You have rejected every candidate." : "There is no candidate.";
    return `${cause} Search the catalogue, name a new animal, or mark the photo unidentifiable.`;
  }

  #renderPanes() {
    const { photo, candidatePhoto } = this.model, { status, message, points, query_url, candidate_url } = this.#correspondences ?? {};
    const messages = ["This file cannot be read. Copy it from the camera again.", this.#describeMissingCandidate()];
    [[photo, query_url], [candidatePhoto, candidate_url]].forEach(([item, matchedUrl], index) => {
      const source = item ? getPhotoSource(item, this.showsFrames) : {};
      const isOtherCrop = status === "ready" && matchedUrl && matchedUrl !== source.url;
      this.viewers[index].show({ ...(isOtherCrop ? { url: matchedUrl } : source), message: messages[index] });
    });
    this.status.textContent = status === "ready" ? (points.length ? "" : "No region matches.") : message ?? "";
  }

  #drawCorrespondences() {
    const points = this.#correspondences?.points ?? [], origin = points.length && this.lines.getBoundingClientRect();
    setChildren(this.lines, points.map(([x0, y0, x1, y1]) => {
      const ends = [this.viewers[0].locatePoint(x0, y0), this.viewers[1].locatePoint(x1, y1)];
      if (!ends.every(Boolean)) return null;
      const positions = ends.map(([x, y]) => [x - origin.x, y - origin.y]);
      return [createSvgElement("path", { d: `M${positions.join("L")}` }), positions.map(([cx, cy]) => createSvgElement("circle", { cx, cy, r: 5 }))];
    }));
  }
}
