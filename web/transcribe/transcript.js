// The timed lines of a transcript, and the player that they steer.
import { byId, element } from "../ui/dom.js";
import { formatClock } from "../ui/format.js";
import { toast } from "../ui/notices.js";

const SPEAKER_COLOURS = 4;
const list = byId("segments");
const player = byId("player");
let lines = []; // of { segment, row }

function playFrom(seconds) {
  player.currentTime = seconds;
  player.play().catch((error) => error.name === "NotSupportedError" && toast("This browser cannot play the file.", 5));
}

function rowOf({ start, text, speaker }) {
  const time = element("button", { type: "button", className: "quiet", ariaLabel: `Play from ${formatClock(start)}`, onclick: () => playFrom(start) }, formatClock(start));
  const label = speaker && element("span", { className: `speaker speaker-${speaker.charCodeAt(0) % SPEAKER_COLOURS}` }, `Speaker ${speaker}`);
  return element("li", {}, time, element("p", { dir: "auto" }, label, text.trim()));
}

export function startTranscript(file) {
  lines = [];
  list.replaceChildren();
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(file);
}

export function addSegments(segments) {
  for (const segment of segments.filter(({ text }) => text.trim())) {
    const row = rowOf(segment);
    lines.push({ segment, row });
    list.append(row);
  }
}

export const spokenLanguages = () => [...new Set(lines.map(({ segment }) => segment.language))].filter((name) => name !== "unknown");

// With speakers, each line says whose it is.
export function transcriptText() {
  const textOf = ({ segment: { speaker, text } }) => (speaker ? `Speaker ${speaker}: ${text.trim()}\n` : text);
  return lines.map(textOf).join("").trim();
}

player.ontimeupdate = () => {
  const now = player.currentTime;
  for (const { segment, row } of lines) row.classList.toggle("playing", segment.start <= now && now < segment.end);
};
