import { element, redraw, setText } from "../ui/dom.js";
import { formatBytes, formatPercent } from "../ui/format.js";

export const swatch = (kind) => element("i", { className: `swatch ${kind}` });
export const totalOf = (parts) => parts.reduce((sum, { bytes }) => sum + bytes, 0);

// Draws `parts`, each { kind, label, bytes }, into a .gauge whose whole width is `capacity`. No part has a least width,
// so what is little looks it. If they are more than the capacity, the width is theirs, and a mark shows the capacity.
export function drawGauge(gauge, parts, capacity, capacityName) {
  const used = totalOf(parts);
  const widthOf = (bytes) => `${(100 * bytes) / Math.max(used, capacity)}%`;
  const pieces = parts.filter(({ bytes }) => bytes > 0).map(({ kind, label, bytes }) => {
    const piece = element("i", { className: kind, title: `${label}: ${formatBytes(bytes)}` });
    piece.style.width = widthOf(bytes);
    return piece;
  });
  if (used > capacity) {
    pieces.push(element("b"));
    pieces.at(-1).style.left = widthOf(capacity);
  }
  const scale = `of ${formatBytes(capacity)} ${capacityName}${capacity ? ` (${formatPercent(used / capacity)})` : ""}`;
  setText(gauge.querySelector("strong"), formatBytes(used));
  setText(gauge.querySelector("span"), scale);
  redraw(gauge.querySelector(".bar"), pieces);
}

// What the process could grow to: its limit, or else what it has and what the host has left.
export function memoryCeiling(metrics) {
  const limit = metrics.sum("memory_limit_bytes");
  return limit < Infinity ? limit : metrics.sum("resident_bytes") + metrics.sum("host_available_bytes");
}
