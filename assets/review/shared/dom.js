// Element builders. A string child always becomes a text node, so users' text is never parsed as HTML.

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Create an element from a `selector` such as "button.primary". `properties` may be left out. */
export function createElement(selector, properties, ...children) {
  if (properties?.constructor !== Object) return createElement(selector, {}, properties, ...children);
  const [tagName, ...classNames] = selector.split(".");
  const element = Object.assign(document.createElement(tagName), properties);
  element.classList.add(...classNames);
  element.append(...flattenChildren(children));
  return element;
}

export function createSvgElement(tagName, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...flattenChildren(children));
  return element;
}

/** Replace the children of `parent`. The focus moves to the new element that has the same `focusKey`. */
export function setChildren(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...flattenChildren(children));
  if (!focused) return;
  const isEquivalent = (element) => element === focused || (focused.focusKey && element.focusKey === focused.focusKey);
  [...parent.querySelectorAll("*")].find(isEquivalent)?.focus({ preventScroll: true });
}

/** Create a button that ignores the second click of a double click, and any until the promise of `handleClick` has settled. */
export function createButton(label, handleClick, { selector = "button", ...properties } = {}) {
  const button = createElement(selector, { type: "button", ...properties }, label);
  button.onclick = async (event) => {
    if (button.ariaBusy || event.detail > 1) return;
    button.ariaBusy = "true";
    try {
      await handleClick(event);
    } finally {
      button.ariaBusy = null;
    }
  };
  return button;
}

export const createThumbnail = (url, alt = "") =>
  url ? createElement("img", { loading: "lazy", alt, src: url }) : createElement("span.no-image", "no photo");

/** Create a name that may wrap after each underscore. */
export const createName = (name) => createElement("strong", name.split(/(?<=_)/).map((part) => [part, createElement("wbr")]));

export const createField = (label, control, hint) =>
  createElement("label.field", createElement("span", label), control, hint && createElement("small", hint));

/** Create a `select` from `options`, which are pairs of a value and its label. */
export function createSelect(options, properties = {}) {
  const select = createElement("select", options.map(([value, label]) => new Option(label, value)));
  return Object.assign(select, properties);
}

export const createEmptyState = (title, text, ...actions) =>
  createElement("div.empty-state", createElement("h2", title), createElement("p", text), createElement("div.row", actions));

/** Wrap `fetchValue` so that `useValue` receives only the result of the latest call. */
export function keepLatest(fetchValue, useValue) {
  let callCount = 0;
  return async (...parameters) => {
    const callIndex = ++callCount, value = await fetchValue(...parameters);
    if (callIndex === callCount) await useValue(value);
  };
}

// A held Enter key would otherwise click the focused button, or submit the next dialog, once per repeat.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault(), true);
