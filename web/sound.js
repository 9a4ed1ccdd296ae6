// Between the browser's audio and the Realtime API's: base64 of 16-bit samples at 24 kHz.

const RATE = 24000;

// A recording as pieces of one second.
export async function pcmPieces(blob) {
  const decoded = await new OfflineAudioContext(1, 1, RATE).decodeAudioData(await blob.arrayBuffer());
  const samples = Int16Array.from(decoded.getChannelData(0), (sample) => Math.max(-1, Math.min(1, sample)) * 32767);
  const pieces = [];
  for (let at = 0; at < samples.length; at += RATE) {
    const bytes = new Uint8Array(samples.slice(at, at + RATE).buffer);
    pieces.push(btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")));
  }
  return pieces;
}

// Plays one reply's pieces back to back. Make it during a click or a key press, or the browser keeps it silent.
export class Player {
  #context = new AudioContext({ sampleRate: RATE });
  #end = 0; // on the context's clock
  #queuedSeconds = 0;

  add(base64) {
    const samples = new Int16Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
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
