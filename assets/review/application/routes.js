// A route is the URL's fragment: `#/NAME?PARAMETERS`.

export const formatRoute = (name, parameters) => `#/${name}${parameters ? `?${new URLSearchParams(parameters)}` : ""}`;
export const formatIndividualRoute = (identity) => formatRoute("individual", { identity });
export const formatCardRoute = (card) => formatRoute(card.kind === "cluster" ? "groups" : "review", { card: card.id });

export function parseRoute() {
  const { pathname, searchParams } = new URL(location.hash.slice(1), location.origin);
  return { name: pathname.slice(1), parameters: Object.fromEntries(searchParams) };
}
