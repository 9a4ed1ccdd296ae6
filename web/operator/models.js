// Every model that the server has or could load, with the buttons that load, pin and unload it.
import { catalog, loadModel, onCatalogChange, unloadModel } from "../api/models.js";
import { byId, element, redraw, setText } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { askFirst } from "../ui/notices.js";

const KIND_NAMES = { text: "Text", speech: "Speech recognition", embedding: "Embeddings", rerank: "Reranking", voice: "Voice" };
const changing = new Map(); // by model: what is being done to it

async function change(id, activity, action) {
  byId("models-error").textContent = "";
  changing.set(id, activity);
  draw();
  await action().catch((error) => (byId("models-error").textContent = `${id}: ${error.message}`));
  changing.delete(id);
  draw();
}

async function confirmUnloading(id) {
  const detail = `Requests that are using ${id} will finish first. Later ones need it loaded again.`;
  if (await askFirst("Unload this model?", detail, "Unload")) await change(id, "Unloading…", () => unloadModel(id));
}

function buttonsOf({ id, loaded, pinned }) {
  const button = (label, onclick) => element("button", { type: "button", ariaLabel: `${label} ${id}`, disabled: changing.has(id), onclick }, label);
  if (catalog.adminRefusal) return [];
  if (!loaded) return [button("Load", () => change(id, "Loading…", () => loadModel(id)))];
  const pin = catalog.onDemand && button(pinned ? "Unpin" : "Pin", () => change(id, "Loaded", () => loadModel(id, { pinned: !pinned })));
  return [pin, button("Unload", () => confirmUnloading(id))];
}

function row(model) {
  const { id, kind, loaded, pinned, max_model_len: context } = model;
  const room = context ? `up to ${counted(context, "token")}` : "with no room for a request";
  const detail = [KIND_NAMES[kind], kind === "text" && room].filter(Boolean).join(", ");
  const state = changing.get(id) ?? (loaded ? (pinned && catalog.onDemand ? "Pinned" : "Loaded") : "On disk");
  return element(
    "li",
    {},
    element("p", {}, element("strong", {}, id), element("small", {}, detail)),
    element("span", { className: loaded ? "tag on" : "tag" }, state),
    element("div", { className: "buttons" }, ...buttonsOf(model)),
  );
}

function noteOf({ models, adminRefusal }) {
  if (adminRefusal?.status === 401) return "To load and unload models, or to resize the pool, enter the admin key under Keys.";
  if (adminRefusal) return `This page cannot load and unload models, or resize the pool: ${adminRefusal.message}`;
  return `${models.length ? "" : "No model is downloaded. "}Models that you fetch with “quire pull” are listed here.`;
}

function draw() {
  redraw(byId("models"), catalog.models.map(row));
  setText(byId("models-note"), noteOf(catalog));
}

onCatalogChange(draw);
