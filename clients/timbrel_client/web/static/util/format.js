// Formatting of numbers, durations and names.

export function formatDuration(seconds) {
  const wholeSeconds = Math.max(0, Math.round(seconds || 0));
  const [hours, minutes] = [Math.floor(wholeSeconds / 3600), Math.floor(wholeSeconds / 60) % 60];
  const padTwoDigits = (value) => String(value).padStart(2, "0");
  const prefix = hours ? `${hours}:${padTwoDigits(minutes)}` : minutes;
  return `${prefix}:${padTwoDigits(wholeSeconds % 60)}`;
}

export const formatNumber = (value) => value.toLocaleString("en");

export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

export const formatTrackName = (track) => [track.artist, track.title].filter(Boolean).join(" – ");

/** Replace the backticks around names in the daemon's `text` with quotation marks. */
export const replaceBackticks = (text) => text.replace(/`([^`]*)`/g, "“$1”");

export const formatTempoAndKey = ({ bpm, camelot }) =>
  joinParts(bpm && `${Math.round(bpm)} BPM`, camelot);

export const formatSentence = (text) =>
  text[0].toUpperCase() + text.slice(1).replace(/[^.?]$/, "$&.");

export const sumDurations = (tracks) =>
  tracks.reduce((sum, track) => sum + (track.duration ?? 0), 0);

/** Return the count and total duration of `tracks`, as in "12 tracks · 1:02:03". */
export const formatTotals = (tracks) =>
  joinParts(formatCount(tracks.length, "track"), formatDuration(sumDurations(tracks)));
