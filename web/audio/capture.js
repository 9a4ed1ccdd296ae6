import { closeMicrophone, openMicrophone } from "./microphone.js";
import { RATE } from "./pcm.js";

// Gives `take` the microphone's samples at RATE, a tenth of a second at a time. Resolves with a function that stops it,
// and that resolves in turn once the last samples have been given.
export async function startCapture(take) {
  const stream = await openMicrophone();
  const context = new AudioContext();
  const release = () => {
    closeMicrophone(stream);
    context.close();
  };
  await context.audioWorklet.addModule(new URL("capture_worklet.js", import.meta.url)).catch((error) => {
    release();
    throw error;
  });
  const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, processorOptions: { rate: RATE } });
  const ended = new Promise((resolve) => {
    capture.port.onmessage = ({ data }) => {
      if (data.samples.length) take(data.samples);
      if (data.isLast) resolve();
    };
  });
  context.createMediaStreamSource(stream).connect(capture);
  return () => {
    capture.port.postMessage(null);
    return ended.then(release);
  };
}
