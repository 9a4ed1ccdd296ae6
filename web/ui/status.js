// Whether the server is there and ready.
import { byId, setText } from "./dom.js";
import { signIn } from "./keys_dialog.js";

// By the `status` of /ready: the word in the header, and the banner.
const STATES = {
  ready: ["Ready", ""],
  loading: ["Loading", "The server is loading its models. A first start also downloads them."],
  draining: ["Stopping", "The server is shutting down."],
  failed: ["Failed", "The server has failed, and needs a restart. Its log says why."],
  offline: ["Offline", "The server cannot be reached. This page keeps trying."],
};

let signedIn = false; // since the server last became ready

async function check() {
  const { status } = await fetch("ready").then((response) => response.json()).catch(() => ({}));
  const state = status in STATES ? status : "offline";
  const fault = state === "ready" && !signedIn ? await signIn() : "";
  signedIn = state === "ready" && !fault;
  byId("status").dataset.state = state;
  setText(byId("status"), STATES[state][0]);
  setText(byId("banner"), fault || STATES[state][1]);
}

export async function watchServer() {
  if (!document.hidden || !signedIn) await check();
  setTimeout(watchServer, signedIn ? 5000 : 1000);
}
