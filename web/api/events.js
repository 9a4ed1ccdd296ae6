import { connectionLost } from "./request.js";

const DATA = "data: ";

// Reads server-sent events from pieces of text that may end anywhere.
export class EventParser {
  #unfinishedLine = "";
  done = false;

  *read(text) {
    const lines = (this.#unfinishedLine + text).split("\n");
    this.#unfinishedLine = lines.pop();
    for (const line of lines.filter((line) => line.startsWith(DATA))) {
      this.done = line === `${DATA}[DONE]`;
      if (this.done) return;
      const event = JSON.parse(line.slice(DATA.length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

export async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const parser = new EventParser();
  while (!parser.done) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw connectionLost();
    yield* parser.read(value);
  }
}
