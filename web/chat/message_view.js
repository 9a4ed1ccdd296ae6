import { modelNamed } from "../api/models.js";
import { patch } from "../markdown/patch.js";
import { MarkdownView } from "../markdown/view.js";
import { copy } from "../ui/clipboard.js";
import { element, redraw, setText } from "../ui/dom.js";
import { counted, shortName } from "../ui/format.js";
import { iconButton } from "../ui/icons.js";
import { attachmentChip } from "./attachments.js";
import { versionsOf } from "./conversation.js";
import { forgetDraft, messageEditor } from "./editor.js";
import { replyInProgress } from "./replies.js";

// By a reply's `ending`.
const NOTICES = {
  length: "Cut short: the reply reached its limit of tokens, or filled the context.",
  stopped: "Stopped.",
  null: "This reply is unfinished.",
};

function describeReply({ model, speed }) {
  // The clock starts at the first token, and a very short time says nothing.
  const rate = speed?.seconds > 0.1 && `${((speed.tokens - 1) / speed.seconds).toFixed(1)} tokens/s`;
  return [shortName(model), speed && counted(speed.tokens, "token"), rate].filter(Boolean).join(" · ");
}

// One message with its buttons. `actions` has edit, regenerate, resume and showVersion, which take the message.
export class MessageView {
  #conversation;
  #actions;
  #markdown = new MarkdownView();
  #summary = element("summary");
  #thoughts = element("div", { dir: "auto" });
  #reasoning = element("details", { className: "reasoning", hidden: true }, this.#summary, this.#thoughts);
  #waiting = element("p", { className: "waiting", hidden: true });
  #notice = element("div", { className: "notice" });
  #footer = element("footer");
  #editor = null;

  constructor(conversation, message, actions) {
    this.#conversation = conversation;
    this.#actions = actions;
    this.message = message;
    this.node = element("article", { className: `message ${message.role}`, ariaLabel: message.role === "user" ? "You" : "Reply" });
    if (message.role === "user") {
      const chips = element("ul", { className: "attachments" }, ...message.attachments.map((attachment) => attachmentChip(attachment)));
      this.node.append(chips, element("div", { className: "bubble", dir: "auto" }, message.content), this.#footer);
    } else {
      this.node.append(this.#reasoning, this.#markdown.node, this.#waiting, this.#notice, this.#footer);
    }
  }

  update() {
    if (this.message.role === "assistant") {
      this.updateText();
      redraw(this.#notice, this.#isRunning ? [] : this.#noticeParts());
    }
    redraw(this.#footer, this.#isRunning ? [] : this.#footerParts());
    this.#editor?.querySelector(".primary").toggleAttribute("disabled", this.#isLocked);
  }

  updateText() {
    const { content, reasoning, model } = this.message;
    this.node.ariaBusy = this.#isRunning;
    this.#reasoning.hidden = !reasoning;
    setText(this.#summary, this.#isRunning && !content ? "Reasoning…" : "Reasoning");
    patch(this.#thoughts, [new Text(reasoning)]);
    this.#markdown.show(content);
    this.#waiting.hidden = !this.#isRunning || Boolean(content || reasoning);
    setText(this.#waiting, modelNamed(model)?.loaded === false ? "Loading the model…" : "Reading…");
  }

  get #isRunning() {
    return replyInProgress(this.#conversation) === this.message;
  }

  // The tree must not change under a reply that is being written.
  get #isLocked() {
    return Boolean(replyInProgress(this.#conversation));
  }

  #noticeParts() {
    const { ending, error, content, reasoning } = this.message;
    const text = error || NOTICES[ending] || (content ? "" : "The model gave no answer.");
    if (!text) return [];
    const note = element("p", error ? { className: "error", role: "alert" } : {}, text);
    const { messages, last } = this.#conversation;
    if (messages[last] !== this.message || ending === "stop") return [note];
    const onclick = () => this.#actions.resume(this.message);
    return [note, element("button", { type: "button", onclick }, content || reasoning ? "Continue" : "Try again")];
  }

  #footerParts() {
    const { message } = this;
    const isReply = message.role === "assistant";
    const disabled = this.#isLocked;
    return [
      this.#versionSwitch(),
      message.content && iconButton("copy", "Copy", () => copy(message.content)),
      iconButton("edit", "Edit", () => this.#edit(), { disabled }),
      isReply && iconButton("regenerate", "Regenerate", () => this.#actions.regenerate(message), { disabled }),
      isReply && element("span", { className: "note" }, describeReply(message)),
    ].filter(Boolean);
  }

  #versionSwitch() {
    const versions = versionsOf(this.#conversation, this.message);
    if (versions.length === 1) return null;
    const at = versions.indexOf(this.message);
    const step = (name, label, version) => iconButton(name, label, () => this.#actions.showVersion(version), { disabled: !version || this.#isLocked });
    const [previous, next] = [step("previous", "Previous version", versions[at - 1]), step("next", "Next version", versions[at + 1])];
    return element("span", { className: "versions" }, previous, `${at + 1} of ${versions.length}`, next);
  }

  #edit() {
    const close = () => {
      forgetDraft(this.message);
      this.#editor.remove();
      this.#editor = null;
      this.#footer.querySelector("[title=Edit]").focus();
    };
    const onSave = (content, attachments) => {
      if (this.#isLocked) return;
      close();
      this.#actions.edit(this.message, content, attachments);
    };
    this.#editor = messageEditor(this.message, onSave, close);
    this.node.prepend(this.#editor);
    this.#editor.querySelector("textarea").focus();
  }
}
