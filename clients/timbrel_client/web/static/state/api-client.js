// The client of the server's /api routes. A failed request throws a RequestError.

import { RequestError } from "../util/errors.js";
import { signal } from "../vendor/signals.js";

const SLOW_REQUEST_MILLISECONDS = 600;
const BACKGROUND_PATHS = new Set(["news", "map"]);

export class ApiClient {
  /** The number of foreground requests that have been pending for SLOW_REQUEST_MILLISECONDS. */
  slowRequestCount = signal(0);
  #token;
  #showWarnings;

  constructor(showWarnings) {
    this.#showWarnings = showWarnings;
    // Unlike a cookie, localStorage is specific to this port. It also authorizes other tabs.
    this.#token = location.hash.slice(1) || localStorage.getItem("token") || "";
    history.replaceState(history.state, "", location.pathname + location.search);
    // Pasting the URL into an open tab changes only the fragment, which does not reload the page.
    addEventListener("hashchange", () => location.reload());
    // A restarted server has issued a new token, which invalidates this tab's media URLs.
    addEventListener("storage", ({ key, newValue }) => {
      if (key === "token" && newValue && newValue !== this.#token) location.reload();
    });
  }

  /** Store the token. Call this only after the server has accepted it. */
  storeToken() {
    localStorage.setItem("token", this.#token);
  }

  /** Return the result of `operation` with `fields`, and show its `warnings`. */
  async callOperation(operation, fields, abortSignal) {
    const result = await this.sendRequest(operation, fields, abortSignal);
    this.#showWarnings(result.warnings);
    return result;
  }

  /** Return the result of `operation` with `fields`. The caller shows its `warnings`. */
  async sendRequest(operation, fields = {}, abortSignal = null) {
    return (await this.postBody(operation, JSON.stringify(fields), abortSignal)).json();
  }

  async fetchTracks(operation, fields, abortSignal) {
    return (await this.callOperation(operation, fields, abortSignal)).tracks;
  }

  /** Return the tracks with `ids` in that order, omitting those that are not in the library. */
  async fetchTracksByIds(ids, abortSignal) {
    const tracks = ids.length ? await this.fetchTracks("tracks", { ids }, abortSignal) : [];
    const trackById = new Map(tracks.map((track) => [track.id, track]));
    return ids.map((id) => trackById.get(id)).filter(Boolean);
  }

  async postBody(path, body, abortSignal = null) {
    const headers = { Authorization: `Bearer ${this.#token}` };
    let isSlow = false;
    const markSlow = () => {
      isSlow = true;
      this.slowRequestCount.value++;
    };
    const timer = BACKGROUND_PATHS.has(path)
      ? null
      : setTimeout(markSlow, SLOW_REQUEST_MILLISECONDS);
    const response = await fetch(`/api/${path}`, {
      method: "POST",
      headers,
      body,
      signal: abortSignal,
    }).catch(() => null);
    clearTimeout(timer);
    if (isSlow) this.slowRequestCount.value--;
    if (!response) throw new RequestError({ code: "gone" });
    if (!response.ok) throw await RequestError.fromResponse(response);
    return response;
  }
}
