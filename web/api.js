// Addresses are relative, so the page also works under a proxy's prefix.

export const storedKey = (kind) => sessionStorage.getItem(`${kind}-key`) ?? "";
export const storeKey = (kind, key) => sessionStorage.setItem(`${kind}-key`, key.trim());

// Throws the server's own message, with `status` set.
export async function request(path, { json, key = storedKey("api"), ...options } = {}) {
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  if (json) {
    headers["content-type"] = "application/json";
    options = { method: "POST", body: JSON.stringify(json), ...options };
  }
  const response = await fetch(path, { headers, ...options });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection ended before the reply did.");
    const lines = (pending + value).split("\n");
    pending = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

export function openRealtime(model) {
  const url = new URL(`v1/realtime?${new URLSearchParams({ model })}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  // A browser cannot put a header on a WebSocket, so the key travels as a subprotocol, as with OpenAI.
  const key = storedKey("api");
  return new WebSocket(url, key ? ["realtime", `openai-insecure-api-key.${encodeURIComponent(key)}`] : []);
}
