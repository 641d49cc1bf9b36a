// The dialog that asks for an individual's name.
import { askChoice, openDialog } from "./dialogs.js";
import { createButton, createElement, createField, keepLatest, setChildren } from "./dom.js";
import { UserError } from "./messages.js";

const SUGGESTION_COUNT = 20;

/** Resolve to `{ identity, exists, allow_similar }`, after asking about any similar name; undefined if cancelled. */
export async function resolveName(store, identity, currentIdentity) {
  if (!identity || identity.toLowerCase() === "unknown") throw new UserError(`“${identity}” means that a photo has no name. Type another name.`);
  const { exists, similar } = await store.checkName(identity);
  const similarNames = exists ? [] : similar.filter((name) => name !== currentIdentity);
  if (!similarNames.length) return { identity, exists, allow_similar: true };
  const choices = [...similarNames.map((name) => [name, `Yes, it is ${name}`]), [identity, "No, a different animal"]];
  const choice = await askChoice(`Is this ${similarNames.join(" or ")}?`, `You typed “${identity}”, and a similar name is in use.`, choices);
  return choice && { identity: choice, exists: choice !== identity, allow_similar: true };
}

/** Ask for a name, and resolve as `resolveName` does. `defaultName` may be a promise. */
export function askName(store, { title, text, defaultName, currentIdentity }) {
  return openDialog(title, (close) => {
    const input = createElement("input", { id: "identity-input", required: true, autofocus: true, autocomplete: "off", spellcheck: false });
    const suggestions = createElement("datalist", { id: "identities" }), status = createElement("p.note", { role: "status" }, "\u00a0");
    const getName = () => input.value.trim().normalize();
    input.setAttribute("list", suggestions.id);
    input.oninput = keepLatest(
      () => store.searchIndividuals({ search: getName(), limit: SUGGESTION_COUNT }),
      ({ individuals }) => {
        const exists = individuals.some(({ identity }) => identity === getName());
        setChildren(suggestions, individuals.map(({ identity }) => new Option("", identity)));
        status.textContent = exists ? "An animal that already has this name." : getName() ? "A new name." : "\u00a0";
      },
    );
    Promise.resolve(defaultName).then((name) => {
      if (input.value) return;
      input.value = name ?? "";
      input.select();
      return input.oninput();
    });
    const submitButton = createElement("button.primary", "OK");
    async function submitName(event) {
      event.preventDefault();
      if (submitButton.ariaBusy) return;
      submitButton.ariaBusy = "true";
      const result = await resolveName(store, getName(), currentIdentity).finally(() => (submitButton.ariaBusy = null));
      if (result) close(result);
    }
    const buttons = createElement("div.row.end", submitButton, createButton("Cancel", () => close()));
    return createElement("form.stack", { onsubmit: submitName }, text && createElement("p", text), createField("Name", input), suggestions, status, buttons);
  });
}
