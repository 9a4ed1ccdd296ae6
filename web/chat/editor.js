import { element, isPlainEnter, redraw } from "../ui/dom.js";
import { attachmentChip } from "./attachments.js";

const drafts = new Map(); // by message: an edit that was neither saved nor cancelled, as when another chat was opened

addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

export const forgetDraft = (message) => drafts.delete(message);

// A form that edits a copy of a message. `onSave` is given the text and the attachments that were kept.
export function messageEditor(message, onSave, onCancel) {
  const kept = new Set(message.attachments);
  const input = element("textarea", { value: drafts.get(message) ?? message.content, ariaLabel: "Edited message", dir: "auto" });
  input.oninput = () => drafts.set(message, input.value);
  input.rows = Math.min(14, 2 + message.content.split("\n").length + Math.floor(message.content.length / 80));
  const chips = element("ul", { className: "attachments" });
  const drawChips = () => redraw(chips, [...kept].map((attachment) => attachmentChip(attachment, () => kept.delete(attachment) && drawChips())));
  drawChips();

  const buttons = element(
    "div",
    { className: "buttons" },
    element("p", { className: "note" }, "The earlier version is kept."),
    element("button", { type: "button", onclick: onCancel }, "Cancel"),
    element("button", { className: "primary" }, message.role === "user" ? "Send" : "Save"),
  );
  const form = element("form", { className: "editor" }, chips, input, buttons);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim() || kept.size) onSave(input.value.trimEnd(), [...kept]);
  };
  input.onkeydown = (event) => {
    if (event.key === "Escape" && !event.isComposing) onCancel();
    if (isPlainEnter(event) && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  return form;
}
