import { storedKey, storeKey } from "../api/keys.js";
import { refreshCatalog } from "../api/models.js";
import { byId } from "./dom.js";

const KINDS = ["api", "admin"];
const dialog = byId("keys");

function askForKeys(reason = "") {
  if (dialog.open) return;
  for (const kind of KINDS) byId(`${kind}-key`).value = storedKey(kind);
  byId("keys-error").textContent = reason;
  dialog.returnValue = "";
  dialog.showModal();
}

// Reads the list of models, and asks for the key if the server wants one. Resolves with what else went wrong, or "".
export async function signIn() {
  try {
    await refreshCatalog();
  } catch (error) {
    if (error.status !== 401) return error.message;
    askForKeys(storedKey("api") ? "The server refused this API key." : "This server needs an API key.");
  }
  return "";
}

byId("open-keys").onclick = () => askForKeys();
dialog.onclose = async () => {
  if (dialog.returnValue !== "save") return;
  for (const kind of KINDS) storeKey(kind, byId(`${kind}-key`).value);
  const fault = await signIn();
  if (fault) askForKeys(fault);
};
