// An image that can be zoomed and panned with a mouse, with touch, or with the keyboard.
import { createElement } from "./dom.js";

const VIEWER_CONFIG = { maxZoom: 16, toggleZoom: 2.5, wheelPixelsPerStep: 400, dragPixels: 5, keyPanPixels: 60 };
export const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const clampNumber = (value, min, max) => Math.max(min, Math.min(value, max));

export class Viewer {
  zoom = 1;
  #center = [0.5, 0.5]; // the point of the image at the middle of the pane, as fractions of the image
  #pointers = new Map();
  #dragDistance = 0;
  #source = {};

  /** `handleLayout` is called whenever the image has moved. */
  constructor({ id = "", label, handleLayout = () => {} }) {
    this.handleLayout = handleLayout;
    this.image = createElement("img", { id, alt: label, draggable: false });
    this.image.onload = () => this.#updateLayout();
    this.image.onerror = () => this.#showMessage("This photo cannot be shown. Check that its file is still there, then reload the page.");
    this.box = createElement("div.box");
    this.stage = createElement("div.stage", this.image, this.box);
    this.message = createElement("p.pane-message");
    this.element = createElement("div.pane", {
      tabIndex: 0,
      role: "group",
      ariaLabel: `${label}. Plus and minus zoom; Shift with an arrow key pans.`,
      onwheel: (event) => {
        event.preventDefault();
        this.setZoom(this.zoom * Math.exp(-event.deltaY / VIEWER_CONFIG.wheelPixelsPerStep), event);
      },
      onpointerdown: (event) => this.#startDrag(event),
      onpointermove: (event) => this.#continueDrag(event),
      onpointerup: (event) => this.#endDrag(event),
      onpointercancel: (event) => this.#pointers.delete(event.pointerId),
      onkeydown: (event) => this.#handleKey(event),
    }, this.stage, this.message);
    new ResizeObserver(() => this.#updateLayout()).observe(this.element);
  }

  /** Show `url`, or `fullUrl` once zoomed, with an outline at `box`. Without `url`, show `message`. */
  show({ url, fullUrl = url, box, message = "" }) {
    if (url !== this.#source.url) [this.zoom, this.#center] = [1, [0.5, 0.5]];
    if (url !== this.#source.url || !url) this.#showMessage(url ? "" : message);
    if (url && url !== this.#source.url) this.image.src = url;
    if (!url) this.image.removeAttribute("src");
    this.#source = { url, fullUrl };
    this.box.hidden = !box;
    if (box) positionBox(this.box, box);
    this.#updateLayout();
  }

  /** Zoom to `zoom`, keeping still the point under `anchor`, which has `clientX` and `clientY`. */
  setZoom(zoom, anchor) {
    const previousZoom = this.zoom, pane = this.element.getBoundingClientRect(), stage = this.stage.getBoundingClientRect();
    this.zoom = clampNumber(zoom, 1, VIEWER_CONFIG.maxZoom);
    if (anchor && stage.width) {
      const shift = 1 - previousZoom / this.zoom;
      this.#center[0] += (shift * (anchor.clientX - pane.x - pane.width / 2)) / stage.width;
      this.#center[1] += (shift * (anchor.clientY - pane.y - pane.height / 2)) / stage.height;
    }
    const { fullUrl } = this.#source;
    if (this.zoom > 1 && fullUrl && this.image.getAttribute("src") !== fullUrl) this.image.src = fullUrl;
    this.#updateLayout();
  }

  toggleZoom(anchor) {
    this.setZoom(this.zoom > 1 ? 1 : VIEWER_CONFIG.toggleZoom, anchor);
  }

  /** Return the viewport position of the image's fractions `x` and `y`, or null if it is outside the pane. */
  locatePoint(x, y) {
    const pane = this.element.getBoundingClientRect(), stage = this.stage.getBoundingClientRect();
    const [left, top] = [stage.x + x * stage.width, stage.y + y * stage.height];
    return left >= pane.left && left <= pane.right && top >= pane.top && top <= pane.bottom ? [left, top] : null;
  }

  #showMessage(text) {
    this.message.textContent = text;
    this.stage.hidden = Boolean(text);
  }

  #updateLayout() {
    const { naturalWidth, naturalHeight } = this.image, paneSize = [this.element.clientWidth, this.element.clientHeight];
    if (naturalWidth && paneSize[0]) {
      const scale = this.zoom * Math.min(paneSize[0] / naturalWidth, paneSize[1] / naturalHeight);
      const size = [scale * naturalWidth, scale * naturalHeight];
      const margins = size.map((length, axis) => Math.min(0.5, paneSize[axis] / length / 2));
      this.#center = this.#center.map((value, axis) => clampNumber(value, margins[axis], 1 - margins[axis]));
      const [left, top] = size.map((length, axis) => paneSize[axis] / 2 - this.#center[axis] * length);
      Object.assign(this.stage.style, { left: `${left}px`, top: `${top}px`, width: `${size[0]}px`, height: `${size[1]}px` });
    }
    this.element.classList.toggle("zoomed", this.zoom > 1);
    this.handleLayout();
  }

  #panBy(x, y) {
    this.#center = [this.#center[0] - x / (this.stage.clientWidth || 1), this.#center[1] - y / (this.stage.clientHeight || 1)];
    this.#updateLayout();
  }

  #startDrag(event) {
    if (event.button) return;
    this.#dragDistance = this.#pointers.size ? Infinity : 0;
    this.#pointers.set(event.pointerId, event);
    this.element.setPointerCapture(event.pointerId);
  }

  #continueDrag(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    const measureDistance = (event0, event1) => Math.hypot(event0.clientX - event1.clientX, event0.clientY - event1.clientY);
    const other = [...this.#pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
    this.#pointers.set(event.pointerId, event);
    this.#dragDistance += measureDistance(event, previous);
    if (other) this.setZoom((this.zoom * measureDistance(event, other)) / (measureDistance(previous, other) || 1), other);
    else this.#panBy(event.clientX - previous.clientX, event.clientY - previous.clientY);
  }

  #endDrag(event) {
    if (this.#pointers.delete(event.pointerId) && this.#dragDistance < VIEWER_CONFIG.dragPixels) this.toggleZoom(event);
  }

  #handleKey(event) {
    const direction = event.shiftKey && ARROW_DIRECTIONS[event.key], factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
    if (event.ctrlKey || event.metaKey || !(direction || factor)) return;
    event.preventDefault();
    if (direction) this.#panBy(...direction.map((sign) => -sign * VIEWER_CONFIG.keyPanPixels));
    else this.setZoom(this.zoom * factor);
  }
}

/** Position `element` at `box`: x, y, width and height as fractions of its parent. */
export function positionBox(element, box) {
  const [left, top, width, height] = box.map((fraction) => `${100 * fraction}%`);
  Object.assign(element.style, { left, top, width, height });
}

/** Return the argument of `Viewer.show` for the crop of `photo`, or for its whole frame. */
export function getPhotoSource(photo, showsFrame) {
  if (showsFrame && photo.frame_url) return { url: photo.frame_url, fullUrl: photo.full_frame_url, box: photo.box };
  return { url: photo.crop_url, fullUrl: photo.full_crop_url };
}
