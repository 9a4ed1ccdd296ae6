import { adminRequest, request } from "./request.js";

// `models` are the server's entries, without aliases. One is `offered` if a request may name it, and otherwise the
// operator must load it first. `adminRefusal` says why this page cannot do that, if so.
export const catalog = { models: [], onDemand: false, adminRefusal: null, known: false };

const listeners = [];
export const onCatalogChange = (listener) => listeners.push(listener);

let latestRefresh = 0;

export async function refreshCatalog() {
  const refresh = ++latestRefresh;
  const listed = await (await request("v1/models")).json();
  const loadable = await adminRequest("models").then((response) => response.json(), (refusal) => ({ refusal }));
  if (refresh !== latestRefresh) return;
  const offered = listed.data.filter(({ id, root }) => id === root);
  const isOffered = ({ id }) => offered.some((model) => model.id === id);
  const models = (loadable.refusal ? offered : loadable.data).map((model) => ({ ...model, offered: isOffered(model) }));
  Object.assign(catalog, { models, onDemand: loadable.on_demand, adminRefusal: loadable.refusal ?? null, known: true });
  for (const listener of listeners) listener();
}

// A server that cannot be reached shows in the status, so the last list stays.
export const refreshCatalogQuietly = () => refreshCatalog().catch(() => {});

export const modelNamed = (id) => catalog.models.find((model) => model.id === id);

async function changeModel(id, options) {
  try {
    await adminRequest(`models/${id.split("/").map(encodeURIComponent).join("/")}`, options);
  } finally {
    await refreshCatalogQuietly();
  }
}

export const loadModel = (id, json = {}, signal = null) => changeModel(id, { method: "PUT", json, signal });
export const unloadModel = (id) => changeModel(id, { method: "DELETE" });

// Resolves once a request may name the model.
export async function offerModel(id, signal = null) {
  if (modelNamed(id)?.offered === false) await loadModel(id, {}, signal);
}
