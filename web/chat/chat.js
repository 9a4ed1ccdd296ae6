// The Chat tab: which conversation is shown, and what its buttons do.
import { catalog, onCatalogChange } from "../api/models.js";
import { byId } from "../ui/dom.js";
import { ModelPicker } from "../ui/model_picker.js";
import { detailOf, onTabChange, openTab, setDetail } from "../ui/tabs.js";
import { onSend, showBusy } from "./composer.js";
import { addMessage, newConversation, question, reply, showVersion } from "./conversation.js";
import { drawLog, focusVersionSwitch, scrollToEnd } from "./log.js";
import { replyInProgress, stopReply, writeReply } from "./replies.js";
import { areChanged, defaultSettings, editSettings } from "./settings.js";
import { drawSidebar, setDrawer } from "./sidebar.js";
import { conversationWithId, onStoreChange, save } from "./store.js";

const picker = new ModelPicker("chat-model", "text", byId("chat-error"));
let shown = newConversation(defaultSettings()); // it is stored from its first message on

const isStarted = () => shown.messages.length > 0;

// On a phone, the focus would bring up the keyboard over the reply.
function focusInput() {
  if (matchMedia("(pointer: fine)").matches) byId("chat-input").focus();
}

function answer(message) {
  // Until a model is chosen, the picker follows whichever is loaded.
  if (picker.value) picker.choose(picker.value);
  writeReply(shown, message, picker.value);
  scrollToEnd();
  focusInput();
}

function ask(content, attachments, parent) {
  addMessage(shown, question(content, attachments), parent);
  answer(addMessage(shown, reply()));
}

const actions = {
  resume: answer,
  regenerate(message) {
    const isWorthKeeping = message.content || message.reasoning || message !== shown.messages[shown.last];
    answer(isWorthKeeping ? addMessage(shown, reply(), message.parent) : message);
  },
  edit(message, content, attachments) {
    if (message.role === "user") return ask(content, attachments, message.parent);
    addMessage(shown, reply({ content, ending: "stop" }), message.parent);
    save(shown);
    focusInput();
  },
  showVersion(message) {
    showVersion(shown, message);
    save(shown);
    focusVersionSwitch(message);
  },
};

function draw() {
  const wasDeleted = isStarted() && conversationWithId(shown.id) !== shown;
  if (wasDeleted) shown = newConversation(defaultSettings());
  setDetail("chat", isStarted() ? shown.id : "");
  drawSidebar(shown, show);
  drawLog(shown, actions);
  showBusy(Boolean(replyInProgress(shown)));
  byId("open-settings").classList.toggle("changed", areChanged(shown.settings));
}

function show(conversation) {
  shown = conversation;
  if (conversation.model) picker.choose(conversation.model);
  byId("chat-error").textContent = "";
  setDrawer(false);
  draw();
  scrollToEnd();
  focusInput();
}

onSend(ask);
onStoreChange(draw);
onCatalogChange(() => {
  byId("chat-no-model").hidden = catalog.models.some(({ kind }) => kind === "text");
});
onTabChange(() => {
  const named = conversationWithId(detailOf("chat"));
  if (openTab() === "chat" && named && named !== shown) show(named);
  else draw();
});

byId("chat-new").onclick = () => show(newConversation(defaultSettings()));
byId("chat-stop").onclick = () => stopReply(shown);
byId("open-settings").onclick = () => editSettings(shown, () => (isStarted() ? save(shown) : draw()));
byId("chat-input").addEventListener("keydown", ({ key, isComposing }) => key === "Escape" && !isComposing && stopReply(shown));
focusInput();
