// Utilities for lists of tracks, in which a track may occur more than once.

export const getTrackIds = (tracks) => tracks.map((track) => track.id);

/** Return whether `track` is the placeholder for a playlist entry whose file is missing. */
export const isMissing = (track) => track.state === "missing";

/** Return a track without `score` and `tags`, which apply only to the search that returned it. */
export const omitScores = ({ score, tags, ...track }) => track;

/**
 * Return a unique key for each item of `tracks`, which does not change when other items move.
 * With `usesEntries`, the key of a playlist entry is its number.
 */
export function getTrackKeys(tracks, usesEntries = true) {
  const countById = new Map();
  return tracks.map(({ id, entry }) => {
    if (usesEntries && entry !== undefined) return `entry ${entry}`;
    countById.set(id, (countById.get(id) ?? 0) + 1);
    return `${id}.${countById.get(id)}`;
  });
}
