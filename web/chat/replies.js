// Asks the server for replies. Each conversation has at most one on its way, which goes on while another is shown.
import { eventsOf } from "../api/events.js";
import { modelNamed, offerModel, refreshCatalogQuietly } from "../api/models.js";
import { request } from "../api/request.js";
import { announce } from "../ui/notices.js";
import { branchOf, fullText } from "./conversation.js";
import { beingAnswered, save, saveSoon } from "./store.js";

// For a model with no default of its own. At the API's 1, a small model often answers with nonsense.
const FALLBACK = { fallback_temperature: 0.2 };

const running = new Map(); // by conversation: { message, controller, ended }
const listeners = [];

// The listener is given the message.
export const onReplyGrowth = (listener) => listeners.push(listener);
export const replyInProgress = (conversation) => running.get(conversation)?.message;

export function stopReply(conversation) {
  running.get(conversation)?.controller.abort();
  return running.get(conversation)?.ended;
}

function historyFor(conversation, message) {
  const { system } = conversation.settings;
  const history = branchOf(conversation, message.parent).map((earlier) => ({ role: earlier.role, content: fullText(earlier) }));
  if (system) history.unshift({ role: "system", content: system });
  // The server continues a last turn of the assistant's. Reasoning is sent back only if that is all there is.
  if (message.content) history.push({ role: "assistant", content: message.content });
  else if (message.reasoning) history.push({ role: "assistant", content: "", reasoning_content: message.reasoning });
  return history.filter((turn) => turn.content || turn.reasoning_content);
}

async function stream(conversation, message, signal) {
  const { model } = message;
  const messages = historyFor(conversation, message);
  const json = { ...FALLBACK, ...conversation.settings.sampling, model, messages, stream: true, stream_options: { include_usage: true } };
  await offerModel(model, signal);
  // With this, a proxy keeps the conversation on the replica that has it cached.
  const headers = { "x-conversation-id": conversation.id };
  const response = await request("v1/chat/completions", { json, headers, signal });
  if (!modelNamed(model)?.loaded) refreshCatalogQuietly();
  const written = { content: message.content, reasoning: message.reasoning };
  let firstTokenAt = null;
  for await (const { choices, usage } of eventsOf(response)) {
    const { delta = {}, finish_reason: ending } = choices[0] ?? {};
    if (delta.content || delta.reasoning_content) firstTokenAt ??= performance.now();
    written.content += delta.content ?? "";
    written.reasoning += delta.reasoning_content ?? "";
    Object.assign(message, written, ending && { ending });
    if (usage) message.speed = { tokens: usage.completion_tokens, seconds: (performance.now() - (firstTokenAt ?? performance.now())) / 1000 };
    saveSoon(conversation);
    for (const listener of listeners) listener(message);
  }
}

async function streamToEnd(conversation, message, signal) {
  try {
    await stream(conversation, message, signal);
    announce(message.content);
  } catch (error) {
    Object.assign(message, signal.aborted ? { ending: "stopped" } : { ending: "failed", error: error.message });
  }
  running.delete(conversation);
  beingAnswered.delete(conversation);
  save(conversation);
}

// Writes on from whatever the message has so far.
export function writeReply(conversation, message, model) {
  conversation.model = model;
  Object.assign(message, { model, ending: null, error: "", speed: null });
  const controller = new AbortController();
  beingAnswered.add(conversation);
  running.set(conversation, { message, controller, ended: streamToEnd(conversation, message, controller.signal) });
  save(conversation);
}
