// Runs on the audio thread, and posts the microphone's samples at the rate that it is given. Firefox cannot connect a
// microphone to a context of another rate than the device's, so each sample is made here, as the mean of those that it spans.
class Capture extends AudioWorkletProcessor {
  #rate;
  #piece = [];
  #sum = 0;
  #count = 0;
  #due = 0; // grows by the wanted rate with each input, and a sample costs the context's rate
  #ended = false;

  constructor({ processorOptions }) {
    super();
    this.#rate = processorOptions.rate;
    // Any message ends it.
    this.port.onmessage = () => {
      this.#ended = true;
      this.#post();
    };
  }

  process([[input = []]]) {
    if (this.#ended) return false;
    for (const sample of input) {
      this.#sum += sample;
      this.#count += 1;
      this.#due += this.#rate;
      if (this.#due < sampleRate) continue;
      for (; this.#due >= sampleRate; this.#due -= sampleRate) this.#piece.push(this.#sum / this.#count);
      this.#sum = this.#count = 0;
    }
    if (this.#piece.length >= this.#rate / 10) this.#post();
    return true;
  }

  #post() {
    this.port.postMessage({ samples: this.#piece.splice(0), isLast: this.#ended });
  }
}

registerProcessor("capture", Capture);
