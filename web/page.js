// Whatever a model or a server wrote enters the page through textContent, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function addMessage(log, role, text = "") {
  const message = element("div", { className: `message ${role}`, textContent: text, dir: "auto" });
  log.append(message);
  log.scrollTop = log.scrollHeight;
  return message;
}

// Follows the new text unless the reader has scrolled up.
export function extendMessage(message, text) {
  const log = message.parentElement;
  const following = log && log.scrollHeight - log.scrollTop - log.clientHeight < 48;
  if (text) message.append(text);
  if (following) log.scrollTop = log.scrollHeight;
}
