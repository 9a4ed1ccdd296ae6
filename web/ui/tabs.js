// The address ends in the open tab, as #talk, or in #chat/ID for a saved conversation.
import { byId } from "./dom.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const nameOf = (tab) => tab.id.replace("-tab", "");
const details = new Map(); // by tab: what follows its name
const listeners = [];
let open = "chat";

export const openTab = () => open;
export const onTabChange = (listener) => listeners.push(listener);
export const detailOf = (name) => details.get(name) ?? "";

function writeAddress() {
  const hash = `#${[open, detailOf(open)].filter(Boolean).join("/")}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

export function setDetail(name, detail) {
  details.set(name, detail);
  writeAddress();
}

export function selectTab(name) {
  open = name;
  for (const tab of tabs) {
    const selected = nameOf(tab) === name;
    tab.ariaSelected = selected;
    tab.tabIndex = selected ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = !selected;
  }
  writeAddress();
  for (const listener of listeners) listener();
}

export function followAddress() {
  const [wanted, detail = ""] = location.hash.slice(1).split("/");
  const name = tabs.map(nameOf).includes(wanted) ? wanted : "chat";
  details.set(name, detail);
  selectTab(name);
}

addEventListener("hashchange", followAddress);

tabs.forEach((tab, index) => {
  tab.onclick = () => selectTab(nameOf(tab));
  tab.onkeydown = (event) => {
    const target = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    selectTab(nameOf(tabs.at(target)));
    tabs.at(target).focus();
  };
});
