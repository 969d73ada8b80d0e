// The toast message at the bottom of the page, and the daemon's warnings.

import { describeError, isOutage, RequestError } from "../util/errors.js";
import { signal } from "../vendor/signals.js";

const MAX_WARNING_COUNT = 3;

export class Notifications {
  /** The toast as {text, action, isOutage}, or null. */
  current = signal(null);
  /** The latest warnings that no view shows, each with a `message`. They stay until dismissed. */
  warnings = signal([]);
  #timer;

  constructor(daemon) {
    // Report every RequestError that no caller handles.
    addEventListener("unhandledrejection", (event) => {
      if (!(event.reason instanceof RequestError)) return;
      event.preventDefault();
      this.showError(event.reason, event.reason.consequence);
    });
    daemon.outage.subscribe(
      (outage) => !outage && this.current.value?.isOutage && this.dismissMessage(),
    );
  }

  /** Show `text` for a time that grows with its length. `action` is {name, run}. */
  showMessage(text, action = null) {
    this.#showNotification({ text, action });
  }

  /** Show `consequence`, followed by the description of `error`. */
  showError(error, consequence = "") {
    this.#showNotification({
      text: `${consequence} ${describeError(error)}`.trim(),
      isOutage: isOutage(error),
    });
  }

  showWarnings(warnings) {
    if (!warnings?.length) return;
    const messages = new Set(warnings.map(({ message }) => message));
    const earlier = this.warnings.value.filter(({ message }) => !messages.has(message));
    this.warnings.value = [...earlier.slice(1 - MAX_WARNING_COUNT), ...warnings];
  }

  dismissWarnings() {
    this.warnings.value = [];
  }

  dismissMessage() {
    this.current.value = null;
  }

  #showNotification(notification) {
    this.current.value = notification;
    clearTimeout(this.#timer);
    const milliseconds = (notification.action ? 8000 : 2500) + 60 * notification.text.length;
    this.#timer = setTimeout(() => this.dismissMessage(), milliseconds);
  }
}
