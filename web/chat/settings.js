// A conversation's settings are { system, sampling }. `sampling` has only the request's fields that the user has set,
// so the model's own defaults hold for the others.
import { byId } from "../ui/dom.js";
import { toast } from "../ui/notices.js";
import { preferences } from "../ui/storage.js";

const DEFAULTS_KEY = "chat-settings.1";
const dialog = byId("settings");
const form = dialog.querySelector("form");
const samplingFields = [...byId("sampling").elements];

export const defaultSettings = () => ({ system: "", sampling: {}, ...structuredClone(preferences.get(DEFAULTS_KEY)) });
export const areChanged = ({ system, sampling }) => Boolean(system) || Object.keys(sampling).length > 0;

function fill({ system, sampling }) {
  form.elements.system.value = system;
  for (const field of samplingFields) field.value = sampling[field.name] ?? "";
}

function read() {
  const valueOf = (field) => (field.type === "number" ? field.valueAsNumber : field.value);
  const sampling = Object.fromEntries(samplingFields.filter(({ value }) => value).map((field) => [field.name, valueOf(field)]));
  return { system: form.elements.system.value.trim(), sampling };
}

// `onSave` is called once the conversation has been changed.
export function editSettings(conversation, onSave) {
  form.reset();
  form.elements.name.value = conversation.title;
  fill(conversation.settings);
  form.onsubmit = ({ submitter }) => {
    if (submitter.value !== "save") return;
    conversation.title = form.elements.name.value.trim() || conversation.title;
    conversation.settings = read();
    if (form.elements.remember.checked && !preferences.set(DEFAULTS_KEY, read())) toast("The browser could not store the settings for new chats.", 8);
    onSave();
  };
  dialog.showModal();
}

byId("settings-clear").onclick = () => fill({ system: "", sampling: {} });
