import { EventParser } from "./events.js";
import { authorization, storedKey } from "./keys.js";
import { offerModel } from "./models.js";
import { connectionLost, refusal } from "./request.js";

// Resolves with the whole reply, and gives `onText` each piece as it comes. Unlike fetch(), XMLHttpRequest tells how
// much of an upload has gone.
export async function uploadRecording(file, fields, { signal, onUpload, onText }) {
  await offerModel(fields.model, signal);
  signal.throwIfAborted();
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  form.set("file", file);
  return new Promise((resolve, reject) => {
    const upload = new XMLHttpRequest();
    const giveUp = (error) => {
      reject(error);
      upload.abort();
    };
    let read = 0;
    upload.open("POST", "v1/audio/transcriptions");
    for (const header of Object.entries(authorization(storedKey("api")))) upload.setRequestHeader(...header);
    upload.upload.onprogress = ({ loaded, total }) => onUpload(loaded / total);
    upload.onprogress = () => {
      if (upload.status !== 200) return;
      try {
        onText?.(upload.responseText.slice(read));
        read = upload.responseText.length;
      } catch (error) {
        giveUp(error);
      }
    };
    upload.onload = () => {
      upload.onprogress();
      if (upload.status === 200) resolve(upload.responseText);
      else reject(refusal(upload.status, upload.responseText));
    };
    upload.onerror = () => reject(connectionLost());
    signal.addEventListener("abort", () => giveUp(signal.reason));
    upload.send(form);
  });
}

// Resolves with { text, warnings }. `onProgress` gets each transcript.progress event.
export async function transcribe(file, fields, { signal, onUpload, onProgress }) {
  const parser = new EventParser();
  let result = null;
  const onText = (text) => {
    for (const event of parser.read(text)) {
      if (event.type === "transcript.progress") onProgress(event);
      if (event.type === "transcript.text.done") result = { text: event.text, warnings: event.warnings ?? [] };
    }
  };
  await uploadRecording(file, { ...fields, stream: true, progress: true }, { signal, onUpload, onText });
  if (!result) throw connectionLost();
  return result;
}
