// The bar of the one upload that may be under way.
import { byId } from "../ui/dom.js";
import { formatBytes } from "../ui/format.js";

let running = null; // its AbortController

// A `share` of null is unknown.
export function showProgress(text, share) {
  byId("progress-text").textContent = text;
  if (share === null) byId("progress-bar").removeAttribute("value");
  else byId("progress-bar").value = share;
}

// Cancels any job before it. `job` is given { signal, onUpload }, and `activity` is what follows the upload.
export async function withProgress(file, activity, job) {
  running?.abort();
  const controller = (running = new AbortController());
  const onUpload = (share) => {
    if (share < 1) showProgress(`Uploading ${file.name}: ${formatBytes(share * file.size)} of ${formatBytes(file.size)}`, share);
    else showProgress(`${activity} ${file.name}`, null);
  };
  onUpload(0);
  byId("progress").hidden = false;
  try {
    return await job({ signal: controller.signal, onUpload });
  } finally {
    if (running === controller) byId("progress").hidden = true;
  }
}

byId("progress-cancel").onclick = () => running.abort();
