// The dialog in which the user draws or adjusts the box around an animal.
import { openDialog } from "./dialogs.js";
import { createButton, createElement } from "./dom.js";
import { ARROW_DIRECTIONS, clampNumber, positionBox } from "./viewer.js";

const BOX_CONFIG = { minSide: 0.01, keyStep: 0.01, handlePixels: 22, initialBox: [0.25, 0.25, 0.5, 0.5] };

/** Resolve to `{ box }` in fractions of the frame, where null restores the detected box; undefined if cancelled. */
export function editBox(photo) {
  return openDialog("Draw a box around the animal", (close) => {
    let box, anchor;
    const outline = createElement("div.box.editable", [0, 1, 2, 3].map(() => createElement("i")));
    const image = createElement("img", { src: photo.frame_url, alt: "The whole frame", draggable: false });
    const frame = createElement("div.box-editor", { tabIndex: 0, autofocus: true, role: "group", ariaLabel: "The box" }, image, outline);
    image.onload = () => frame.style.setProperty("--aspect-ratio", image.naturalWidth / image.naturalHeight);

    function setBox(newBox) {
      if (Math.min(newBox[2], newBox[3]) >= BOX_CONFIG.minSide) positionBox(outline, (box = newBox));
    }
    function getPoint({ clientX, clientY }) {
      const { x, y, width, height } = frame.getBoundingClientRect();
      return [clampNumber((clientX - x) / width, 0, 1), clampNumber((clientY - y) / height, 0, 1)];
    }
    frame.onpointerdown = (event) => {
      const [x, y, width, height] = box, point = getPoint(event);
      const corners = [[x, y], [x + width, y], [x + width, y + height], [x, y + height]];
      const cornerIndex = corners.findIndex((corner) => (
        Math.hypot((corner[0] - point[0]) * frame.clientWidth, (corner[1] - point[1]) * frame.clientHeight) < BOX_CONFIG.handlePixels
      ));
      anchor = cornerIndex < 0 ? point : corners[(cornerIndex + 2) % 4];
      frame.setPointerCapture(event.pointerId);
    };
    frame.onpointermove = (event) => {
      if (!anchor) return;
      const [x, y] = getPoint(event);
      setBox([Math.min(x, anchor[0]), Math.min(y, anchor[1]), Math.abs(x - anchor[0]), Math.abs(y - anchor[1])]);
    };
    frame.onpointerup = frame.onpointercancel = () => (anchor = null);
    frame.onkeydown = (event) => {
      const steps = ARROW_DIRECTIONS[event.key]?.map((sign) => sign * BOX_CONFIG.keyStep), [x, y, width, height] = box;
      if (event.key === "Enter" && !event.repeat) close({ box });
      else if (!steps) return;
      else if (event.shiftKey) setBox([x, y, Math.min(width + steps[0], 1 - x), Math.min(height + steps[1], 1 - y)]);
      else setBox([clampNumber(x + steps[0], 0, 1 - width), clampNumber(y + steps[1], 0, 1 - height), width, height]);
      event.preventDefault();
    };
    setBox(BOX_CONFIG.initialBox);
    if (photo.box) setBox(photo.box);
    return [frame, createElement("div.row",
      createElement("p.note.grow", "Drag to draw a box, or drag a corner. The arrow keys move it, and resize it with Shift."),
      createElement("div.row",
        createButton("Use the detected box", () => close({ box: null })),
        createButton("Save the box", () => close({ box }), { selector: "button.primary" }),
      ),
    )];
  }, { isWide: true });
}
