export function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const formatPercent = (share) => (share > 0 && share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);

// M:SS, or H:MM:SS.
export function formatClock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const twoDigits = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${twoDigits(minutes)}` : minutes}:${twoDigits(whole % 60)}`;
}

// A model without its publisher.
export const shortName = (id) => id.split("/").at(-1);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A transcription's progress in words, and as a share of the whole. A header's length is only a hint, so there may be no share.
export function describeProgress({ seconds, duration, speaker }) {
  const known = duration > 0 && seconds <= duration + 1;
  const place = `${formatClock(seconds)}${known ? ` of ${formatClock(Math.max(seconds, duration))}` : ""}`;
  return { text: speaker ? `speaker ${speaker}, ${place}` : place, share: known ? seconds / duration : null };
}
