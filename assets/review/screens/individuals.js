// Every individual of the catalogue.
import { createEmptyCatalogueState, createLinkButton, createPageHeader } from "../application/components.js";
import { formatIndividualRoute, formatRoute } from "../application/routes.js";
import { ServerStore } from "../application/server_store.js";
import { state } from "../application/state.js";
import { createElement } from "../shared/dom.js";
import { createIndividualSearch } from "../shared/individual_search.js";

export function createIndividualsScreen() {
  const createTile = ({ identity }, content) => createElement("a.tile", { href: formatIndividualRoute(identity), focusKey: identity }, content);
  const { filters, list } = createIndividualSearch(new ServerStore(), createTile), emptyState = createEmptyCatalogueState();
  const header = createPageHeader("Individuals", "Open one to see its sightings, or to rename, merge or split it.", createLinkButton("Printable catalogue", formatRoute("print")));
  function refresh() {
    emptyState.hidden = state.catalogue.photo_count > 0;
    filters.hidden = list.element.hidden = !emptyState.hidden;
    return list.refresh();
  }
  return { element: createElement("div.page.wide", header, emptyState, filters, list.element), refresh };
}
