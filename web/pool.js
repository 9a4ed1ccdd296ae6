import { request, storedKey } from "./api.js";
import { byId, element } from "./page.js";

const CELLS = 128;
const COLOURS = 4;
const speeds = Array(60).fill(0); // tokens/s, one a second
let previous = null; // { tokens, at }

function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Prometheus text, as [{ name, labels, value }].
function parseMetrics(text) {
  return [...text.matchAll(/^quire_(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => {
    const pairs = [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
    return {
      name,
      labels: Object.fromEntries(pairs.map(([, key, label]) => [key, label.replace(/\\(.)/g, "$1")])),
      value: value === "+Inf" ? Infinity : Number(value),
    };
  });
}

function drawPool(models, budget) {
  const used = models.reduce((sum, { active, cached }) => sum + active + cached, 0);
  // A large budget would leave the picture empty, so it shows the part that is in play, doubling as that fills.
  const shown = Math.max(used, Math.min(budget, 2 ** Math.ceil(Math.log2(Math.max(2 ** 25, used * 1.25)))));
  const cells = models.flatMap((model) =>
    ["active", "cached"].flatMap((state) =>
      Array.from({ length: model[state] && Math.max(1, Math.round((CELLS * model[state]) / shown)) }, () => `${model.colour} ${state}`),
    ),
  );
  byId("pool-cells").replaceChildren(...Array.from({ length: CELLS }, (_, at) => element("i", { className: cells[at] ?? "" })));
  byId("pool-scale").textContent = `${formatBytes(shown / CELLS)} a cell. Faint ones are cached.`;
  byId("pool-used").textContent = formatBytes(used);
  byId("pool-budget").textContent = budget === Infinity ? "with no limit" : `of ${formatBytes(budget)}${used > budget ? ", draining" : ""}`;
  byId("pool-models").replaceChildren(
    ...models.map(({ name, colour, active, cached }) =>
      element(
        "tr",
        {},
        element("td", { className: colour, textContent: name.split("/").at(-1), title: name }),
        ...[active, cached].map((bytes) => element("td", { textContent: formatBytes(bytes) })),
      ),
    ),
  );
}

function drawSpeed(tokens) {
  const at = performance.now();
  speeds.shift();
  speeds.push(previous ? (Math.max(0, tokens - previous.tokens) * 1000) / (at - previous.at) : 0);
  previous = { tokens, at };
  const top = Math.max(10, ...speeds);
  byId("speed").textContent = Math.round(speeds.at(-1));
  byId("speed-chart").firstElementChild.setAttribute("points", speeds.map((speed, x) => `${x},${20 - (20 * speed) / top}`).join(" "));
}

function draw(series) {
  const named = (name) => series.filter((one) => one.name === name);
  const sum = (some) => some.reduce((total, { value }) => total + value, 0);
  const names = [...new Set(named("kv_bytes").map(({ labels }) => labels.model))].sort();
  const models = names.map((name, index) => {
    const bytes = (state) => sum(named("kv_bytes").filter(({ labels }) => labels.model === name && labels.state === state));
    return { name, colour: `model-${index % COLOURS}`, active: bytes("active"), cached: bytes("cached") };
  });
  drawPool(models, named("kv_budget_bytes")[0]?.value ?? Infinity);
  drawSpeed(sum(named("generated_tokens_total")));
  byId("running").textContent = sum(named("requests_running"));
  byId("waiting").textContent = sum(named("requests_waiting"));
  return models.length > 0;
}

async function refresh() {
  let status = "Offline";
  try {
    status = draw(parseMetrics(await (await request("metrics")).text())) ? "Ready" : "Loading models";
  } catch {
    previous = null;
  }
  // A screen reader would repeat an unchanged status each time it was set.
  if (byId("status").textContent !== status) byId("status").textContent = status;
  byId("status").classList.toggle("ready", status === "Ready");
}

byId("pool-form").onsubmit = async (event) => {
  event.preventDefault();
  try {
    const json = { kv_budget: byId("pool-size").value.trim() };
    await request("admin/pool", { method: "PUT", json, key: storedKey("admin") || storedKey("api") });
    byId("pool-size").value = byId("pool-error").textContent = "";
  } catch (error) {
    byId("pool-error").textContent = error.message;
  }
};

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, 1000);
}

keepRefreshing();
