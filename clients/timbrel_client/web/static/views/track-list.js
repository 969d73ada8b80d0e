// A virtualized list of tracks, which is a single tab stop.

import { getTrackKeys, isMissing } from "../util/tracks.js";
import { useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";
import { html, useApp } from "./components.js";
import { isShortcut, useWindowEvent } from "./hooks.js";
import { isEnabled, TrackRow } from "./track-row.js";

const CURSOR_OFFSET_BY_KEY = {
  ArrowDown: 1,
  ArrowUp: -1,
  PageDown: 10,
  PageUp: -10,
  End: 1e9,
  Home: -1e9,
};
const ROWS_PER_BLOCK = 5; // rows are rendered in blocks
const PREFETCH_ROW_COUNT = 10; // `loadMore` is called this many rows before the end

/**
 * - `source` names the list for the play queue. `onPlay(index)` overrides queuing the list.
 * - A change of `listKey` resets the cursor to the first row.
 * - `cursor` is {index, moveTo(index)}, for a list whose parent controls the cursor.
 * - `loadMore(listLength)` is called near the end. `getSubtitle(track)` overrides the second line.
 */
export function TrackList(props) {
  const {
    id,
    label,
    tracks,
    actions,
    isBusy = false,
    source,
    listKey,
    loadMore,
    getSubtitle,
  } = props;
  const app = useApp();
  const { player, inputTracker } = app;
  const rootRef = useRef();
  const keys = useMemo(() => getTrackKeys(tracks), [tracks]);
  const internalCursor = useCursor(keys, listKey);
  const cursor = props.cursor ?? internalCursor;
  const [firstIndex, endIndex] = useVisibleRange(rootRef, tracks.length);
  const scrollToCursor = useFocusOnCursor(rootRef);
  useLayoutEffect(() => {
    if (props.cursor) scrollToCursor();
  }, [props.cursor && keys[cursor.index]]);
  useLayoutEffect(() => {
    if (tracks.length && endIndex + PREFETCH_ROW_COUNT >= tracks.length) loadMore?.(tracks.length);
  }, [endIndex, tracks]);

  const isCurrent = (index) => tracks[index].id === player.track.value?.id;
  const playRow = (index, canPause) => {
    app.router.endTyping();
    if (isMissing(tracks[index])) return;
    if (canPause && isCurrent(index) && player.isPlaying.value) player.pause();
    else if (props.onPlay) props.onPlay(index);
    else player.playTracks(tracks, index, source);
  };
  const handleKeyDown = (event) => {
    if (!isShortcut(event)) return;
    const action = [...actions, ...Object.values(app.actions)].find(({ key }) => key === event.key);
    if (Object.hasOwn(CURSOR_OFFSET_BY_KEY, event.key)) {
      cursor.moveTo(
        Math.max(0, Math.min(cursor.index + CURSOR_OFFSET_BY_KEY[event.key], tracks.length - 1)),
      );
      queueMicrotask(scrollToCursor);
    } else if (event.key === "Enter" && event.target.matches("li")) {
      if (!event.repeat) playRow(cursor.index, true);
    } else if (action) {
      const track = tracks[cursor.index];
      if (!event.repeat && isEnabled(action, track)) action.run(track, cursor.index);
      queueMicrotask(scrollToCursor);
    } else return;
    event.preventDefault();
  };
  const moveCursorToFocus = ({ target }) =>
    props.cursor || internalCursor.moveTo(Number(target.closest("li").dataset.index));
  // After the first click of a double click, another track may be in the row.
  const ignoreRepeatedClick = (event) =>
    inputTracker.isRepeatedClick(event) && event.stopPropagation();

  const renderedIndices = new Set(
    Array.from({ length: endIndex - firstIndex }, (_, offset) => firstIndex + offset),
  );
  if (tracks.length) renderedIndices.add(cursor.index); // it may have the focus
  const renderRow = (index) => html`<${TrackRow} key=${keys[index]}
    track=${tracks[index]} index=${index} actions=${actions} onPlay=${playRow}
    isFocusable=${index === cursor.index} isCurrent=${isCurrent(index)}
    isPlaying=${isCurrent(index) && player.isPlaying.value} subtitle=${getSubtitle?.(tracks[index])}
    failureReason=${player.failureReasons.value.get(tracks[index].id)} />`;
  return html`<ol id=${id} class="tracks ${props.cursor ? "controlled-cursor" : ""}" ref=${rootRef}
      aria-label=${label} aria-busy=${isBusy} style=${{ "--count": tracks.length }}
      onKeyDown=${handleKeyDown} onfocusin=${moveCursorToFocus}
      onClickCapture=${ignoreRepeatedClick}>
    ${[...renderedIndices].sort((a, b) => a - b).map(renderRow)}
  </ol>`;
}

/** Return a cursor that follows its item of `keys`, or keeps its index if that item is removed. */
function useCursor(keys, listKey) {
  const [state, setState] = useState({ index: 0 });
  const keyIndex = state.listKey === listKey ? keys.indexOf(state.key) : 0;
  const index = Math.max(0, keyIndex < 0 ? Math.min(state.index, keys.length - 1) : keyIndex);
  if (state.listKey === listKey && state.key) Object.assign(state, { index, key: keys[index] });
  return { index, moveTo: (index) => setState({ index, key: keys[index], listKey }) };
}

/** Return [firstIndex, endIndex) of the rows to render, out of `count` rows of equal height. */
function useVisibleRange(rootRef, count) {
  const [[firstIndex, endIndex], setRange] = useState([0, 0]);
  const updateRange = () => {
    const { top, height } = rootRef.current.getBoundingClientRect();
    if (!height) return;
    const getBlockIndex = (y) => Math.floor((y - top) / (height / count) / ROWS_PER_BLOCK);
    const range = [
      ROWS_PER_BLOCK * Math.max(0, getBlockIndex(0) - 1),
      ROWS_PER_BLOCK * Math.max(0, getBlockIndex(innerHeight) + 2),
    ];
    if (range[0] !== firstIndex || range[1] !== endIndex) setRange(range);
  };
  useLayoutEffect(updateRange);
  useWindowEvent("scroll", updateRange, true);
  useWindowEvent("resize", updateRange);
  return [Math.min(firstIndex, count), Math.min(endIndex || 4 * ROWS_PER_BLOCK, count)];
}

/**
 * Keep the focus on the cursor's row while the list has it. Return a function that scrolls there.
 */
function useFocusOnCursor(rootRef) {
  const hadFocus = rootRef.current?.contains(document.activeElement);
  const getCursorRow = () => rootRef.current?.querySelector('li[tabindex="0"]');
  useLayoutEffect(() => {
    if (hadFocus && !getCursorRow()?.contains(document.activeElement))
      getCursorRow()?.focus({ preventScroll: true });
  });
  return () => getCursorRow()?.scrollIntoView({ block: "nearest" });
}
