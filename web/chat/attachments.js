// An attachment is { name, kind, text, warnings }, where `kind` is "text" or "recording".
import { transcribe } from "../api/transcription.js";
import { recognitionFields } from "../transcribe/transcribe.js";
import { byId, element } from "../ui/dom.js";
import { counted, describeProgress, formatPercent } from "../ui/format.js";
import { icon, iconButton } from "../ui/icons.js";
import { warningItems } from "../ui/notices.js";
import { readTextFile } from "./text_file.js";

const NEITHER = "It is neither a text file nor a recording.";

async function readRecording(file, signal, report) {
  const saysItHasSound = /^(audio|video)\//.test(file.type);
  // Browsers know no type for some recordings, which the server then tells by their bytes.
  if (!saysItHasSound && !["", "application/octet-stream", "application/ogg"].includes(file.type)) throw new Error(NEITHER);
  const onUpload = (share) => report(share < 1 ? `Uploading, ${formatPercent(share)}` : "Transcribing");
  const onProgress = (progress) => report(`Transcribing, ${describeProgress(progress).text}`);
  onUpload(0);
  const transcript = await transcribe(file, recognitionFields(), { signal, onUpload, onProgress }).catch((error) => {
    throw error.status === 400 && !saysItHasSound ? new Error(`${NEITHER} (${error.message})`) : error;
  });
  if (!transcript.text.trim()) throw new Error("No speech was found in it.");
  return transcript;
}

// `report` is told how far a recording has come, in words.
export async function readAttachment(file, signal, report) {
  const text = await readTextFile(file);
  return { name: file.name, kind: text ? "text" : "recording", ...(text ?? (await readRecording(file, signal, report))) };
}

function preview({ name, text, warnings }) {
  byId("preview-title").textContent = name;
  byId("preview-warnings").replaceChildren(...warningItems(warnings));
  byId("preview-text").textContent = text;
  byId("preview").showModal();
}

// One that is still being read has a `status` in place of its text.
export function attachmentChip(attachment, onRemove = null) {
  const { name, kind, text, status, warnings = [] } = attachment;
  const detail = status ?? `${kind === "recording" ? "Transcript, " : ""}${counted(text.length, "character")}`;
  const label = element("span", {}, element("strong", {}, name), element("small", {}, detail));
  const opener = element("button", { type: "button", disabled: Boolean(status), onclick: () => preview(attachment) }, icon(kind === "recording" ? "sound" : "file"), label);
  const chip = element("div", { className: "chip" }, opener, onRemove && iconButton("close", `Remove ${name}`, onRemove));
  return element("li", {}, chip, element("ul", { className: "warnings" }, ...warningItems(warnings)));
}
