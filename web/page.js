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

// Keeps the end of the log in view through a change, unless the reader has scrolled up.
export function follow(log, change) {
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 48;
  change();
  if (following) log.scrollTop = log.scrollHeight;
}

export function extendMessage(message, text) {
  if (text && message.parentElement) follow(message.parentElement, () => message.append(text));
}
