// The box in which a message is written, with its attachments.
import { recordWith } from "../audio/recorder.js";
import { byId, element, isPlainEnter, redraw, setText } from "../ui/dom.js";
import { onFilesChosen } from "../ui/files.js";
import { tabStorage } from "../ui/storage.js";
import { attachmentChip, readAttachment } from "./attachments.js";

const input = byId("chat-input");
const errors = byId("chat-error");
const pending = new Set(); // of { attachment, controller }

function drawAttachments() {
  const chips = [...pending].map((entry) =>
    attachmentChip(entry.attachment, () => {
      entry.controller.abort();
      pending.delete(entry);
      drawAttachments();
      input.focus();
    }),
  );
  redraw(byId("chat-attachments"), chips);
}

async function attachOne(file) {
  const entry = { attachment: { name: file.name, status: "Reading" }, controller: new AbortController() };
  const report = (status) => {
    entry.attachment = { name: file.name, kind: "recording", status };
    drawAttachments();
  };
  pending.add(entry);
  drawAttachments();
  try {
    entry.attachment = await readAttachment(file, entry.controller.signal, report);
  } catch (error) {
    // A recording from the microphone has no other copy.
    const retry = element("button", { type: "button", onclick: () => attach([file]) }, "Try again");
    const failure = `${file.name} was not attached. ${error.message} `;
    if (pending.delete(entry)) errors.append(failure, entry.attachment.kind === "recording" ? retry : "", "\n");
  }
  drawAttachments();
}

export function attach(files) {
  errors.textContent = "";
  files.forEach(attachOne);
}

function setDraft(text) {
  input.value = text;
  tabStorage.set("draft", text);
  fitInput();
}

function fitInput() {
  input.style.height = "";
  if (input.value && input.scrollHeight) input.style.height = `${input.scrollHeight}px`;
}

export function showBusy(busy) {
  const focused = [byId("chat-send"), byId("chat-stop")].includes(document.activeElement);
  const changes = byId("chat-send").hidden !== busy;
  byId("chat-send").hidden = busy;
  byId("chat-stop").hidden = !busy;
  if (changes && focused) byId(busy ? "chat-stop" : "chat-send").focus();
}

// `send` is given the text and the attachments.
export function onSend(send) {
  byId("chat-form").onsubmit = (event) => {
    event.preventDefault();
    const attachments = [...pending].map(({ attachment }) => attachment);
    const content = input.value.replace(/^\s*\n|\s+$/g, "");
    if (byId("chat-send").hidden || (!content && !attachments.length)) return;
    if (attachments.some(({ status }) => status)) return setText(errors, "An attachment is still being read. Wait for it, or remove it.");
    errors.textContent = "";
    pending.clear();
    drawAttachments();
    setDraft("");
    send(content, attachments);
  };
}

input.oninput = () => setDraft(input.value);
input.onkeydown = (event) => {
  // A phone's keyboard has no Shift+Enter, so there Enter adds a line.
  if (!isPlainEnter(event) || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  byId("chat-form").requestSubmit();
};
input.onpaste = (event) => {
  // Office programs copy a picture of the text along with it.
  if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/plain")) return;
  event.preventDefault();
  attach([...event.clipboardData.files]);
};

addEventListener("beforeunload", (event) => pending.size && event.preventDefault());

onFilesChosen(byId("chat-attach"), byId("chat-file"), attach);
recordWith(byId("chat-record"), errors, (file) => attach([file]));
setDraft(tabStorage.get("draft") ?? "");
