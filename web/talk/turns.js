// The spoken conversation as text, with a bubble for each of the session's items.
import { byId, element, follow } from "../ui/dom.js";

const log = byId("talk-log");
const bubbles = new Map(); // by item

function changeLog(change) {
  follow(byId("talk-scroller"), () => {
    change();
    byId("talk-empty").hidden = bubbles.size > 0;
  });
}

function bubbleOf(item, role) {
  if (!bubbles.has(item)) {
    bubbles.set(item, element("div", { className: "bubble", dir: "auto" }));
    log.append(element("article", { className: `message ${role}`, ariaBusy: true }, bubbles.get(item)));
  }
  return bubbles.get(item);
}

export const addWords = (item, role, words) => changeLog(() => bubbleOf(item, role).append(words));

export function endTurn(item, note = "") {
  const message = bubbles.get(item)?.parentElement;
  if (!message) return;
  message.ariaBusy = false;
  if (note) changeLog(() => message.append(element("p", { className: "note" }, note)));
}

export function clearTurns() {
  bubbles.clear();
  changeLog(() => log.replaceChildren());
}
