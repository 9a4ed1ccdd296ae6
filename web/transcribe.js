import { request } from "./api.js";
import { startRecording } from "./microphone.js";
import { byId, element } from "./page.js";

const player = byId("player");
let running = null; // the AbortController of the upload
let shown = null; // the form of the transcript on the page
let stopRecording = null;

// HH:MM:SS.mmm
const clock = (seconds) => new Date(Math.floor(seconds * 1000 + 1e-6)).toISOString().slice(11, 23);

function pointAt(node, property, blob) {
  URL.revokeObjectURL(node[property]);
  node[property] = URL.createObjectURL(blob);
}

function segmentRow({ start, end, text }) {
  const time = element("time", { textContent: clock(start).slice(start < 3600 ? 3 : 0, 10) });
  const button = element("button", { type: "button" }, time, element("span", { textContent: text.trim(), dir: "auto" }));
  Object.assign(button.dataset, { start, end });
  button.onclick = () => {
    player.currentTime = start;
    player.play().catch(() => (byId("transcribe-error").textContent = "This browser cannot play the file."));
  };
  return element("li", {}, button);
}

function post(form, format, signal) {
  form.set("response_format", format);
  return request("v1/audio/transcriptions", { method: "POST", body: form, signal });
}

const savedName = (file, format) => `${file.name.replace(/\.[^.]*$/, "")}.${format}`;

// Subtitles are timed by their words, which takes the server another pass.
async function saveSubtitles(button, format) {
  const form = shown;
  button.disabled = true;
  try {
    const link = element("a", { download: savedName(form.get("file"), format) });
    link.href = URL.createObjectURL(await (await post(form, format)).blob());
    link.click();
    URL.revokeObjectURL(link.href);
  } catch (error) {
    byId("transcribe-error").textContent = error.message;
  }
  button.disabled = false;
}

function show(form, { text, language, duration, segments, warnings = [] }) {
  const file = form.get("file");
  shown = form;
  byId("transcribe-error").textContent = warnings.join("; ");
  const spoken = segments.filter((segment) => segment.text.trim());
  byId("segments").replaceChildren(...spoken.map(segmentRow));
  byId("transcribe-status").textContent = `${file.name} · ${duration.toFixed(1)} s · ${spoken.length ? language : "no speech was found"}`;
  pointAt(player, "src", file);
  pointAt(byId("save-txt"), "href", new Blob([`${text.trim()}\n`]));
  byId("save-txt").download = savedName(file, "txt");
  byId("transcribe-result").hidden = false;
}

async function transcribe(file) {
  running?.abort();
  running = new AbortController();
  const body = new FormData();
  body.set("model", byId("transcribe-model").value);
  const language = byId("transcribe-language").value.trim();
  if (language) body.set("language", language);
  body.set("file", file);
  byId("transcribe-error").textContent = "";
  byId("transcribe-status").textContent = `Transcribing ${file.name}…`;
  try {
    show(body, await (await post(body, "verbose_json", running.signal)).json());
  } catch (error) {
    if (error.name === "AbortError") return;
    byId("transcribe-status").textContent = "";
    byId("transcribe-error").textContent = `${file.name}: ${error.message}`;
  }
}

player.ontimeupdate = () => {
  for (const { dataset, classList } of byId("segments").querySelectorAll("button")) {
    classList.toggle("playing", player.currentTime >= dataset.start && player.currentTime < dataset.end);
  }
};

for (const format of ["srt", "vtt"]) byId(`save-${format}`).onclick = ({ target }) => saveSubtitles(target, format);

byId("choose-file").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) transcribe(target.files[0]);
  target.value = "";
};

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").classList.add("over");
});
addEventListener("dragleave", () => byId("drop").classList.remove("over"));
addEventListener("drop", (event) => {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  byId("drop").classList.remove("over");
  if (files.length === 1) transcribe(files[0]);
  else byId("transcribe-error").textContent = "Drop one file at a time.";
});

let asking = false; // for the microphone
byId("record").onclick = async ({ target }) => {
  if (asking) return;
  asking = true;
  try {
    const stop = stopRecording;
    stopRecording = stop ? null : await startRecording();
    target.textContent = stop ? "Record" : "Stop recording";
    target.classList.toggle("recording", !stop);
    if (stop) transcribe(new File([await stop()], "recording"));
  } catch (error) {
    byId("transcribe-error").textContent = error.message;
  }
  asking = false;
};
