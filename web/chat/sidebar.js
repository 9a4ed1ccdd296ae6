// The list of conversations, and what the store has to say.
import { byId, element, redraw, setText } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { iconButton } from "../ui/icons.js";
import { askFirst } from "../ui/notices.js";
import { fullText } from "./conversation.js";
import { exportJson, exportMarkdown } from "./export.js";
import { stopReply } from "./replies.js";
import { allConversations, conversationWithId, remove, storeState } from "./store.js";

const search = byId("chat-search");
let shown = null;
let open = null; // the function that shows a conversation

// On a narrow screen the list lies over the chat.
export function setDrawer(isOpen) {
  const hadFocus = byId("sidebar").contains(document.activeElement);
  byId("open-sidebar").ariaExpanded = isOpen;
  byId("chat-panel").classList.toggle("drawer-open", isOpen);
  if (isOpen) byId("chat-new").focus();
  else if (hadFocus) byId("open-sidebar").focus();
}

async function confirmDeletion(conversation) {
  if (!(await askFirst("Delete this conversation?", `“${conversation.title}” cannot be brought back.`, "Delete"))) return;
  await stopReply(conversation);
  remove(conversation);
  byId("chat-new").focus();
}

function row({ id, title }) {
  const withConversation = (action) => () => action(conversationWithId(id));
  const opener = element("button", { type: "button", className: "title", title, ariaLabel: title, dir: "auto", onclick: withConversation(open) }, title);
  if (id === shown.id) opener.ariaCurrent = true;
  const exporter = iconButton("download", `Export ${title}`, withConversation(exportMarkdown), { title: "Export as Markdown" });
  const deleter = iconButton("delete", `Delete ${title}`, withConversation(confirmDeletion), { title: "Delete" });
  return element("li", { id: `conversation-${id}` }, opener, exporter, deleter);
}

function drawList() {
  const wanted = search.value.trim().toLowerCase();
  const has = (text) => text.toLowerCase().includes(wanted);
  const all = allConversations();
  const found = all.filter(({ title, messages }) => has(title) || messages.some((message) => has(fullText(message))));
  redraw(byId("conversations"), found.map(row));
  const { unreadable } = storeState();
  const notes = [
    !all.length && "Conversations are kept in this browser, and are listed here.",
    all.length && !found.length && "No conversation has that text.",
    unreadable && `${counted(unreadable, "stored conversation")} cannot be read by this version of quire, and will be left alone.`,
  ];
  setText(byId("conversations-note"), notes.filter(Boolean).join(" "));
  search.hidden = byId("chat-export").hidden = !all.length;
}

function drawFailure() {
  const { failure } = storeState();
  const full = "This browser's storage is full, so the latest changes are not saved. Export your conversations, and delete some.";
  const refused = "This browser refuses storage, so conversations will be lost when the page closes. Export those that you need.";
  byId("storage-failure").hidden = !failure;
  setText(byId("storage-failure-text"), failure ? (failure.name === "QuotaExceededError" ? full : refused) : "");
}

export function drawSidebar(conversation, show) {
  [shown, open] = [conversation, show];
  drawList();
  drawFailure();
}

search.oninput = drawList;
byId("chat-export").onclick = byId("storage-export").onclick = () => exportJson(allConversations());
byId("open-sidebar").onclick = () => setDrawer(true);
byId("sidebar-shade").onclick = () => setDrawer(false);
byId("sidebar").addEventListener("keydown", ({ key }) => key === "Escape" && setDrawer(false));
