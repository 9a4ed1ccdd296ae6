// Text enters the page as text nodes. Only markdown/render.js parses markup, and the page's policy lets nothing else.

export const byId = (id) => document.getElementById(id);

// Children that are null, undefined or false are left out.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// Setting the same text again would end a selection, and make a screen reader repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Keeps the end of `scroller` in view through a change, unless the reader has scrolled up.
export function follow(scroller, change) {
  const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  change();
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

// Replaces the children only if they would look different, and keeps the focus on the control with the same label.
export function redraw(parent, children) {
  const present = parent.children;
  if (present.length === children.length && children.every((child, at) => child.isEqualNode(present[at]))) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.ariaLabel;
  parent.replaceChildren(...children);
  if (focused) [...parent.querySelectorAll("button")].find(({ ariaLabel }) => ariaLabel === focused)?.focus();
}

// Enter also confirms a word in a Japanese input method; Safari marks that only by the key code.
export const isPlainEnter = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
