import { storedKey } from "./keys.js";

// A subprotocol may hold no parentheses, which encodeURIComponent() leaves.
const asToken = (text) => encodeURIComponent(text).replaceAll("(", "%28").replaceAll(")", "%29");

// A Realtime session. What is sent before the socket has opened waits for it.
export class RealtimeSession {
  #socket;
  #waiting = [];

  // `handlers` has a function for each type of event that matters. `onLost` is not called after close().
  constructor(model, handlers, onLost) {
    const url = new URL(`v1/realtime?${new URLSearchParams({ model })}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    // A browser cannot put a header on a WebSocket, so the key travels as a subprotocol, as with OpenAI.
    const key = storedKey("api");
    this.#socket = new WebSocket(url, key ? ["realtime", `openai-insecure-api-key.${asToken(key)}`] : []);
    this.#socket.onopen = () => this.#waiting.splice(0).forEach((message) => this.#socket.send(message));
    this.#socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      handlers[event.type]?.(event);
    };
    this.#socket.onclose = onLost;
  }

  send(type, fields = {}) {
    const message = JSON.stringify({ type, ...fields });
    if (this.#socket.readyState === WebSocket.CONNECTING) this.#waiting.push(message);
    else this.#socket.send(message);
  }

  close() {
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }
}
