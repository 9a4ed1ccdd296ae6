// Addresses are relative, so the page also works under a proxy's prefix.
import { authorization, storedKey } from "./keys.js";

export const connectionLost = () => new Error("The connection to the server was lost.");

// An error with the server's own message, its `status`, and the `param` at fault.
export function refusal(status, body) {
  let error = {};
  try {
    error = JSON.parse(body).error ?? {};
  } catch {
    // A proxy answers in HTML, and then the status is all that there is to tell.
  }
  const message = status === 401 ? "The server needs a key that this page lacks. Enter it under Keys." : error.message;
  return Object.assign(new Error(message ?? `The server answered ${status}.`), { status, param: error.param });
}

export async function request(path, { json, key = storedKey("api"), headers: given, ...options } = {}) {
  const headers = new Headers({ ...authorization(key), ...given });
  if (json) {
    headers.set("content-type", "application/json");
    options = { method: "POST", body: JSON.stringify(json), ...options };
  }
  const response = await fetch(path, { headers, ...options }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

export const adminRequest = (path, options) => request(`admin/${path}`, { key: storedKey("admin") || storedKey("api"), ...options });
