import { RATE } from "./pcm.js";

// Plays one reply's pieces back to back. Make it during a click or a key press, or the browser keeps it silent.
export class Player {
  #context = new AudioContext({ sampleRate: RATE });
  #end = 0; // on the context's clock
  #queuedSeconds = 0;

  add(samples) {
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    this.#end = Math.max(this.#end, this.#context.currentTime + 0.05);
    source.start(this.#end);
    this.#end += buffer.duration;
    this.#queuedSeconds += buffer.duration;
  }

  // A touch counts as a gesture only when the finger lifts.
  wake() {
    this.#context.resume();
  }

  // Returns the milliseconds that were heard, or null if that is all of them.
  stop() {
    const unheard = this.#end - this.#context.currentTime;
    this.#context.close();
    return unheard > 0 ? Math.floor(Math.max(0, this.#queuedSeconds - unheard) * 1000) : null;
  }
}
