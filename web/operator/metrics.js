// One reading of /metrics. Names are given without "quire_".
export class Metrics {
  #series; // of { name, labels, value }

  constructor(text) {
    const unescaped = (label) => label.replace(/\\(.)/g, (_, letter) => (letter === "n" ? "\n" : letter));
    this.#series = [...text.matchAll(/^quire_(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => ({
      name,
      labels: Object.fromEntries([...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, key, label]) => [key, unescaped(label)])),
      value: value === "+Inf" ? Infinity : Number(value),
    }));
  }

  #matching(name, labels = {}) {
    return this.#series.filter((one) => one.name === name && Object.entries(labels).every(([key, value]) => one.labels[key] === value));
  }

  has(name) {
    return this.#matching(name).length > 0;
  }

  // Of the series that have these labels.
  sum(name, labels) {
    return this.#matching(name, labels).reduce((total, { value }) => total + value, 0);
  }

  modelsOf(name) {
    return [...new Set(this.#matching(name).map(({ labels }) => labels.model))];
  }
}
