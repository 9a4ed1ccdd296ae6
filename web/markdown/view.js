import { copy } from "../ui/clipboard.js";
import { element } from "../ui/dom.js";
import { patch } from "./patch.js";
import { parseBlocks, renderBlocks, sourceOf, withLastLineEnded } from "./render.js";

// Shows Markdown that grows. Blocks that can no longer change are settled, and only what follows them is parsed again.
export class MarkdownView {
  node = element("div", { className: "markdown", dir: "auto", onclick: copyCode });
  #text = "";
  #unsettled = ""; // the end of the text, with plain line breaks
  #settledNodes = 0;

  show(text) {
    if (text === this.#text) return;
    if (!text.startsWith(this.#text)) {
      this.#text = this.#unsettled = "";
      this.#settledNodes = 0;
    }
    this.#unsettled += text.slice(this.#text.length).replaceAll("\r", "");
    this.#text = text;
    try {
      this.#draw();
    } catch {
      // marked runs out of stack on thousands of nested blocks.
      patch(this.node, [element("p", { className: "plain" }, this.#unsettled)], this.#settledNodes);
    }
  }

  #draw() {
    const lines = withLastLineEnded(this.#unsettled);
    const blocks = parseBlocks(lines);
    const last = Math.max(0, blocks.findLastIndex(({ type }) => type !== "space"));
    const [earlier, latest] = [renderBlocks(blocks.slice(0, last)), renderBlocks(blocks.slice(last))];
    patch(this.node, [...earlier, ...latest], this.#settledNodes);
    // Until its first line is whole, a block may yet join the one before it, as "2" does on becoming "2. Two".
    const source = sourceOf(blocks.slice(last));
    const rest = this.#unsettled.slice(lines.length - source.length);
    if (!rest.includes("\n") || !lines.endsWith(source)) return;
    this.#unsettled = rest;
    this.#settledNodes += earlier.length;
  }
}

function copyCode({ target }) {
  const frame = target.closest(".code-bar button")?.closest(".code");
  if (frame) copy(frame.querySelector("code").textContent);
}
