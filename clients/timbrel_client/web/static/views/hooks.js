// Hooks for loading data and for handling window events and keys.

import { isOutage } from "../util/errors.js";
import { backOff, delay } from "../util/scheduling.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { useApp } from "./components.js";

const INITIAL_LIST_LENGTH = 60;
export const MAX_LIST_LENGTH = 10_000;

/**
 * Return {value, error, isBusy} for `load(abortSignal)`, which runs when `key` or the library
 * changes. While a new `key` is loading, `isBusy` is true and the previous outcome remains.
 *
 * With `loadsOnce`, the load is debounced, and repeated only after a failure. With `isThrottled`,
 * loads are separated by a pause in proportion to their duration.
 */
export function useReply(load, key, { loadsOnce = false, isThrottled = false } = {}) {
  const { daemon, inputTracker } = useApp();
  const [reply, setReply] = useState({});
  const serializedKey = JSON.stringify(key);
  useLayoutEffect(() => {
    const controller = new AbortController();
    let isLoaded = false;
    const reload = inputTracker.createReloader(async (waitUntilIdle) => {
      if (loadsOnce) await delay(400);
      if (controller.signal.aborted || (loadsOnce && isLoaded)) return;
      const startTime = performance.now();
      const outcome = await load(controller.signal).then(
        (value) => ({ value }),
        (error) => ({ error }),
      );
      const duration = performance.now() - startTime;
      if (isLoaded) await waitUntilIdle();
      if (controller.signal.aborted || (isLoaded && outcome.error && isOutage(outcome.error)))
        return;
      isLoaded = !outcome.error;
      setReply({ serializedKey, ...outcome });
      if (isThrottled) await backOff(duration);
    });
    const unsubscribe = daemon.onChange(reload);
    reload();
    return () => {
      controller.abort();
      unsubscribe();
    };
  }, [serializedKey]);
  return { value: reply.value, error: reply.error, isBusy: reply.serializedKey !== serializedKey };
}

/**
 * Like `useReply`, for infinite scrolling: `loadMore(listLength)` calls `load(count, abortSignal)`
 * with a larger `count`. `isBusy` is true only while the list belongs to a previous `key`.
 */
export function useGrowingList(load, key, options) {
  const serializedKey = JSON.stringify(key);
  const [requested, setRequested] = useState({});
  const count = requested.serializedKey === serializedKey ? requested.count : INITIAL_LIST_LENGTH;
  const loadWithKey = (abortSignal) =>
    load(count, abortSignal).then((value) => ({ ...value, serializedKey, count }));
  const { value, error, isBusy } = useReply(loadWithKey, [key, count], options);
  const loadMore = (listLength) => {
    if (!isBusy && listLength >= count)
      setRequested({ serializedKey, count: Math.min(MAX_LIST_LENGTH, 3 * count) });
  };
  return {
    value,
    error,
    loadMore,
    isBusy: isBusy && value?.serializedKey !== serializedKey,
    serializedKey: value?.serializedKey,
  };
}

/** Call `handler` for window events of `type` while the component is mounted. */
export function useWindowEvent(type, handler, capture = false) {
  const handlerRef = useRef();
  handlerRef.current = handler;
  useLayoutEffect(() => {
    const listener = (event) => handlerRef.current(event);
    addEventListener(type, listener, capture);
    return () => removeEventListener(type, listener, capture);
  }, [type]);
}

/**
 * Return whether the key `event` is for the page, and not for an input, a dialog or the browser.
 */
export function isShortcut(event) {
  const hasAltGraph = event.getModifierState?.("AltGraph"); // many layouts need it for [ and ]
  const hasModifier = !hasAltGraph && (event.ctrlKey || event.metaKey || event.altKey);
  const isTextInput = event.target.matches?.("select, input:not([type=range], [type=checkbox])");
  return (
    !hasModifier &&
    !isTextInput &&
    !event.defaultPrevented &&
    !document.querySelector("dialog[open]")
  );
}

/** Call `handlerByKey[event.key]` for shortcuts anywhere on the page, ignoring auto-repeat. */
export function useKeys(handlerByKey, capture = false) {
  const handleKeyDown = (event) => {
    if (!Object.hasOwn(handlerByKey, event.key) || !isShortcut(event)) return;
    event.preventDefault();
    if (!event.repeat) handlerByKey[event.key]();
  };
  useWindowEvent("keydown", handleKeyDown, capture);
}

/** Like `useKeys`, but only while the panel is visible, and before all other key handlers. */
export function usePanelKeys(handlerByKey) {
  useKeys(useApp().router.view.value === "map" ? {} : handlerByKey, true);
}

/** Draw rings around `tracks` on the map while the component is mounted. */
export function useRingedTracks(tracks) {
  const { ringedTracks } = useApp();
  useEffect(() => {
    ringedTracks.value = tracks;
    return () => (ringedTracks.value = []);
  }, [tracks.map((track) => track.id).join()]);
}
