// The process's memory, by model and kind.
import { byId, element, redraw, setText } from "../ui/dom.js";
import { formatBytes } from "../ui/format.js";
import { drawGauge, memoryCeiling, swatch, totalOf } from "./gauge.js";

const MODEL_KINDS = [
  { kind: "weights", name: "Weights", series: "memory_bytes", labels: { kind: "weights" } },
  { kind: "scratch", name: "Scratch", series: "memory_bytes", labels: { kind: "scratch" } },
  { kind: "active", name: "KV in use", series: "kv_bytes", labels: { state: "active" } },
  { kind: "cached", name: "Prefix cache", series: "kv_bytes", labels: { state: "cached" } },
];

function partsOf(metrics, model) {
  return MODEL_KINDS.map(({ kind, name, series, labels }) => ({ kind, name, label: `${model}, ${name}`, bytes: metrics.sum(series, { model, ...labels }) }));
}

function sharedParts(metrics, modelBytes) {
  const requests = metrics.sum("request_memory_bytes") + metrics.sum("ledger_bytes", { account: "clients" });
  // Memory that is set aside need not be resident yet, so nothing may be left for the program.
  const rest = Math.max(0, metrics.sum("resident_bytes") - modelBytes - requests);
  return [
    { kind: "requests", label: "Requests and connections", bytes: requests },
    { kind: "rest", label: "The program and the rest", bytes: rest },
  ];
}

const totalCell = (parts) => element("td", { className: "total" }, formatBytes(totalOf(parts)));

function modelRow(model, parts) {
  // A narrow screen has no room for columns, so there each cell shows its own heading.
  const cells = parts.map(({ kind, name, bytes }) => element("td", {}, element("span", { className: "heading" }, swatch(kind), name), formatBytes(bytes)));
  return element("tr", {}, element("th", { scope: "row" }, model), ...cells, totalCell(parts));
}

const sharedRow = (part) => element("tr", {}, element("th", { scope: "row", colSpan: 1 + MODEL_KINDS.length }, swatch(part.kind), part.label), totalCell([part]));

export function drawMemory(metrics) {
  const models = metrics.modelsOf("memory_bytes").map((model) => ({ model, parts: partsOf(metrics, model) }));
  const modelParts = models.flatMap(({ parts }) => parts);
  const shared = sharedParts(metrics, totalOf(modelParts));
  const isLimited = metrics.sum("memory_limit_bytes") < Infinity;
  drawGauge(byId("memory-gauge"), [...modelParts, ...shared], memoryCeiling(metrics), isLimited ? "allowed" : "available");
  redraw(byId("memory-rows"), [...models.map(({ model, parts }) => modelRow(model, parts)), ...shared.map(sharedRow)]);
  const scale = isLimited ? "The bar's whole width is --memory-limit." : "There is no --memory-limit, so the bar's whole width is what this machine could give.";
  setText(byId("memory-note"), `${scale} Resident now: ${formatBytes(metrics.sum("resident_bytes"))}.`);
}

// The board's own pool lies outside the limit.
export function drawBoard(metrics) {
  byId("board").hidden = !metrics.has("board_pool_limit_bytes");
  const weights = { kind: "weights", label: "Models", bytes: metrics.sum("board_pool_bytes") };
  const rest = { kind: "scratch", label: "Staging, scratch and KV", bytes: metrics.sum("board_pool_used_bytes") - weights.bytes };
  drawGauge(byId("board-gauge"), [weights, rest], metrics.sum("board_pool_limit_bytes"), "in the pool");
}

const headings = MODEL_KINDS.map(({ kind, name }) => element("th", { scope: "col" }, swatch(kind), name));
byId("memory-headings").firstElementChild.after(...headings);
