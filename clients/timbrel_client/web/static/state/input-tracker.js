// Tracking of pointer and keyboard activity, so that lists do not change during an interaction.

import { coalesceCalls, delay } from "../util/scheduling.js";

const IDLE_MILLISECONDS = 700;
const DOUBLE_TAP = { milliseconds: 400, pixels: 24 };

export class InputTracker {
  /** Whether the focus was last moved by a click, and not by Tab. */
  isFocusFromPointer = false;
  #isPressed = false;
  #lastActivityTime = -Infinity;
  #lastTwoPresses = [];

  constructor() {
    const addCaptureListener = (type, handler) =>
      addEventListener(type, handler, { capture: true });
    addCaptureListener("pointerdown", (event) => {
      this.isFocusFromPointer = true;
      this.#isPressed = !event.button; // a context menu suppresses pointerup
      this.#lastTwoPresses = [event, this.#lastTwoPresses[0]];
    });
    for (const type of ["pointerup", "pointercancel", "pointermove"]) {
      addCaptureListener(type, (event) => {
        this.#isPressed &&= event.buttons > 0;
        if (event.target.closest?.(".tracks")) this.#lastActivityTime = performance.now();
      });
    }
    addCaptureListener("keydown", ({ key, target }) => {
      this.isFocusFromPointer &&= key !== "Tab";
      if (!target.matches?.("input")) this.#lastActivityTime = performance.now();
    });
  }

  /**
   * Return a function `(isBackground)` that runs `reload(waitUntilIdle)`, never concurrently.
   * `reload` awaits `waitUntilIdle()` before it changes a list. For a background change, that waits
   * until the user has stopped pointing at rows and pressing keys, or has caused a change.
   */
  createReloader(reload) {
    let isUrgent = false;
    const runReload = coalesceCalls(() => {
      const wasUrgent = isUrgent;
      isUrgent = false;
      return reload(async () => {
        while (!wasUrgent && !isUrgent && this.#isActive) await delay(50);
      });
    });
    return (isBackground = false) => {
      isUrgent ||= !isBackground;
      return runReload();
    };
  }

  get #isActive() {
    return this.#isPressed || performance.now() - this.#lastActivityTime < IDLE_MILLISECONDS;
  }

  /**
   * Return whether `click` is the second of a double click. Some browsers omit taps from `detail`.
   */
  isRepeatedClick(click) {
    const [lastPress, previousPress] = this.#lastTwoPresses;
    if (click.detail !== 1 || lastPress?.pointerType !== "touch" || !previousPress)
      return click.detail > 1;
    const distance = Math.hypot(
      lastPress.clientX - previousPress.clientX,
      lastPress.clientY - previousPress.clientY,
    );
    return (
      lastPress.timeStamp - previousPress.timeStamp < DOUBLE_TAP.milliseconds &&
      distance < DOUBLE_TAP.pixels
    );
  }
}
