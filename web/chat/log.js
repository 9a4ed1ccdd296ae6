// The messages of the conversation that is shown.
import { byId, follow } from "../ui/dom.js";
import { branchOf } from "./conversation.js";
import { MessageView } from "./message_view.js";
import { onReplyGrowth } from "./replies.js";

// A long block costs more to draw each time that it grows, so the pauses grow with it.
const PAUSE_PER_DRAWING_TIME = 8;
const LEAST_PAUSE_MS = 30;

const scroller = byId("chat-scroller");
let views = [];
let nextDrawingAt = 0;
let timer = null;

export function drawLog(conversation, actions) {
  const branch = branchOf(conversation);
  follow(scroller, () => {
    // Two branches agree up to a point, and never after it.
    const kept = views.filter((view, at) => view.message === branch[at]);
    const added = branch.slice(kept.length).map((message) => new MessageView(conversation, message, actions));
    for (const view of views.slice(kept.length)) view.node.remove();
    byId("chat-log").append(...added.map((view) => view.node));
    byId("chat-empty").hidden = branch.length > 0;
    views = [...kept, ...added];
    for (const view of views) view.update();
  });
}

export const scrollToEnd = () => (scroller.scrollTop = scroller.scrollHeight);

export function focusVersionSwitch(message) {
  views.find((view) => view.message === message).node.querySelector(".versions button:enabled").focus();
}

function drawGrowth() {
  const started = performance.now();
  follow(scroller, () => views.at(-1)?.updateText());
  const now = performance.now();
  nextDrawingAt = now + Math.max(LEAST_PAUSE_MS, PAUSE_PER_DRAWING_TIME * (now - started));
  timer = null;
}

onReplyGrowth((message) => {
  if (views.at(-1)?.message === message) timer ??= setTimeout(drawGrowth, nextDrawingAt - performance.now());
});
