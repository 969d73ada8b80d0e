// The Tags view: each tag's source and reliability, and controls to edit it.

import { formatCount, joinParts } from "../util/format.js";
import { getTagKey, quoteTag } from "../util/tag-names.js";
import { useState } from "../vendor/hooks.js";
import { html, Link, PLAIN_TEXT_ATTRIBUTES, UndoButton, useApp } from "./components.js";
import { MissingWeights } from "./daemon-status.js";
import { usePanelKeys } from "./hooks.js";
import { NameForm } from "./name-form.js";

const INITIAL_TAG_COUNT = 200;
const MIN_RATED_EXAMPLES = 6;
const SOURCE_DESCRIPTIONS = {
  pretrained: "pretrained",
  measured: "measured from the audio",
  defined: "defined by other words",
};

export function TagsView({ route }) {
  const { router, tagEditor, vocabulary } = useApp();
  const [visibleCount, setVisibleCount] = useState(INITIAL_TAG_COUNT);
  usePanelKeys({ u: () => tagEditor.undo() });
  const key = getTagKey(route.q ?? "");
  const entries = (vocabulary.entries.value ?? []).filter(({ tag }) => getTagKey(tag).includes(key));
  return html`
    <div class="bar sticky">
      <input id="tag-search" type="search" aria-label="Find a tag" placeholder="Find a tag"
        ...${PLAIN_TEXT_ATTRIBUTES} value=${route.q ?? ""}
        onInput=${({ target }) => router.updateWhileTyping({ q: target.value })} />
      <${UndoButton} target=${tagEditor} />
    </div>
    <${MissingWeights} />
    ${vocabulary.entries.value && html`<h3>${formatCount(entries.length, "tag")}</h3>`}
    <ul id="all-tags">
      ${entries
        .slice(0, visibleCount)
        .map((entry) => html`<${TagRow} key=${entry.tag} entry=${entry} />`)}
    </ul>
    ${
      entries.length > visibleCount &&
      html`<button onClick=${() => setVisibleCount(Infinity)}>Show all</button>`
    }
  `;
}

function TagRow({ entry }) {
  const { inputTracker, tagEditor, vocabulary } = useApp();
  const [isRenaming, setIsRenaming] = useState(false);
  const { tag } = entry;
  if (isRenaming) {
    const renameTag = (into) => {
      setIsRenaming(false);
      if (into !== tag) tagEditor.editTag(tag, into);
    };
    const getButtonText = (text) =>
      [undefined, entry].includes(vocabulary.findEntry(text)) ? "Rename" : "Merge";
    return html`<li><${NameForm} label="A new name, or a tag to merge it into" initialName=${tag}
      choices=${vocabulary.names.value} getButtonText=${getButtonText} onSubmit=${renameTag}
      onCancel=${() => setIsRenaming(false)} /></li>`;
  }
  // After the first click of a double click, another tag may be in this row.
  const deleteTag = (event) => inputTracker.isRepeatedClick(event) || tagEditor.editTag(tag, null);
  return html`<li>
    <div class="names">
      <b><${Link} to=${{ view: "search", q: quoteTag(tag) }} title="Search for it">${tag}<//></b>
      <p>${describeTag(entry)}</p>
    </div>
    <div class="links">
      <${Link} to=${{ view: "teach", tag }}>Teach<//>
      ${
        (entry.source === "learned" || entry.rejections > 0) &&
        html`
        <${Link} to=${{ view: "teach", tag, show: "answers" }}>Answers<//>
        <button class="link" title="Rename, or merge into another tag"
          onClick=${() => setIsRenaming(true)}>Rename</button>
        <button class="link" onClick=${deleteTag}>Delete</button>`
      }
    </div>
  </li>`;
}

function describeTag({ source, prior, examples, rejections, auc }) {
  const rejectionText = rejections > 0 && formatCount(rejections, "rejection");
  if (source !== "learned") return joinParts(SOURCE_DESCRIPTIONS[source] ?? source, rejectionText);
  if (!examples) return joinParts(prior ?? "no examples", rejectionText);
  return joinParts(
    `${prior ? `${prior}, and ` : ""}learned from ${formatCount(examples, "example")}`,
    describeReliability(auc, examples),
  );
}

/** `auc` is the probability that a held-out example ranks above a negative, or null. */
function describeReliability(auc, exampleCount) {
  if (auc === null) return exampleCount < MIN_RATED_EXAMPLES ? "too few to rate" : "not rated yet";
  const rating = auc >= 0.85 ? "reliable" : auc >= 0.7 ? "fair" : "unreliable";
  return `${rating} (AUC\u00a0${auc.toFixed(2)})`;
}
