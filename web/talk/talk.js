// The Talk tab: a Realtime session whose turns the button starts and ends.
import { offerModel } from "../api/models.js";
import { RealtimeSession } from "../api/realtime.js";
import { startCapture } from "../audio/capture.js";
import { decodeSamples, encodeSamples, RATE } from "../audio/pcm.js";
import { Player } from "../audio/player.js";
import { byId } from "../ui/dom.js";
import { ModelPicker } from "../ui/model_picker.js";
import { onTabChange, openTab } from "../ui/tabs.js";
import { pushToTalk } from "./push_button.js";
import { addWords, clearTurns, endTurn } from "./turns.js";

const MAX_REPLY_TOKENS = 256;
const LEAST_SAMPLES = RATE / 10; // that the server takes as a turn

const button = byId("push");
const status = byId("talk-status");
const errors = byId("talk-error");
const hint = status.textContent;
const pickers = {
  text: new ModelPicker("talk-model", "text", errors),
  speech: new ModelPicker("talk-hearing", "speech", errors),
  voice: new ModelPicker("talk-voice", "voice", errors, "By language"),
};

let session = null;
let question = null; // while the button is on: { samples, stop }, where `stop` is a promise of the function that stops it
let player = null;
let reply = null; // { item, open, silenced }

function report(message) {
  errors.textContent = message;
  if (!question) status.textContent = hint;
}

const handlers = {
  "conversation.item.input_audio_transcription.delta": ({ item_id, delta }) => delta && addWords(item_id, "user", delta),
  "conversation.item.input_audio_transcription.completed": ({ item_id, transcript }) => {
    endTurn(item_id);
    if (!transcript.trim()) return report("Nothing was heard.");
    if (!question) session.send("response.create", { response: { audio: { output: { voice: pickers.voice.value || "alloy" } } } });
  },
  "conversation.item.input_audio_transcription.failed": ({ item_id, error }) => {
    endTurn(item_id, "Not heard to its end");
    report(error.message);
  },
  "response.output_item.added": ({ item }) => {
    reply = { item: item.id, open: true };
    addWords(item.id, "assistant", "");
    if (question) silenceReply(0);
    else status.textContent = "Answering…";
  },
  "response.output_audio_transcript.delta": ({ item_id, delta }) => addWords(item_id, "assistant", delta),
  "response.output_audio.delta": ({ delta }) => reply.silenced || player.add(decodeSamples(delta)),
  "response.done": ({ response }) => {
    if (response.status === "failed") report(response.status_details.error.message);
    if (reply?.open) endTurn(reply.item, response.status === "incomplete" ? `Cut short: a spoken reply has at most ${MAX_REPLY_TOKENS} tokens` : "");
    if (reply) reply.open = false;
    if (!question) status.textContent = hint;
  },
  // Two quick turns each ask for a response, and the first answers both.
  error: ({ error }) => error.code === "conversation_already_has_active_response" || report(error.message),
};

// Truncating also ends a response in progress, and makes the model forget what was never played.
function silenceReply(heardMs) {
  if (!reply || reply.silenced || (heardMs === null && !reply.open)) return;
  reply.silenced = true;
  endTurn(reply.item, "Interrupted");
  if (heardMs === null) session.send("response.cancel");
  else session.send("conversation.item.truncate", { item_id: reply.item, content_index: 0, audio_end_ms: heardMs });
}

function setQuestion(value) {
  question = value;
  button.ariaPressed = Boolean(question);
  button.style.setProperty("--level", 0);
}

function endSession(message) {
  session?.close();
  question?.stop.then((stop) => stop()).catch(() => {});
  player?.stop();
  session = player = reply = null;
  setQuestion(null);
  report(message);
}

async function listen(asked) {
  for (const picker of Object.values(pickers)) await offerModel(picker.value);
  const onLost = () => endSession("The connection closed. Your next question starts a new conversation.");
  const listener = (session ??= new RealtimeSession(pickers.text.value, handlers, onLost));
  const input = { turn_detection: null, transcription: { model: pickers.speech.value } };
  const reply = { model: pickers.text.value, instructions: byId("talk-instructions").value, max_output_tokens: MAX_REPLY_TOKENS };
  listener.send("session.update", { session: { type: "realtime", ...reply, audio: { input } } });
  return startCapture((samples) => {
    asked.samples += samples.length;
    if (listener === session) session.send("input_audio_buffer.append", { audio: encodeSamples(samples) });
    if (asked === question) button.style.setProperty("--level", Math.min(1, 2 * Math.max(...samples)));
  });
}

async function startQuestion() {
  report("");
  silenceReply(player?.stop() ?? null);
  player = new Player();
  const asked = { samples: 0 };
  asked.stop = listen(asked);
  setQuestion(asked);
  status.textContent = "Getting ready…";
  try {
    await asked.stop;
    if (asked === question) status.textContent = "Listening…";
  } catch (error) {
    if (asked === question) setQuestion(null);
    report(error.message);
  }
}

async function finishQuestion() {
  const asked = question;
  setQuestion(null);
  player.wake();
  status.textContent = "Transcribing…";
  // startQuestion() reports a failure to start.
  const stop = await asked.stop.catch(() => null);
  await stop?.();
  if (!stop || !session) return;
  if (asked.samples >= LEAST_SAMPLES) return session.send("input_audio_buffer.commit");
  session.send("input_audio_buffer.clear");
  report("Nothing was recorded. Hold the button while you speak.");
}

pushToTalk(button, startQuestion, finishQuestion);

// The microphone must not stay on out of sight.
onTabChange(() => question && openTab() !== "talk" && finishQuestion());

byId("talk-clear").onclick = () => {
  endSession("");
  clearTurns();
};
