// Starts recording. The function that it returns stops, frees the microphone and gives the recording as a Blob.
export async function startRecording() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on https or localhost.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { channelCount: 1 } });
  const recorder = new MediaRecorder(stream);
  const recording = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  recorder.start();
  return () => {
    recorder.stop();
    for (const track of stream.getTracks()) track.stop();
    return recording;
  };
}
