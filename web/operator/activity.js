// The queue, the speed and the cache's hits.
import { modelNamed } from "../api/models.js";
import { byId, setText } from "../ui/dom.js";
import { counted, formatPercent } from "../ui/format.js";

const CHART_SECONDS = 60;
const CHART_HEIGHT = 20;
let readings = []; // of { at, tokens, speed }, with `at` in seconds

function drawSpeed(tokens) {
  const at = performance.now() / 1000;
  readings = readings.filter((reading) => at - reading.at < CHART_SECONDS);
  const previous = readings.at(-1);
  readings.push({ at, tokens, speed: previous ? Math.max(0, tokens - previous.tokens) / (at - previous.at) : null });
  const measured = readings.filter(({ speed }) => speed !== null);
  const top = Math.max(10, ...measured.map(({ speed }) => speed));
  const points = measured.map((reading) => `${CHART_SECONDS - (at - reading.at)},${CHART_HEIGHT * (1 - reading.speed / top)}`);
  byId("speed-chart").firstElementChild.setAttribute("points", points.join(" "));
  setText(byId("speed"), previous ? String(Math.round(readings.at(-1).speed)) : "–");
}

// Other kinds count tokens too, but have no prefix cache, and a recording's all come at its end.
function sumOverTextModels(metrics, name) {
  const models = metrics.modelsOf(name).filter((model) => (modelNamed(model)?.kind ?? "text") === "text");
  return models.reduce((sum, model) => sum + metrics.sum(name, { model }), 0);
}

function drawHits(metrics) {
  const [cached, all] = ["cached_tokens_total", "prompt_tokens_total"].map((name) => sumOverTextModels(metrics, name));
  setText(byId("hits"), all ? formatPercent(cached / all) : "–");
  setText(byId("hits-note"), `${cached.toLocaleString("en")} of ${counted(all, "prompt token")}`);
}

export function drawActivity(metrics) {
  setText(byId("running"), String(metrics.sum("requests_running")));
  setText(byId("running-note"), `${metrics.sum("requests_total", { outcome: "ok" })} done, ${metrics.sum("requests_total", { outcome: "failed" })} failed`);
  setText(byId("waiting"), String(metrics.sum("requests_waiting")));
  setText(byId("waiting-note"), `${metrics.sum("requests_total", { outcome: "busy" })} turned away, ${metrics.sum("preemptions_total")} preempted`);
  drawSpeed(sumOverTextModels(metrics, "generated_tokens_total"));
  drawHits(metrics);
}
