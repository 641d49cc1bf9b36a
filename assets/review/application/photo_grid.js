// A grid of photos that can be selected, and enlarged.
import { openDialog } from "../shared/dialogs.js";
import { createButton, createElement, createThumbnail } from "../shared/dom.js";
import { describePhoto, joinDetails } from "../shared/format.js";
import { PagedList, paginateArray } from "../shared/paged_list.js";
import { Viewer, getPhotoSource } from "../shared/viewer.js";

export function showPhoto(photo) {
  return openDialog(photo.identity || "Photo", () => {
    const viewer = new Viewer({ label: photo.path });
    let showsFrame = false;
    const frameButton = createButton("Whole frame", () => {
      frameButton.ariaPressed = showsFrame = !showsFrame;
      viewer.show(getPhotoSource(photo, showsFrame));
    }, { ariaPressed: false });
    viewer.show(getPhotoSource(photo, showsFrame));
    const caption = createElement("p.note.grow", joinDetails(describePhoto(photo), photo.path));
    return [viewer.element, createElement("div.row", caption, createButton("Zoom", () => viewer.toggleZoom()), frameButton)];
  }, { isWide: true });
}

export const createPhotoButton = (photo, url) => createButton(createThumbnail(url), () => showPhoto(photo), {
  selector: "button.photo", ariaLabel: `Enlarge ${photo.path}`, title: photo.path,
});

/** Create a large photo under `title`, or `missingText` in place of a null `photo`. */
export const createPortrait = (title, photo, missingText) => createElement("figure.portrait",
  createElement("figcaption", createElement("strong", title), " ", photo && createElement("small", describePhoto(photo))),
  photo ? createPhotoButton(photo, photo.crop_url) : createElement("span.no-image", missingText),
);

export class PhotoGrid {
  photos = [];
  #selectedIds = new Set();

  /** `getLabel(photo)` gives a photo's first line of text, if any. */
  constructor({ handleSelection = () => {}, getLabel = () => "", isSelectable = () => true, pageSize }) {
    Object.assign(this, { handleSelection, getLabel, isSelectable });
    this.list = new PagedList({
      selector: "div.tiles.photos", pageSize, fetchPage: paginateArray(() => this.photos), renderItem: (photo) => this.#createTile(photo),
    });
    this.element = this.list.element;
  }

  get selectedPhotos() {
    return this.photos.filter(({ id }) => this.#selectedIds.has(id));
  }

  setPhotos(photos) {
    this.photos = photos;
    this.handleSelection();
    return this.list.refresh();
  }

  selectPhotos(photos) {
    this.#selectedIds = new Set(photos.filter(this.isSelectable).map(({ id }) => id));
    return this.setPhotos(this.photos);
  }

  #createTile(photo) {
    const checkbox = createElement("input", {
      type: "checkbox", checked: this.#selectedIds.has(photo.id), hidden: !this.isSelectable(photo), ariaLabel: `Select ${photo.path}`, focusKey: photo.id,
      onchange: () => {
        this.#selectedIds[checkbox.checked ? "add" : "delete"](photo.id);
        this.handleSelection();
      },
    });
    const label = this.getLabel(photo), details = describePhoto(photo) || photo.path.split(/[\\/]/).pop();
    const text = createElement("span", label && createElement("strong", label), createElement("small", details));
    return createElement("div.tile", createPhotoButton(photo, photo.thumbnail_url), createElement("label", checkbox, text));
  }
}
