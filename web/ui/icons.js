import { element } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

// Strokes on a grid of 20 by 20.
const PATHS = {
  add: "M10 4v12M4 10h12",
  attach: "M14.5 7v6a4.5 4.5 0 0 1-9 0V5.5a3 3 0 0 1 6 0V13a1.5 1.5 0 0 1-3 0V7",
  close: "M5 5l10 10M15 5L5 15",
  copy: "M8.5 7h7a1.5 1.5 0 0 1 1.5 1.5v7a1.5 1.5 0 0 1-1.5 1.5h-7A1.5 1.5 0 0 1 7 15.5v-7A1.5 1.5 0 0 1 8.5 7zM13 4v-1H4.5A1.5 1.5 0 0 0 3 4.5V13h1",
  delete: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5l1 11.5h8l1-11.5M8.5 9v5M11.5 9v5",
  download: "M10 3v10M6 9.5l4 4 4-4M4 17h12",
  edit: "M3.5 16.5l1-4L14 3l3 3-9.5 9.5zM12 5l3 3",
  file: "M5 2.5h6l4 4v11H5zM11 2.5v4h4M7.5 11h5M7.5 14h5",
  key: "M6.5 10a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM9 11l7.5-7.5M14 6l2.5 2.5",
  list: "M3.5 5.5h13M3.5 10h13M3.5 14.5h8",
  microphone: "M7.5 5a2.5 2.5 0 0 1 5 0v4.5a2.5 2.5 0 0 1-5 0zM4.5 9.5a5.5 5.5 0 0 0 11 0M10 15v2.5",
  next: "M8 5l5 5-5 5",
  previous: "M12 5l-5 5 5 5",
  regenerate: "M16 7.5A6.5 6.5 0 1 0 16.5 11M16.5 3.5v4h-4",
  send: "M10 16V4M5 9l5-5 5 5",
  settings: "M3 6h7M14 6h3M3 14h3M10 14h7M12 4a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM8 12a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  sound: "M3 9v2M6.5 6v8M10 3v14M13.5 7v6M17 9v2",
  stop: "M6 6h8v8H6z",
};

export function icon(name) {
  const picture = document.createElementNS(SVG, "svg");
  picture.setAttribute("viewBox", "0 0 20 20");
  picture.setAttribute("aria-hidden", true);
  picture.classList.add("icon", `icon-${name}`);
  picture.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return picture;
}

export function iconButton(name, label, onclick, properties = {}) {
  return element("button", { type: "button", className: "quiet", title: label, ariaLabel: label, onclick, ...properties }, icon(name));
}

export function drawIcons() {
  for (const node of document.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
}
