import { openRealtime } from "./api.js";
import { startRecording } from "./microphone.js";
import { addMessage, byId, extendMessage } from "./page.js";
import { pcmPieces, Player } from "./sound.js";

const TAP_MS = 350;
const SESSION = { type: "realtime", max_output_tokens: 256, audio: { input: { turn_detection: null } } };

const log = byId("talk-log");
const button = byId("push");
const status = byId("talk-status");
const hint = status.textContent;

let connection = null; // a promise of the open socket
let recording = null; // { since, stop }, where `stop` is a promise of the function that stops it
let player = null;
let reply = null; // { bubble, itemId, open, silenced }

function report(message) {
  byId("talk-error").textContent = message;
  if (!recording) status.textContent = hint;
}

function connect() {
  const opened = new Promise((resolve, reject) => {
    const socket = openRealtime(byId("talk-model").value);
    socket.onopen = () => {
      socket.send(JSON.stringify({ type: "session.update", session: SESSION }));
      resolve(socket);
    };
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (connection === opened) handlers[event.type]?.(event);
    };
    socket.onclose = () => {
      const message = "The connection closed. Your next question starts a new conversation.";
      reject(new Error(message));
      if (connection !== opened) return;
      connection = reply = null;
      report(message);
    };
  });
  return opened;
}

async function send(type, fields = {}) {
  connection ??= connect();
  (await connection).send(JSON.stringify({ type, ...fields }));
}

const handlers = {
  "conversation.item.input_audio_transcription.completed": ({ transcript }) => {
    if (!transcript.trim()) return report("Nothing was heard.");
    addMessage(log, "user", transcript.trim());
    const voice = byId("talk-voice").value || "alloy";
    if (!recording) send("response.create", { response: { audio: { output: { voice } } } });
  },
  "conversation.item.input_audio_transcription.failed": ({ error }) => report(error.message),
  "response.output_item.added": ({ item }) => {
    reply = { bubble: addMessage(log, "assistant"), itemId: item.id, open: true };
    if (recording) silenceReply(0);
    else status.textContent = "Answering…";
  },
  "response.output_audio_transcript.delta": ({ delta }) => extendMessage(reply.bubble, delta),
  "response.output_audio.delta": ({ delta }) => reply.silenced || player.add(delta),
  "response.done": ({ response }) => {
    if (response.status === "failed") report(response.status_details.error.message);
    if (response.status === "incomplete") reply.bubble.dataset.note = "Ended at the token limit";
    if (reply) reply.open = false;
    if (!recording) status.textContent = hint;
  },
  error: ({ error }) => report(error.message),
};

// Truncating also ends a response in progress, and makes the model forget what was never played.
function silenceReply(heardMs) {
  if (!reply || reply.silenced || (heardMs === null && !reply.open)) return;
  reply.silenced = true;
  reply.bubble.dataset.note = "Interrupted";
  if (heardMs === null) send("response.cancel");
  else send("conversation.item.truncate", { item_id: reply.itemId, content_index: 0, audio_end_ms: heardMs });
}

function setRecording(value) {
  recording = value;
  button.classList.toggle("recording", Boolean(recording));
  button.textContent = recording ? "Listening" : "Hold to talk";
}

async function startQuestion() {
  report("");
  silenceReply(player?.stop() ?? null);
  player = new Player();
  setRecording({ since: performance.now(), stop: startRecording() });
  try {
    await recording.stop;
    if (recording) status.textContent = "Listening…";
  } catch (error) {
    setRecording(null);
    report(error.message);
  }
}

async function finishQuestion() {
  const { stop } = recording;
  setRecording(null);
  player.wake();
  status.textContent = "Transcribing…";
  try {
    const pieces = await pcmPieces(await (await stop)());
    await send("input_audio_buffer.clear");
    for (const audio of pieces) await send("input_audio_buffer.append", { audio });
    await send("input_audio_buffer.commit");
  } catch (error) {
    report(error.name === "EncodingError" ? "Nothing was recorded." : error.message);
  }
}

const press = () => (recording ? finishQuestion() : startQuestion());
const release = () => recording && performance.now() - recording.since > TAP_MS && finishQuestion();
const isPushKey = ({ key }) => key === " " || key === "Enter";

button.onpointerdown = (event) => {
  if (event.button !== 0) return;
  button.setPointerCapture(event.pointerId);
  press();
};
button.onpointerup = button.onpointercancel = release;
button.oncontextmenu = (event) => event.preventDefault();
button.onkeydown = button.onkeyup = (event) => {
  if (!isPushKey(event)) return;
  event.preventDefault();
  if (event.type === "keyup") release();
  else if (!event.repeat) press();
};
// A screen reader clicks with neither a pointer nor a key.
button.onclick = ({ detail, pointerType }) => detail === 0 && !pointerType && press();

byId("talk-clear").onclick = byId("talk-model").onchange = () => {
  connection?.then((socket) => socket.close(), () => {});
  connection = reply = null;
  if (!recording) {
    player?.stop();
    player = null;
  }
  log.replaceChildren();
  report("");
};
