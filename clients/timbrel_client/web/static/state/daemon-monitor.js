// Long polling of the daemon's status and events.

import { delay } from "../util/scheduling.js";
import { batch, signal } from "../vendor/signals.js";

const RETRY_MILLISECONDS = 500;

export class DaemonMonitor {
  status = signal(null);
  /** The RequestError that makes the daemon unreachable, or null. */
  outage = signal(null);
  maxClipBytes = Infinity;
  #changeListeners = new Set();
  #eventListeners = new Map();
  #api;

  constructor(api) {
    this.#api = api;
  }

  /**
   * Call `listener(isBackground)` whenever loaded results may be stale. `isBackground` is false if
   * the user caused the change in this tab. Return a function that unsubscribes.
   */
  onChange(listener) {
    this.#changeListeners.add(listener);
    return () => this.#changeListeners.delete(listener);
  }

  /** Call `listener(event)` for each of the daemon's events of `type`. A type has one listener. */
  onEvent(type, listener) {
    this.#eventListeners.set(type, listener);
  }

  notifyChange(isBackground = false) {
    for (const listener of this.#changeListeners) listener(isBackground);
  }

  async startPolling() {
    // Some changes have no event, such as the new draw of a daily playlist.
    addEventListener("focus", () => this.notifyChange(true));
    let after = null;
    for (;;) {
      try {
        after = await this.#pollEvents(after);
      } catch (error) {
        after = null;
        batch(() => {
          this.status.value = null;
          if (this.outage.value?.code !== error.code) this.outage.value = error;
        });
        if (error.code === "locked") return;
        await delay(RETRY_MILLISECONDS);
      }
    }
  }

  async #pollEvents(after) {
    const news = await this.#api.callOperation("news", { after });
    const { status, cursor, changed, events, missed, max_clip_bytes } = news;
    const [previousStatus, previousOutage] = [this.status.value, this.outage.value];
    if (after === null) this.#api.storeToken();
    this.maxClipBytes = max_clip_bytes;
    batch(() => {
      this.status.value = status;
      this.outage.value = null;
    });
    for (const event of events) await this.#eventListeners.get(event.type)?.(event);
    // `changed` also stands for the events `indexed` and `removed`, which `events` omits.
    const isLibraryUnchanged = !missed && status.idle && status.indexed === previousStatus?.indexed;
    const hasOnlyPlaylistEvents = events.length && events.every(({ type }) => type === "playlist");
    const isStale = changed && !(isLibraryUnchanged && hasOnlyPlaylistEvents);
    if (previousOutage) this.notifyChange();
    else if (isStale || (status.idle && previousStatus && !previousStatus.idle))
      this.notifyChange(true);
    // Indexing produces events continuously, so let them accumulate between requests.
    if (changed) await delay(RETRY_MILLISECONDS);
    // All tabs share six connections to a host, so hidden tabs do not hold one for polling.
    while (document.hidden) {
      await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
    }
    return cursor;
  }
}
