// The daemon's interpretation of a query, suggested tags, and notes on the query's terms.

import { formatCount } from "../util/format.js";
import {
  appendTag,
  findCompletions,
  isName,
  removeTerm,
  replaceTerm,
  toggleNegation,
} from "../util/query-editing.js";
import { html, IconButton, Link, useApp } from "./components.js";
import { MissingWeights } from "./daemon-status.js";

const MAX_SUGGESTION_COUNT = 12;
const MIN_RELIABLE_AUC = 0.7;
const UNIT_BY_TYPE = { bpm: " BPM", duration: " s" };

/** A chip for each of `terms`, the interpretation of `query`. They are stale while `isBusy`. */
export function InterpretationChips({ query, terms, isBusy, setText }) {
  const renderChip = (term, index) => {
    const label = formatTermLabel(term);
    const isIgnored = term.type === "ignored";
    const negationName = `${term.negated ? "Include" : "Exclude"} ${term.name}`;
    const className = isIgnored ? "ignored" : term.negated ? "negated" : "";
    return html`<li key=${`${index} ${term.name}`} class=${className}>
      <span title=${`Read from “${term.text}”`}>${label}</span>
      ${
        !isIgnored &&
        html`<${IconButton} icon=${term.negated ? "plus" : "minus"} name=${negationName}
          disabled=${isBusy} onClick=${() => setText(toggleNegation(query, terms, index))} />`
      }
      <${IconButton} icon="close" name=${`Remove ${term.name}`} disabled=${isBusy}
        onClick=${() => setText(removeTerm(query, terms, index))} />
    </li>`;
  };
  return html`<ul id="interpretation" class="chips" aria-label="How the query was understood">
    ${terms.map(renderChip)}
  </ul>`;
}

function formatTermLabel(term) {
  const { type, name, negated, degree, alternative, seed } = term;
  if (type === "ignored") return `${name} (ignored)`;
  const modifiers = [alternative && "or", negated && "not", degree !== "normal" && degree];
  const suffix = isName(term) ? ` (${type})` : (UNIT_BY_TYPE[type] ?? "");
  return [...modifiers, seed && "like", name + suffix].filter(Boolean).join(" ");
}

/**
 * Tags that correct a term, complete `text`, or can be appended. `terms` interpret `query`, and
 * `unknownTagError` is the daemon's refusal of it, if any.
 */
export function TagSuggestions({ text, query, terms, unknownTagError, setText }) {
  const tags = useApp().vocabulary.names.value;
  const corrections = terms.flatMap((term) =>
    (term.corrected_from ? [term.name] : (term.suggestions ?? [])).map((tag) => ({
      tag,
      query: replaceTerm(query, term, tag),
    })),
  );
  const { word, suggestions = [] } = unknownTagError ?? {};
  const usedTags = new Set(terms.map((term) => term.term));
  const candidates = [
    ...corrections,
    ...suggestions.map((tag) => ({ tag, query: query.replace(word, () => tag) })),
    ...findCompletions(text, tags),
    ...(unknownTagError ? [] : tags.slice(0, MAX_SUGGESTION_COUNT)).map((tag) => ({
      tag,
      query: appendTag(text, tag),
    })),
  ].filter(({ tag }) => !usedTags.has(tag));
  const chips = [...Map.groupBy(candidates, ({ tag }) => tag)]
    .slice(0, MAX_SUGGESTION_COUNT)
    .map(
      ([tag, [{ query }]]) =>
        html`<button key=${tag} onClick=${() => setText(query)}><span>${tag}</span></button>`,
    );
  return html`<div id="tag-chips" class="chips" role="group" aria-label="Tags">${chips}</div>`;
}

const TeachLink = ({ tag }) =>
  html`<${Link} to=${{ view: "teach", tag }}>Teach “${tag}” as a tag<//>`;

/** Offers to teach the first of `terms` that the daemon does not know. */
export function IgnoredTermNote({ terms }) {
  const term = terms.find(({ reason }) => ["unknown", "missing_model"].includes(reason));
  return term && html`<p class="note"><${TeachLink} tag=${term.name} /></p>`;
}

/** Explains the `unknown_tag` `error` for `text`. `nameSuggestions` are similar names. */
export function UnknownTagNote({ text, error, nameSuggestions, hasSeed, setText }) {
  if (nameSuggestions.length) {
    const buttons = nameSuggestions.map((name, index) => [
      index > 0 && ", ",
      html`<button class="link" onClick=${() => setText(name)}>${name}</button>`,
    ]);
    return html`<p class="note" role="status">
      No name matches “${text}”. Did you mean ${buttons}?
    </p>`;
  }
  const word = error.word ?? text;
  return html`<p class="note" role="status">
    No ${hasSeed ? "tag" : "tag, artist, album or title"} matches “${word}”. ${" "}
    <${TeachLink} tag=${word} />
  </p><${MissingWeights} />`;
}

/** Warns of the first of a reply's `terms` whose model is unreliable. */
export function UnreliableTagNote({ terms }) {
  const term = terms.find(({ prior, auc }) => !prior && (auc ?? 0) < MIN_RELIABLE_AUC);
  return (
    term &&
    html`<p class="note">
    “${term.tag}” rests on ${formatCount(term.examples, "example")}, and may be unreliable. ${" "}
    <${Link} to=${{ view: "teach", tag: term.tag }}>Teach it more<//>
  </p>`
  );
}
