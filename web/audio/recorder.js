import { closeMicrophone, openMicrophone } from "./microphone.js";

// Makes `button` start and stop a recording, which `take` is then given as a File.
export function recordWith(button, errors, take) {
  let recorder = null;
  let asking = false; // for the microphone

  async function start() {
    const stream = await openMicrophone();
    recorder = new MediaRecorder(stream);
    // It also stops by itself when the microphone is unplugged.
    recorder.ondataavailable = ({ data }) => {
      closeMicrophone(stream);
      recorder = null;
      button.ariaPressed = false;
      take(new File([data], "Recording", { type: data.type }));
    };
    recorder.start();
    button.ariaPressed = true;
  }

  button.onclick = async () => {
    if (recorder) return recorder.stop();
    if (asking) return;
    asking = true;
    errors.textContent = "";
    await start().catch((error) => (errors.textContent = error.message));
    asking = false;
  };
}
