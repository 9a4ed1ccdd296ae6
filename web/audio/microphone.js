const FAULTS = {
  NotAllowedError: "The microphone is blocked. Allow it for this page in the browser's settings.",
  NotFoundError: "No microphone was found.",
};

export async function openMicrophone() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on https or localhost.");
  return navigator.mediaDevices.getUserMedia({ audio: { channelCount: 1 } }).catch((error) => {
    throw new Error(FAULTS[error.name] ?? `The microphone cannot be used: ${error.message}`);
  });
}

export function closeMicrophone(stream) {
  for (const track of stream.getTracks()) track.stop();
}
