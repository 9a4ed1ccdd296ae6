// The Realtime API's audio: base64 of 16-bit samples at 24 kHz.

export const RATE = 24000;

export function encodeSamples(samples) {
  const integers = Int16Array.from(samples, (sample) => Math.max(-1, Math.min(1, sample)) * 32767);
  return btoa(String.fromCharCode(...new Uint8Array(integers.buffer)));
}

export function decodeSamples(base64) {
  const integers = new Int16Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
  return Float32Array.from(integers, (sample) => sample / 32768);
}
