import { download } from "../ui/files.js";
import { branchOf, FORMAT, fullText } from "./conversation.js";

// The branch that is shown, for people to read.
export function exportMarkdown(conversation) {
  const { title, settings } = conversation;
  const sections = branchOf(conversation).map((message) => {
    const heading = message.role === "user" ? "You" : message.model || "Reply";
    const reasoning = message.reasoning && message.reasoning.replace(/^/gm, "> ");
    const note = message.role === "assistant" && message.ending !== "stop" && "*This reply is unfinished.*";
    return [`## ${heading}`, reasoning, fullText(message), note];
  });
  const parts = [`# ${title}`, settings.system && `## System prompt\n\n${settings.system}`, ...sections.flat()];
  download(`${title.replace(/[^\p{L}\p{N}]+/gu, " ").trim() || "conversation"}.md`, `${parts.filter(Boolean).join("\n\n")}\n`);
}

// All that is stored, with every version.
export function exportJson(conversations) {
  download("quire-conversations.json", `${JSON.stringify({ format: FORMAT, conversations }, null, 2)}\n`);
}
