// A model's Markdown as elements. Three guards keep it from running script or loading an address: marked is set to
// write only harmless markup, DOMPurify removes all other, and the server's Content-Security-Policy forbids the rest.
// index.html loads both libraries, which are not modules.
import { element } from "../ui/dom.js";
import { iconButton } from "../ui/icons.js";

const HARMLESS = {
  ALLOWED_TAGS: "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["align", "class", "href", "start"],
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

// marked turns leading tabs into spaces, which would break a Makefile. So in fenced code this noncharacter stands in for them.
const TAB = "\uFDD0";
const FENCED_CODE = /^[ >]*(`{3,}|~{3,})[^`\n]*\n[^]*?(?:^[ >]*\1|$(?![^]))/gm;

const noToken = () => undefined;
const anchor = (href, html) => `<a href="${href.replaceAll('"', "%22")}">${html}</a>`;

// marked takes an unfinished block of code for one only if its last line has an end, which it trims from a list's item.
export const withLastLineEnded = (text) => (text.endsWith("\n") ? text : `${text}\n`);

function fences(source) {
  return marked.Tokenizer.prototype.fences.call(this, withLastLineEnded(source));
}

marked.use({
  breaks: true,
  headerIds: false,
  mangle: false,
  // With no tokens for them, HTML and a line such as "[1]: source" stay text, and no block depends on a later one.
  // marked 4's underlined headings would also swallow a block of code that has a line of dashes.
  tokenizer: { html: noToken, tag: noToken, def: noToken, lheading: noToken, fences },
  renderer: {
    link: (href, title, html) => anchor(href, html),
    image: (href, title, description) => anchor(href, `Image${description && ": "}${description}`),
    checkbox: (checked) => (checked ? "☑ " : "☐ "),
  },
});

// Null unless it is a whole http or https address. A user's name in it would disguise the host.
function webAddress(href) {
  try {
    const url = new URL(href);
    return ["http:", "https:"].includes(url.protocol) && !url.username && !url.password ? url : null;
  } catch {
    return null;
  }
}

// A link always shows where it leads, and any other address becomes text.
function disclose(link) {
  const href = link.getAttribute("href") ?? "";
  const url = webAddress(href);
  const address = url?.href ?? href;
  const isItsOwnAddress = ["", "http://", "mailto:"].some((scheme) => [address, address.replace(/\/$/, "")].includes(scheme + link.textContent));
  if (address && !isItsOwnAddress) link.after(" ", element("span", { className: "address", dir: "ltr" }, `(${address})`));
  if (url) Object.assign(link, { href: address, target: "_blank", rel: "noopener noreferrer" });
  else link.replaceWith(...link.childNodes);
}

function frameCode(block) {
  const code = block.firstElementChild;
  const language = code.className.replace(/^language-/, "");
  code.removeAttribute("class");
  // A last line break would run the line when it is pasted into a shell, and would move as the code grows.
  code.textContent = code.textContent.replace(/\n$/, "");
  const bar = element("div", { className: "code-bar" }, element("span", {}, language), iconButton("copy", "Copy code", null));
  const frame = element("div", { className: "code", dir: "ltr" }, bar);
  block.replaceWith(frame);
  frame.append(Object.assign(block, { tabIndex: 0 }));
}

function frameTable(table) {
  const frame = element("div", { className: "table", tabIndex: 0 });
  table.replaceWith(frame);
  frame.append(table);
}

// marked's top-level tokens. The `raw` of each is its source, but that tabs have changed.
export const parseBlocks = (text) => marked.lexer(text.replace(FENCED_CODE, (code) => code.replaceAll("\t", TAB)));
export const sourceOf = (blocks) => blocks.map(({ raw }) => raw.replaceAll(TAB, "\t")).join("");

// One element for each block.
export function renderBlocks(blocks) {
  const fragment = DOMPurify.sanitize(marked.parser(blocks).replaceAll(TAB, "\t"), HARMLESS);
  fragment.querySelectorAll("a").forEach(disclose);
  fragment.querySelectorAll("pre").forEach(frameCode);
  fragment.querySelectorAll("table").forEach(frameTable);
  return [...fragment.children];
}
