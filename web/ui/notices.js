import { byId, element } from "./dom.js";

// A short note that goes by itself.
export function toast(text, seconds = 2) {
  const note = element("p", {}, text);
  byId("toasts").append(note);
  setTimeout(() => note.remove(), 1000 * seconds);
}

// For screen readers alone.
export function announce(text) {
  byId("announcer").textContent = text;
}

// Resolves with whether the user agreed to the action.
export function askFirst(question, detail, action) {
  const dialog = byId("confirm");
  byId("confirm-title").textContent = question;
  byId("confirm-detail").textContent = detail;
  byId("confirm-action").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "agree")));
}

export const warningItems = (warnings) => warnings.map((warning) => element("li", {}, warning));
