// Restoration of the panel's scroll position on navigation.

import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { useApp } from "./components.js";
import { useWindowEvent } from "./hooks.js";

/** Scroll `panelRef` to the position that the route last had, or else to the top. */
export function useScrollRestoration(panelRef) {
  const { router } = useApp();
  const state = useRef({ scrollTopByHref: new Map(), pendingScrollTop: null }).current;
  const href = router.getHref(router.panelRoute.value);
  const restoreScroll = () => {
    if (state.pendingScrollTop !== null) panelRef.current.scrollTop = state.pendingScrollTop;
  };
  useLayoutEffect(() => {
    state.pendingScrollTop = state.scrollTopByHref.get(href) ?? 0;
    restoreScroll();
    if (!state.pendingScrollTop) state.pendingScrollTop = null;
  }, [href]);
  // The list loads later and grows in steps, so retry on each resize until the user interacts.
  useLayoutEffect(() => {
    const observer = new ResizeObserver(restoreScroll);
    observer.observe(panelRef.current.firstElementChild);
    return () => observer.disconnect();
  }, []);
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    useWindowEvent(type, () => (state.pendingScrollTop = null), true);
  }
  const recordScroll = ({ target }) => {
    if (target === panelRef.current && state.pendingScrollTop === null)
      state.scrollTopByHref.set(href, target.scrollTop);
  };
  useWindowEvent("scroll", recordScroll, true);
}
