// The Transcribe tab.
import { transcribe, uploadRecording } from "../api/transcription.js";
import { recordWith } from "../audio/recorder.js";
import { copy } from "../ui/clipboard.js";
import { byId } from "../ui/dom.js";
import { download, onFilesChosen } from "../ui/files.js";
import { describeProgress, formatClock } from "../ui/format.js";
import { ModelPicker } from "../ui/model_picker.js";
import { announce, warningItems } from "../ui/notices.js";
import { showProgress, withProgress } from "./progress.js";
import { addSegments, spokenLanguages, startTranscript, transcriptText } from "./transcript.js";

const NO_SPEAKERS = "Speakers are told apart by channel, as on a recorded call, and this recording lacks a voice of its own on each. Turn Speakers off, and transcribe it again.";

const errors = byId("transcribe-error");
const picker = new ModelPicker("transcribe-model", "speech", errors);
// Each is { file, fields, running, finished }.
let latest = null;
let shown = null; // the one whose transcript is on the page

// Recordings that are attached to a chat use these too.
export const recognitionFields = () => ({ model: picker.value, language: byId("transcribe-language").value.trim() });

function showSummary(summary, warnings = []) {
  byId("transcript-summary").textContent = summary;
  byId("transcript-warnings").replaceChildren(...warningItems(warnings));
}

// Their upload would cancel a transcription that is running.
function allowSubtitles() {
  byId("save-srt").disabled = byId("save-vtt").disabled = latest.running || !shown?.finished;
}

function show(job) {
  shown = job;
  startTranscript(job.file);
  byId("transcript-name").textContent = job.file.name;
  showSummary("");
  byId("transcript").hidden = byId("transcript-tools").hidden = false;
}

function report(file, error) {
  if (error.name === "AbortError") return;
  errors.textContent = `${file.name}: ${error.param === "response_format" ? NO_SPEAKERS : error.message}`;
}

// The transcript before it stays until this one has begun, so a file that is refused costs nothing.
async function transcribeFile(file) {
  const job = { file, fields: recognitionFields(), running: true, finished: false };
  const fields = { ...job.fields, response_format: byId("transcribe-speakers").checked ? "diarized_json" : "json" };
  let reached = 0;
  const onProgress = (progress) => {
    if (shown !== job) show(job);
    reached = progress.seconds;
    const { text, share } = describeProgress(progress);
    showProgress(`Transcribing ${file.name}: ${text}`, share);
    addSegments(progress.segments);
  };
  latest = job;
  allowSubtitles();
  errors.textContent = "";
  byId("transcribe-again").hidden = false;
  try {
    const { text, warnings } = await withProgress(file, "Transcribing", (options) => transcribe(file, fields, { ...options, onProgress }));
    const languages = spokenLanguages().map((name) => name[0].toUpperCase() + name.slice(1));
    showSummary([formatClock(reached), text.trim() ? languages.join(", ") : "No speech was found"].filter(Boolean).join(" · "), warnings);
    job.finished = true;
    announce(`${file.name} is transcribed.`);
  } catch (error) {
    if (shown === job) showSummary("Unfinished", ["The transcription stopped early, so this is only its beginning."]);
    report(file, error);
  }
  job.running = false;
  allowSubtitles();
}

export function transcribeFiles(files) {
  if (files.length === 1) transcribeFile(files[0]);
  else errors.textContent = "Give one file at a time.";
}

const savedName = (file, format) => `${file.name.replace(/\.[^.]*$/, "")}.${format}`;

// Subtitles are timed by their words, which takes the server another pass.
async function saveSubtitles(format) {
  const { file, fields } = shown;
  errors.textContent = "";
  try {
    const upload = (options) => uploadRecording(file, { ...fields, response_format: format }, options);
    download(savedName(file, format), await withProgress(file, "Timing the subtitles of", upload));
  } catch (error) {
    report(file, error);
  }
}

for (const format of ["srt", "vtt"]) byId(`save-${format}`).onclick = () => saveSubtitles(format);
byId("save-txt").onclick = () => download(savedName(shown.file, "txt"), `${transcriptText()}\n`);
byId("copy-transcript").onclick = () => copy(transcriptText());
byId("transcribe-again").onclick = () => transcribeFile(latest.file);
onFilesChosen(byId("choose-file"), byId("transcribe-file"), transcribeFiles);
recordWith(byId("record"), errors, transcribeFile);
