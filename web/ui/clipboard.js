import { toast } from "./notices.js";

// Browsers have navigator.clipboard only on https and localhost, and the old command everywhere.
function copyByCommand(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}

export async function copy(text) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    copied = copyByCommand(text);
  }
  toast(copied ? "Copied" : "The browser refused to copy. Select the text instead.", copied ? 2 : 6);
}
