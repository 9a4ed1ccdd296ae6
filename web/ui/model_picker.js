import { catalog, loadModel, modelNamed, onCatalogChange } from "../api/models.js";
import { byId, element, redraw } from "./dom.js";
import { shortName } from "./format.js";
import { preferences } from "./storage.js";

// A <select> of the models of one kind, with a button beside it that loads one that is not loaded.
export class ModelPicker {
  #select;
  #kind;
  #none;
  #wanted;
  #load;

  // Failures go into the element `errors`. With `none`, that is the first choice, and its value is "".
  constructor(id, kind, errors, none = null) {
    this.#select = byId(id);
    this.#kind = kind;
    this.#none = none;
    this.#wanted = preferences.get(id);
    this.#load = element("button", { type: "button", className: "load", hidden: true, onclick: () => this.#loadChosen(errors) }, "Load");
    this.#select.closest(".picker").append(this.#load);
    this.#select.addEventListener("change", () => {
      preferences.set(id, this.value);
      this.choose(this.value);
    });
    onCatalogChange(() => this.#draw());
  }

  get value() {
    return this.#select.value;
  }

  // It is chosen whenever the server has it.
  choose(id) {
    this.#wanted = id;
    if (catalog.known) this.#draw();
  }

  #draw() {
    const models = catalog.models.filter(({ kind }) => kind === this.#kind);
    const loaded = models.filter((model) => model.loaded);
    const others = models.filter((model) => !model.loaded);
    // Piper's voices share one repository, and differ in their tags.
    const labelOf = (id) => (this.#kind === "voice" ? shortName(id).split(":").at(-1) : shortName(id));
    const isAmbiguous = (id) => models.some((other) => other.id !== id && labelOf(other.id) === labelOf(id));
    const optionsOf = (some) => some.map(({ id }) => new Option(isAmbiguous(id) ? id : labelOf(id), id));
    const options = optionsOf(loaded);
    if (others.length) options.push(element("optgroup", { label: "Not loaded" }, ...optionsOf(others)));
    if (this.#none || !models.length) options.unshift(new Option(this.#none ?? "No model", ""));
    redraw(this.#select, options);
    if (models.some(({ id }) => id === this.#wanted)) this.#select.value = this.#wanted;
    else this.#select.selectedIndex = 0;
    this.#load.hidden = modelNamed(this.value)?.loaded !== false || catalog.adminRefusal !== null;
  }

  async #loadChosen(errors) {
    errors.textContent = "";
    Object.assign(this.#load, { disabled: true, textContent: "Loading…" });
    await loadModel(this.value).catch((error) => (errors.textContent = error.message));
    Object.assign(this.#load, { disabled: false, textContent: "Load" });
  }
}
