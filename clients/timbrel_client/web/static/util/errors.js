// Request errors, and their descriptions for the user.

import { formatSentence, replaceBackticks } from "./format.js";

const OUTAGE_MESSAGES = {
  not_running:
    "The daemon is not running. Start it with “timbreld run”, and this page will carry on.",
  no_reply: "The daemon does not answer. This page will carry on when it does.",
  gone: "“timbrel web” has stopped. Start it again, and open the address that it prints.",
  locked: "This page is locked. Open the whole address that “timbrel web” printed.",
};

/** An error with the fields of a protocol error, such as `code`. */
export class RequestError extends Error {
  constructor(details) {
    super(details.message);
    Object.assign(this, details);
  }

  static async fromResponse(response) {
    const fallbackDetails = {
      code: "failed",
      message: `the server failed with status ${response.status}`,
    };
    return new RequestError(await response.json().catch(() => fallbackDetails));
  }
}

/** Return whether `error` means that the daemon is unreachable. */
export const isOutage = (error) => error.code in OUTAGE_MESSAGES;

export function describeError({ code, message, suggestions }) {
  // Without `suggestions`, the daemon's message contains only a track ID.
  if (code === "unknown_track" && !suggestions?.length)
    return "That track is no longer in the library.";
  return OUTAGE_MESSAGES[code] ?? formatSentence(replaceBackticks(message));
}

/**
 * Return a rejection handler that returns `value` for an error with `code`, and rethrows others.
 */
export const catchErrorCode = (code, value) => (error) => {
  if (error.code !== code) throw error;
  return value;
};
