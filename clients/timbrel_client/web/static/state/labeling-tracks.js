// The tracks that a labeling session lists.

import { catchErrorCode } from "../util/errors.js";
import { omitScores } from "../util/tracks.js";

const PAGE_SIZE = 30;
const MAX_ANSWER_COUNT = 10_000;

/**
 * Return {tracks, listMode, isKnownTag, answers} for `tag`. `answers` is the result of the
 * `answers` operation, and `listMode` is one of:
 * - "names": tracks whose names contain `words`
 * - "answers": tracks that the user has labeled, if `showsAnswers`
 * - "suggestions": the best unlabeled tracks for `tag`
 * - "examples": candidates for the first example of a new tag
 */
export async function fetchLabelingTracks(
  { api, player, searchResults },
  tag,
  { words, showsAnswers },
) {
  // Without quotes, a new tag that consists of known words would be parsed as those tags.
  const query = tag.includes('"') ? tag : `"${tag}"`;
  const filter = { unlabelled: tag };
  const [suggestions, answers] = await Promise.all([
    api
      .fetchTracks("search", { query, filter, count: PAGE_SIZE })
      .catch(catchErrorCode("unknown_tag", null)),
    // Suggestions are unlabeled, so they do not need all answers, of which there may be thousands.
    api.callOperation("answers", {
      tag,
      count: words || showsAnswers ? MAX_ANSWER_COUNT : 10 * PAGE_SIZE,
    }),
  ]);
  const buildResult = (listMode, tracks) => ({
    isKnownTag: Boolean(suggestions),
    answers,
    listMode,
    tracks,
  });
  const fetchIndexedTracks = (fields) =>
    api.fetchTracks("tracks", { state: "indexed", count: PAGE_SIZE, ...fields });
  if (words) return buildResult("names", await fetchIndexedTracks({ words }));
  if (showsAnswers) return buildResult("answers", answers.tracks);
  if (suggestions) return buildResult("suggestions", suggestions);
  const candidates = [
    player.track.value,
    ...searchResults.value,
    ...(await fetchIndexedTracks({ filter })),
  ].filter(Boolean);
  const candidateById = new Map(candidates.map((track) => [track.id, omitScores(track)]));
  for (const { id } of answers.tracks) candidateById.delete(id);
  return buildResult("examples", [...candidateById.values()].slice(0, PAGE_SIZE));
}
