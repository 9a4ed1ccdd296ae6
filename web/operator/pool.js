// The KV pool, and the form that resizes it.
import { adminRequest } from "../api/request.js";
import { byId, element, redraw, setText } from "../ui/dom.js";
import { formatBytes } from "../ui/format.js";
import { toast } from "../ui/notices.js";
import { drawGauge, memoryCeiling, swatch } from "./gauge.js";

const STATES = { active: "In use by requests", cached: "Prefix cache" };

export function drawPool(metrics) {
  const parts = Object.entries(STATES).map(([state, label]) => ({ kind: state, label, bytes: metrics.sum("kv_bytes", { state }) }));
  const budget = metrics.sum("kv_budget_bytes");
  if (budget < Infinity) drawGauge(byId("pool-gauge"), parts, budget, "in the pool");
  else drawGauge(byId("pool-gauge"), parts, memoryCeiling(metrics), "available, with no cap");
  redraw(byId("pool-legend"), parts.map(({ kind, label, bytes }) => element("li", {}, swatch(kind), `${label}: ${formatBytes(bytes)}`)));
  setText(byId("pool-note"), parts[0].bytes > budget ? "Draining: requests that were accepted earlier hold more than the new size." : "");
}

byId("pool-form").onsubmit = async (event) => {
  event.preventDefault();
  try {
    const json = { kv_budget: byId("pool-size").value.trim() };
    const { budget_bytes: budget } = await (await adminRequest("pool", { method: "PUT", json })).json();
    byId("pool-size").value = byId("pool-error").textContent = "";
    toast(budget === null ? "The pool now has no cap." : `The pool is now ${formatBytes(budget)}.`, 4);
  } catch (error) {
    byId("pool-error").textContent = error.message;
  }
};
