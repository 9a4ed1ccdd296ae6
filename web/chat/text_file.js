// Text as people save it: UTF-8 or UTF-16, with or without a byte order mark, or an old Western code page.
import { formatBytes } from "../ui/format.js";

const MAX_TEXT_BYTES = 1 << 20;
const SAMPLE_BYTES = 4096;
// Tabs, line and page breaks, and the escape of a coloured log are ordinary.
const CONTROL_CHARACTER = /[\0-\x06\x0e-\x19\x1c-\x1f]/;

function encodingOf(bytes) {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "utf-16be";
  // With no mark, UTF-16 shows by the zero half of each space, digit and Latin letter.
  const zeros = [0, 0];
  bytes.subarray(0, SAMPLE_BYTES).forEach((byte, at) => (zeros[at % 2] += byte === 0));
  const isCommon = (count) => 16 * count > Math.min(bytes.length, SAMPLE_BYTES);
  if (isCommon(zeros[0]) !== isCommon(zeros[1])) return isCommon(zeros[0]) ? "utf-16be" : "utf-16le";
  return "utf-8";
}

function decode(bytes, isWhole) {
  try {
    return { text: new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes, { stream: !isWhole }), warnings: [] };
  } catch {
    const warning = "It is not UTF-8 or UTF-16, so it was read as Western European text. Check its accents and other scripts.";
    return { text: new TextDecoder("windows-1252").decode(bytes), warnings: [warning] };
  }
}

// Resolves with { text, warnings }, or with null if the file is not text.
export async function readTextFile(file) {
  const isWhole = file.size <= MAX_TEXT_BYTES;
  const { text, warnings } = decode(new Uint8Array(await file.slice(0, MAX_TEXT_BYTES).arrayBuffer()), isWhole);
  if (CONTROL_CHARACTER.test(text) || text.startsWith("%PDF-")) return null;
  if (!isWhole) throw new Error(`A text file may have up to ${formatBytes(MAX_TEXT_BYTES)}, and this one has ${file.size.toLocaleString("en")} bytes.`);
  if (!text.trim()) throw new Error("The file is empty.");
  return { text: text.replace(/\r\n?/g, "\n"), warnings };
}
