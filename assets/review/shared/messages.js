// Notices and errors. An error stays until it is dismissed; a notice expires.
import { createButton, createElement } from "./dom.js";

const NOTICE_TIMEOUT_MS = 7000;
const messageList = document.body.appendChild(createElement("div.messages", { ariaLive: "polite" }));

/** An expected failure, whose `message` gives the cause and the remedy. */
export class UserError extends Error {
  constructor(message, code = "invalid") {
    super(message);
    this.code = code;
  }
}

export function showNotice(text, ...actions) {
  const notice = createElement("div.notice", createElement("span", text), actions);
  messageList.querySelector(".notice")?.remove();
  messageList.append(notice);
  setTimeout(() => notice.remove(), NOTICE_TIMEOUT_MS);
}

export const dismissError = () => messageList.querySelector(".error")?.remove();

export function showError(text) {
  const parent = [...document.querySelectorAll("dialog[open]")].at(-1) ?? messageList;
  const dismissButton = createButton("Dismiss", () => error.remove());
  const error = createElement("div.error", { role: "alert" }, createElement("span", text), dismissButton);
  parent.querySelector(":scope > .error")?.remove();
  parent.append(error);
}

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof UserError)) return showError(`This page failed (${event.reason}). Reload it: your answers are saved.`);
  event.preventDefault();
  showError(event.reason.message);
});
