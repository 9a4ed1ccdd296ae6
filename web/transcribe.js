import { request } from "./api.js";
import { startRecording } from "./microphone.js";
import { byId, element } from "./page.js";

const player = byId("player");
let running = null; // the AbortController of the upload
let stopRecording = null;

// HH:MM:SS.mmm, rounded down as in the server's subtitles
const clock = (seconds) => new Date(Math.floor(seconds * 1000 + 1e-6)).toISOString().slice(11, 23);
const oneLine = (text) => text.trim().replace(/\s+/g, " ");

function subtitles(segments, format) {
  const isVtt = format === "vtt";
  const cues = segments.map(({ start, end, text }, index) => {
    const times = `${clock(start)} --> ${clock(end)}`;
    // SubRip has no escapes, so a word joiner, which is invisible, breaks an arrow or a tag.
    if (!isVtt) return `${index + 1}\n${times.replaceAll(".", ",")}\n${oneLine(text).replace(/--(?=>)|</g, "$&\u2060")}\n\n`;
    return `${times}\n${oneLine(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;")}\n\n`;
  });
  return (isVtt ? "WEBVTT\n\n" : "") + cues.join("");
}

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

function show(file, { text, language, duration, segments }) {
  const spoken = segments.filter((segment) => segment.text.trim());
  byId("segments").replaceChildren(...spoken.map(segmentRow));
  byId("transcribe-status").textContent = `${file.name} · ${duration.toFixed(1)} s · ${spoken.length ? language : "no speech was found"}`;
  pointAt(player, "src", file);
  for (const format of ["txt", "srt", "vtt"]) {
    const link = byId(`save-${format}`);
    pointAt(link, "href", new Blob([format === "txt" ? `${text.trim()}\n` : subtitles(spoken, format)]));
    link.download = `${file.name.replace(/\.[^.]*$/, "")}.${format}`;
  }
  byId("transcribe-result").hidden = false;
}

async function transcribe(file) {
  running?.abort();
  running = new AbortController();
  const body = new FormData();
  body.set("model", byId("transcribe-model").value);
  body.set("response_format", "verbose_json");
  const language = byId("transcribe-language").value.trim();
  if (language) body.set("language", language);
  body.set("file", file);
  byId("transcribe-error").textContent = "";
  byId("transcribe-status").textContent = `Transcribing ${file.name}…`;
  try {
    show(file, await (await request("v1/audio/transcriptions", { method: "POST", body, signal: running.signal })).json());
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
