// A conversation is plain data: { format, id, revision, title, updated, model, settings, messages, last }.
//
// `messages` only grows, and is a tree: each has the index of its `parent`, or null. Editing or regenerating adds a
// version beside the old one. What is shown is the branch that ends at the index `last`.
//
// A user's message has `content` and `attachments`. A reply has `content`, `reasoning`, `model`, `speed`, `error` and
// `ending`: "stop", "length", "stopped", "failed", or null while it is unfinished.

export const FORMAT = 1;
const TITLE_LENGTH = 60;

// crypto.randomUUID() is missing on plain http.
export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export function newConversation(settings) {
  return { format: FORMAT, id: newId(), revision: null, title: "", updated: Date.now(), model: "", settings, messages: [], last: null };
}

export const question = (content, attachments) => ({ role: "user", content, attachments });
export const reply = (fields = {}) => ({ role: "assistant", content: "", reasoning: "", model: "", speed: null, error: "", ending: null, ...fields });

function titleFrom({ content, attachments }) {
  const letters = [...(content || attachments[0].name).slice(0, 4 * TITLE_LENGTH).replace(/\s+/g, " ")];
  return letters.slice(0, TITLE_LENGTH).join("") + (letters.length > TITLE_LENGTH ? "…" : "");
}

// Adds the message under `parent`, and shows its branch.
export function addMessage(conversation, fields, parent = conversation.last) {
  const message = { ...fields, parent };
  conversation.last = conversation.messages.push(message) - 1;
  conversation.title ||= titleFrom(conversation.messages[0]);
  conversation.updated = Date.now();
  return message;
}

export function branchOf({ messages, last }, end = last) {
  const branch = [];
  for (let at = end; at !== null; at = messages[at].parent) branch.push(messages[at]);
  return branch.reverse();
}

export const versionsOf = ({ messages }, message) => messages.filter(({ parent }) => parent === message.parent);

// Shows the newest branch that goes through the message.
export function showVersion(conversation, message) {
  const family = new Set([conversation.messages.indexOf(message)]);
  conversation.messages.forEach(({ parent }, at) => family.has(parent) && family.add(at));
  conversation.last = [...family].at(-1);
}

// A message's text with its attachments, as the model reads it.
export function fullText({ content, attachments = [] }) {
  const quoted = attachments.map(({ name, kind, text }) => {
    const longestRun = (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
    const fence = "`".repeat(longestRun + 1);
    return `${kind === "recording" ? "Transcript of the recording" : "File"} ${name}:\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
  });
  return [...quoted, content].filter(Boolean).join("\n\n");
}
