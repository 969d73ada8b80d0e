// The Teach view, in which the user labels tracks for one tag.

import { LabelingSession } from "../state/labeling-session.js";
import { CURSOR_ROW_SELECTOR, focusWhenRendered } from "../util/focus.js";
import { formatNumber } from "../util/format.js";
import { getTagKey } from "../util/tag-names.js";
import { useLayoutEffect, useMemo, useState } from "../vendor/hooks.js";
import {
  createSubmitHandler,
  ErrorNote,
  html,
  Link,
  PLAIN_TEXT_ATTRIBUTES,
  Tabs,
  UndoButton,
  useApp,
} from "./components.js";
import { usePanelKeys, useRingedTracks } from "./hooks.js";
import { TrackList } from "./track-list.js";

const MAX_CHIP_COUNT = 24;
const RINGED_TRACK_COUNT = 10;

export function TeachView({ route }) {
  return route.tag?.trim()
    ? html`<${LabelingPanel} key=${route.tag} route=${route} />`
    : html`<${TagPicker} />`;
}

function TagPicker() {
  const { router, vocabulary } = useApp();
  const [text, setText] = useState("");
  const startSession = (tag) => {
    router.navigate({ view: "teach", tag });
    focusWhenRendered(`#teach ${CURSOR_ROW_SELECTOR}`);
  };
  const typedTag = text.trim().toLowerCase();
  const matchingTags = (vocabulary.entries.value ?? [])
    .map(({ tag }) => tag)
    .filter((tag) => getTagKey(tag).includes(getTagKey(typedTag)));
  const renderChip = (tag) =>
    html`<button key=${tag} onClick=${() => startSession(tag)}><span>${tag}</span></button>`;
  return html`
    <form onSubmit=${createSubmitHandler(() => typedTag && startSession(typedTag))}>
      <input id="teach-tag" aria-label="Tag to teach" placeholder="A tag, such as late night"
        maxlength="100" ...${PLAIN_TEXT_ATTRIBUTES} value=${text}
        onInput=${({ target }) => setText(target.value)} />
      <button class="primary">Teach</button>
    </form>
    <div class="chips" role="group" aria-label="Existing tags">
      ${matchingTags.slice(0, MAX_CHIP_COUNT).map(renderChip)}
    </div>
    <ol class="instructions">
      <li><b>Name a tag.</b> A mood, an instrument, an occasion: anything you can hear.</li>
      <li><b>Accept one track that fits.</b> Timbrel suggests more at once.</li>
      <li><b>Say yes or no to a few.</b> Each answer improves the list, and colours the map.</li>
    </ol>
  `;
}

function LabelingPanel({ route }) {
  const app = useApp();
  const { actions, router, vocabulary } = app;
  const session = useMemo(() => new LabelingSession(app, route.tag), []);
  const [words, showsAnswers] = [route.q?.trim() ?? "", route.show === "answers"];
  useLayoutEffect(() => session.subscribeToApp(), []);
  useLayoutEffect(() => session.setListOptions({ words, showsAnswers }), [words, showsAnswers]);
  const [tracks, listMode] = [session.tracks.value, session.listMode.value];
  const answers = session.answers.value;
  useRingedTracks(listMode === "suggestions" ? tracks.slice(0, RINGED_TRACK_COUNT) : []);

  const createAnswerAction = (icon, name, key, value) => ({
    icon,
    name,
    key,
    isPressed: (track) => answers.get(track.id) === value,
    run: (track) => session.answerTrack(track, value),
  });
  const [acceptAction, rejectAction] = [
    createAnswerAction("yes", "Yes", "y", true),
    createAnswerAction("no", "No", "n", false),
  ];
  const clearAction = {
    ...createAnswerAction("minus", "Remove the answer", "x", null),
    isPressed: null,
  };
  const answerActions = ["answers", "names"].includes(listMode)
    ? [acceptAction, rejectAction, clearAction]
    : [acceptAction, rejectAction];
  const bindToHighlighted = ({ key, run }) => [key, () => run(session.highlighted.value)];
  const shortcutActions = [...answerActions, ...(tracks.length ? Object.values(actions) : [])];
  const handlerByKey = {
    ...Object.fromEntries(shortcutActions.map(bindToHighlighted)),
    u: () => session.undo(),
  };
  usePanelKeys(handlerByKey);
  const focusListOnKey = (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    focusWhenRendered(`#teach ${CURSOR_ROW_SELECTOR}`);
  };
  const cursor = {
    index: Math.max(0, tracks.indexOf(session.highlighted.value)),
    moveTo: (index) => session.selectTrack(tracks[index]),
  };
  const tag = vocabulary.findEntry(route.tag)?.tag ?? route.tag;
  const tabs = [
    {
      name: "Suggestions",
      to: { view: "teach", tag: route.tag },
      isCurrent: !showsAnswers && !words,
    },
    {
      name: "Your answers",
      to: { view: "teach", tag: route.tag, show: "answers" },
      isCurrent: showsAnswers && !words,
    },
  ];
  return html`
    <div class="bar sticky">
      <div class="grow">
        <h2 id="labeling-tag">${tag}</h2>
        <${AnswerCounts} counts=${session.answerCounts.value}
          latencyMilliseconds=${session.latencyMilliseconds.value} />
      </div>
      <${UndoButton} target=${session} />
      <${Link} class="button" to=${{ view: "teach" }}>Other tag<//>
    </div>
    <div class="bar">
      <${Tabs} label="Lists" tabs=${tabs} />
      <input id="teach-search" type="search" aria-label="Find an example by name"
        ...${PLAIN_TEXT_ATTRIBUTES}
        placeholder="Find by name" value=${route.q ?? ""} onKeyDown=${focusListOnKey}
        onInput=${({ target }) => router.updateWhileTyping({ q: target.value })} />
    </div>
    <${ErrorNote} error=${session.error.value} />
    <p id="unsaved-answers" class="note warning">${session.unsavedMessage.value}</p>
    <h3 id="teach-title">${getListTitle(tag, listMode, tracks)}</h3>
    <${TrackList} id="suggestions" label="Tracks to judge" tracks=${tracks}
      isBusy=${session.isBusy.value}
      source=${session.source} cursor=${cursor} actions=${[...answerActions, actions.details]} />
  `;
}

const AnswerCounts = ({ counts, latencyMilliseconds }) => html`<p id="answer-counts" role="status">
  ${counts && html`<b class="yes">${formatNumber(counts.accepted)} accepted</b> · `}
  ${counts && html`<b class="no">${formatNumber(counts.rejected)} rejected</b>`}
  ${latencyMilliseconds !== null && ` · learned in ${latencyMilliseconds} ms`}
</p>`;

function getListTitle(tag, listMode, tracks) {
  const [title, emptyTitle] = {
    suggestions: [`Are these “${tag}”?`, "No track is left to judge."],
    examples: [`Accept one track that is “${tag}”`, "No track is left to judge."],
    names: [`Are these “${tag}”?`, "No name matches."],
    answers: [`Your answers for “${tag}”`, "You have given no answer yet."],
  }[listMode] ?? ["", "Finding tracks…"];
  return tracks.length ? title : emptyTitle;
}
