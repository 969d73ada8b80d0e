// Focusing elements that are not rendered yet.

export const CURSOR_ROW_SELECTOR = '.tracks[aria-busy="false"] li[tabindex="0"]';

/** Focus the first match of `selector` once it exists. A key press or a click cancels this. */
export function focusWhenRendered(selector) {
  const controller = new AbortController();
  const tryFocus = () => {
    const target = document.querySelector(selector);
    if (!target || controller.signal.aborted) return;
    controller.abort();
    target.focus();
  };
  const observer = new MutationObserver(tryFocus);
  observer.observe(document.body, { subtree: true, childList: true, attributes: true });
  controller.signal.onabort = () => observer.disconnect();
  for (const type of ["keydown", "pointerdown"]) {
    addEventListener(type, () => controller.abort(), { capture: true, signal: controller.signal });
  }
  queueMicrotask(tryFocus);
}
