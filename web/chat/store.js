// Conversations in localStorage, one to a key, so that tabs that work on different ones never meet. Each save gives a
// new `revision`, by which a tab sees that another has changed the same one.
import { toast } from "../ui/notices.js";
import { FORMAT, newId } from "./conversation.js";

const PREFIX = "quire.conversation.";
const SAVE_DELAY_MS = 1000;

const conversations = new Map(); // by id
const unsaved = new Set();
export const beingAnswered = new Set(); // in this tab, so another tab's save must not replace them
const unreadable = new Set(); // the keys of damaged entries and of other formats, which are left alone
const listeners = [];
let failure = null; // of the last save
let timer = null;

export const onStoreChange = (listener) => listeners.push(listener);
export const conversationWithId = (id) => conversations.get(id);
export const allConversations = () => [...conversations.values()].sort((one, other) => other.updated - one.updated);
export const storeState = () => ({ failure, unreadable: unreadable.size });

function notify() {
  for (const listener of listeners) listener();
}

// A parent comes before its child, so a branch has an end.
function isWhole({ format, id, title, settings, messages, last }, key) {
  const fits = ({ parent, content }, at) => typeof content === "string" && (parent === null || (parent in messages && parent < at));
  return format === FORMAT && key === PREFIX + id && typeof title === "string" && settings && messages.every(fits) && last in messages;
}

function parse(key, text) {
  unreadable.delete(key);
  if (text === null) return null;
  try {
    const stored = JSON.parse(text);
    if (isWhole(stored, key)) return stored;
  } catch {
    // It is counted below.
  }
  unreadable.add(key);
  return null;
}

// Takes in what the key now holds. Objects stay the same, since the page and running replies refer to them.
function adopt(key) {
  const id = key.slice(PREFIX.length);
  const stored = parse(key, localStorage.getItem(key));
  const known = conversations.get(id);
  if (unsaved.has(known) || beingAnswered.has(known)) return;
  if (!stored) return void conversations.delete(id);
  const messages = stored.messages.map((message, at) => Object.assign(known?.messages[at] ?? {}, message));
  conversations.set(id, Object.assign(known ?? {}, stored, { messages }));
}

function adoptAll() {
  try {
    const keys = new Set([...Object.keys(localStorage), ...[...conversations.keys()].map((id) => PREFIX + id)]);
    for (const key of keys) if (key.startsWith(PREFIX)) adopt(key);
  } catch (error) {
    failure = error;
  }
}

// The other tab's version keeps the id, and this tab's goes on under a new one.
function fork(conversation) {
  const key = PREFIX + conversation.id;
  conversations.delete(conversation.id);
  Object.assign(conversation, { id: newId(), title: `${conversation.title} (copy)` });
  conversations.set(conversation.id, conversation);
  adopt(key);
  toast("Another tab changed this conversation, so this one is kept as a copy.", 8);
}

function write(conversation) {
  const key = PREFIX + conversation.id;
  const stored = localStorage.getItem(key);
  if (stored !== null && parse(key, stored)?.revision !== conversation.revision) fork(conversation);
  const revision = newId();
  localStorage.setItem(PREFIX + conversation.id, JSON.stringify({ ...conversation, revision }));
  conversation.revision = revision;
}

// What cannot be written stays in memory, and is tried again at each later save.
function flush() {
  clearTimeout(timer);
  timer = failure = null;
  for (const conversation of unsaved) {
    try {
      write(conversation);
      unsaved.delete(conversation);
    } catch (error) {
      failure = error;
    }
  }
  notify();
}

// For changes that come many times a second.
export function saveSoon(conversation) {
  conversations.set(conversation.id, conversation);
  unsaved.add(conversation);
  timer ??= setTimeout(flush, SAVE_DELAY_MS);
}

export function save(conversation) {
  saveSoon(conversation);
  flush();
}

export function remove(conversation) {
  conversations.delete(conversation.id);
  unsaved.delete(conversation);
  if (conversation.revision !== null) localStorage.removeItem(PREFIX + conversation.id);
  flush();
}

addEventListener("storage", ({ key }) => {
  if (key === null) adoptAll();
  else if (key.startsWith(PREFIX)) adopt(key);
  notify();
});

// A phone may end a hidden page without any further event.
document.addEventListener("visibilitychange", () => unsaved.size && flush());
addEventListener("pagehide", flush);
addEventListener("beforeunload", (event) => {
  flush();
  if (unsaved.size) event.preventDefault();
});

adoptAll();
