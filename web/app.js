import { request, storedKey, storeKey } from "./api.js";
import { byId } from "./page.js";
import "./chat.js";
import "./pool.js";
import "./talk.js";
import "./transcribe.js";

const tabs = [...document.querySelectorAll("[role=tab]")];

function selectTab(chosen) {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
}

tabs.forEach((tab, index) => {
  tab.onclick = () => selectTab(tab);
  tab.onkeydown = (event) => {
    const target = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    selectTab(tabs.at(target));
    tabs.at(target).focus();
  };
});

// A file may be dropped anywhere, since a near miss would otherwise make the browser leave the page.
addEventListener("dragenter", (event) => {
  if (event.dataTransfer.types.includes("Files")) selectTab(byId("transcribe-tab"));
});

async function loadModels() {
  try {
    const { data } = await (await request("v1/models")).json();
    for (const select of document.querySelectorAll("select[data-kind]")) {
      const options = data.filter(({ kind }) => kind === select.dataset.kind).map(({ id }) => new Option(id, id));
      if (select.dataset.default) options.unshift(new Option(select.dataset.default, ""));
      select.replaceChildren(...(options.length ? options : [new Option("None is loaded", "")]));
    }
  } catch (error) {
    if (error.status === 401) askForKeys();
    else setTimeout(loadModels, 1000);
  }
}

function askForKeys() {
  for (const kind of ["api", "admin"]) byId(`${kind}-key`).value = storedKey(kind);
  byId("keys").returnValue = "";
  byId("keys").showModal();
}

byId("open-keys").onclick = askForKeys;
byId("keys").onclose = () => {
  if (byId("keys").returnValue !== "save") return;
  for (const kind of ["api", "admin"]) storeKey(kind, byId(`${kind}-key`).value);
  loadModels();
};

loadModels();
