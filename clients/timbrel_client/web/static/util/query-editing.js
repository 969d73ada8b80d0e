// Edits of a query's text. The daemon parses it: `terms` is the `interpretation` of `query`.

import { getTagKey, quoteTag } from "./tag-names.js";

const MAX_COMPLETED_WORD_COUNT = 3;
/** The words that make the daemon read a name of each type as a name, and not as a tag. */
const CUE_BY_NAME_TYPE = { artist: "by ", composer: "by ", album: "the album ", track: "the song " };

export const isName = (term) => term.type in CUE_BY_NAME_TYPE;

/** Replace the dashes that phones substitute for a leading minus. Offsets are preserved. */
export const normalizeDashes = (text) => text.replace(/(?<=^|[\s,;])[–—−](?=\S)/g, "-");

export const appendTag = (query, tag) =>
  [query.replace(/[\s,;]+$/, ""), quoteTag(tag)].filter(Boolean).join(", ");

export const removeTerm = (query, terms, index) => rewriteTerm(query, terms, index, null);

export function toggleNegation(query, terms, index) {
  const term = terms[index];
  const toggledTerm = { ...term, negated: !term.negated, degree: "normal", alternative: false };
  return rewriteTerm(query, terms, index, toggledTerm);
}

/** Return `query` with `tag` as the bare term of `term`, whose modifiers stay. */
export function replaceTerm(query, { start, stop, text, term }, tag) {
  const offset = text.lastIndexOf(term);
  const replacement = text.slice(0, offset) + quoteTag(tag) + text.slice(offset + term.length);
  return sliceCodePoints(query, 0, start) + replacement + sliceCodePoints(query, stop);
}

/** Return the `tags` that complete the last words of `text`, each as {tag, query}. */
export function findCompletions(text, tags) {
  const [lastClause] = text.match(/[^,;"]*$/);
  const words = /\S$/.test(text) ? [...lastClause.matchAll(/[^\s-]\S*/g)] : [];
  return words.slice(-MAX_COMPLETED_WORD_COUNT).flatMap(({ index }) => {
    const prefix = lastClause.slice(index);
    const key = getTagKey(prefix);
    const hasPrefix = (name) => getTagKey(name).startsWith(key);
    const hasWordWithPrefix = (tag) => tag.split(/[^\p{L}\p{N}]+/u).some(hasPrefix);
    return [...tags.filter(hasPrefix), ...tags.filter(hasWordWithPrefix)].map((tag) => ({
      tag,
      query: text.slice(0, -prefix.length) + quoteTag(tag),
    }));
  });
}

/** Return the text of `query` that is in none of `terms`. */
export const getFillerText = (query, terms) =>
  [...query]
    .filter((_, offset) => !terms.some(({ start, stop }) => start <= offset && offset < stop))
    .join("");

/**
 * Return `query` with `replacement`, a term or null, at `index` of `terms`. The following terms
 * that depend on preceding words are rewritten too, so that "no X or Y" without X is "-Y".
 */
function rewriteTerm(query, terms, index, replacement) {
  let stopIndex = index + 1;
  while (stopIndex < terms.length && dependsOnContext(terms[stopIndex])) stopIndex++;
  const dependents = terms.slice(index + 1, stopIndex);
  if (dependents[0]?.alternative && (replacement || !terms[index].alternative))
    dependents[0] = { ...dependents[0], alternative: false };
  let result = sliceCodePoints(query, 0, terms[index - 1]?.stop ?? 0);
  const appendText = (text, separator = ", ") => (result += (result && separator) + text);
  for (const term of [replacement, ...dependents].filter(Boolean))
    appendText(formatTerm(term), term.alternative ? " or " : ", ");
  if (stopIndex < terms.length) appendText(sliceCodePoints(query, terms[stopIndex].start));
  return result;
}

const dependsOnContext = (term) =>
  term.alternative ||
  isName(term) ||
  (term.text === term.term && (term.negated || term.degree === "less"));

/** Return query text that has the meaning of `term` in any context. */
function formatTerm({ type, term, negated, degree, seed }) {
  const cue = CUE_BY_NAME_TYPE[type];
  const isNegative = negated || degree === "less";
  if (seed) return `${isNegative ? "unlike" : "like"} ${type === "artist" ? "" : cue}${term}`;
  if (cue) return `${isNegative ? "not " : ""}${cue}${term}`;
  if (negated) return `-${term}`;
  return degree === "normal" ? term : `${degree} ${term}`;
}

/** The daemon's offsets count code points, while a string's indices count UTF-16 code units. */
const sliceCodePoints = (text, start, stop) => [...text].slice(start, stop).join("");
