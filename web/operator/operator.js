// The Server tab, which reads the metrics once a second while it is in view.
import { refreshCatalogQuietly } from "../api/models.js";
import { request } from "../api/request.js";
import { byId, setText } from "../ui/dom.js";
import { onTabChange, openTab } from "../ui/tabs.js";
import { drawActivity } from "./activity.js";
import { drawBoard, drawMemory } from "./memory.js";
import { Metrics } from "./metrics.js";
import "./models.js";
import { drawPool } from "./pool.js";

let loadedModels = "";
let timer = null;

function draw(metrics) {
  if (!metrics.has("kv_budget_bytes")) throw new Error("The models are still loading.");
  for (const drawPart of [drawActivity, drawMemory, drawPool, drawBoard]) drawPart(metrics);
  // Other clients' requests load models too.
  const loadedNow = metrics.modelsOf("memory_bytes").join();
  if (loadedNow !== loadedModels) refreshCatalogQuietly();
  loadedModels = loadedNow;
}

async function refresh() {
  if (openTab() !== "server" || document.hidden) return;
  let fault = "";
  try {
    draw(new Metrics(await (await request("metrics")).text()));
  } catch (error) {
    fault = `The figures are not current. ${error.message}`;
  }
  setText(byId("server-error"), fault);
  byId("server-panel").classList.toggle("stale", Boolean(fault));
  clearTimeout(timer);
  timer = setTimeout(refresh, 1000);
}

onTabChange(refresh);
document.addEventListener("visibilitychange", refresh);
