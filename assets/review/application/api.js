// Requests to the server. Every failure is a UserError.
import { UserError } from "../shared/messages.js";

export async function sendRequest(method, path, { parameters = {}, body, headers } = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined));
  const response = await fetch(`/api/${path}${query.size ? `?${query}` : ""}`, { method, body, headers }).catch(() => {
    throw new UserError("wildnb review is not running. Start it again, and open the address that it prints. Your answers are saved.", "offline");
  });
  const result = await response.json().catch(() => null);
  if (response.ok && result) return result;
  throw new UserError(result?.error ?? `The server answered with status ${response.status}. Its terminal shows the cause.`, result?.code);
}

export const getJson = (path, parameters) => sendRequest("GET", path, { parameters });

export function postJson(path, values = {}) {
  const body = JSON.stringify({ ...values, request_id: crypto.randomUUID() });
  return sendRequest("POST", path, { body, headers: { "Content-Type": "application/json" } });
}
