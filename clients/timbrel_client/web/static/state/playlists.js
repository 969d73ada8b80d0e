// Saved playlists, of which one is open. Edits are applied optimistically, and sent to the daemon
// in order, each against the playlist's revision. Entries are identified by their `entry` number.

import { catchErrorCode, RequestError } from "../util/errors.js";
import { formatCount } from "../util/format.js";
import { WriteQueue } from "../util/scheduling.js";
import { createStoredSignal } from "../util/stored-signal.js";
import { getTrackIds, isMissing, omitScores } from "../util/tracks.js";
import { batch, computed, signal } from "../vendor/signals.js";
import { ChangeHistory } from "./undo-stack.js";

/** The playlist that is open by default. It is not stored until its first edit. */
const DRAFT = { id: null, name: "Playlist" };
const EXTEND_COUNT = 10;
const MAX_HISTORY_LENGTH = 1000;

export class Playlists {
  /** {id, name} of the open playlist. */
  selection = signal(DRAFT);
  /** The open playlist as the daemon last returned it, or null for the draft. */
  saved = signal(null);
  /** The rows of the open playlist, including missing entries and unsaved edits. */
  entries = signal([]);
  tracks = computed(() => this.entries.value.filter((entry) => !isMissing(entry)));
  summaries = signal([]);
  isLoaded = signal(false);
  error = signal(null);
  warnings = signal([]);
  /** A step is {change, selection}. `selection` is reopened when the step is undone. */
  history = new ChangeHistory("playlist changes");
  /** {id, name, revision} of the open playlist. Queued writes share it, and replies update it. */
  #target;
  #hasFailedWrite = false;
  #lastName = createStoredSignal(localStorage, "playlist", DRAFT.name);
  #lastId = createStoredSignal(localStorage, "playlist id", DRAFT.id);
  #writes = new WriteQueue();
  #reload;
  #app;

  constructor(app) {
    this.#app = app;
    this.#reload = app.inputTracker.createReloader((waitUntilIdle) =>
      this.#loadPlaylists(waitUntilIdle).catch((error) => (this.error.value = error)),
    );
    app.daemon.onChange(this.#reload);
    app.daemon.onEvent("playlist", () => void this.#reload(true));
    const { view, id, name } = app.router.route.peek();
    const isInRoute = view === "playlist" && (id || name);
    this.openPlaylist(
      isInRoute ? { id, name } : { id: this.#lastId.value, name: this.#lastName.value },
    );
  }

  /** The name by which the player's queue follows the open playlist. */
  get source() {
    return `playlist #${this.selection.value.id}`;
  }

  get route() {
    const { id, name } = this.selection.peek();
    return id === null && name === DRAFT.name
      ? { view: "playlist" }
      : { view: "playlist", id, name };
  }

  /** Open the playlist with `id`, or else the one with `name`. Return whether it was not open. */
  openPlaylist({ id = null, name = "" }) {
    const target = this.#target;
    if (target && String(id) === String(target.id) && (id !== null || name === target.name))
      return false;
    this.#target = { id, name };
    batch(() => {
      this.selection.value = { id, name };
      this.entries.value = [];
      this.warnings.value = [];
      this.saved.value = this.error.value = null;
      this.isLoaded.value = false;
    });
    this.#reload();
    return true;
  }

  /** Append those of `tracks` that the open playlist does not contain. */
  async addTracks(tracks) {
    if (!this.isLoaded.value) await this.#reload();
    const { name } = this.selection.value;
    if (!this.isLoaded.value) return this.#reportFailure(this.error.value ?? createConflictError());
    if (this.saved.value?.automatic)
      return this.#app.notifications.showMessage(
        `“${name}” is made from a saved search, and cannot be edited.`,
      );
    const presentIds = new Set(getTrackIds(this.tracks.value));
    const added = tracks
      .filter(({ id }) => !presentIds.has(id))
      .map((track) => ({ ...omitScores(track), entry: undefined }));
    if (!added.length)
      return this.#app.notifications.showMessage(
        `“${name}” already has ${describeTracks(tracks)}.`,
      );
    this.#setEntries([...this.entries.value, ...added]);
    return this.#enqueueWrite(`Added ${describeTracks(added)} to “${name}”.`, async (target) => {
      const result = await this.#sendEdits(target, [{ insert: getTrackIds(added) }]);
      added.forEach((track, index) => (track.entry = result.inserted[index]));
      return result;
    });
  }

  /** Remove `removed`, which are items of `entries`. */
  removeEntries(removed) {
    const removedSet = new Set(removed);
    this.#setEntries(this.entries.value.filter((entry) => !removedSet.has(entry)));
    return this.#enqueueWrite(`Removed ${describeTracks(removed)}.`, (target) =>
      this.#sendEdits(
        target,
        removed.map((entry) => ({ remove: getEntryNumber(entry) })),
      ),
    );
  }

  /** Move `entry`, an item of `entries`, by `offset` rows. */
  moveEntry(entry, offset) {
    const oldIndex = this.entries.value.indexOf(entry);
    const newIndex = oldIndex + offset;
    if (oldIndex < 0 || !this.entries.value[newIndex]) return;
    const others = this.entries.value.toSpliced(oldIndex, 1);
    const successor = others[newIndex];
    this.#setEntries(others.toSpliced(newIndex, 0, entry));
    return this.#enqueueWrite(null, (target) =>
      this.#sendEdits(target, [
        { move: getEntryNumber(entry), before: successor && getEntryNumber(successor) },
      ]),
    );
  }

  /** Append tracks that continue from the last ones. */
  async extendPlaylist() {
    const target = this.#target;
    const history = getTrackIds(this.tracks.value).slice(-MAX_HISTORY_LENGTH);
    const tracks = await this.#app.api.fetchTracks("playlist", { history, count: EXTEND_COUNT });
    if (!tracks.length)
      this.#app.notifications.showMessage("The library has no more tracks to add.");
    else if (target === this.#target) this.addTracks(tracks);
  }

  /** Create and open a playlist. Return whether that succeeded. */
  createPlaylist(name, tracks) {
    return this.#enqueueWrite(null, async () => {
      const fields = { name, tracks: getTrackIds(tracks), replace: false };
      const result = await this.#sendWrite("save_playlist", fields);
      this.#navigateTo(result);
      return result;
    });
  }

  /** Rename the open playlist. Return whether that succeeded. */
  renamePlaylist(name) {
    return this.#enqueueWrite(`Renamed “${this.selection.value.name}” to “${name}”.`, (target) =>
      this.#sendEdits(target, [{ rename: name }]),
    );
  }

  /** Delete the open playlist, unless another client has changed it, and open another. */
  deletePlaylist() {
    return this.#enqueueWrite(`Deleted “${this.selection.value.name}”.`, async (target) => {
      const { id, revision } = target;
      const result = await this.#sendWrite("delete_playlist", { playlist: id, revision });
      const next = this.summaries.value.find((summary) => summary.id !== id) ?? DRAFT;
      if (target === this.#target) this.#navigateTo(next);
      return result;
    });
  }

  /** Revert this tab's last change. The daemon keeps what other clients have changed since. */
  undo() {
    const { api, notifications } = this.#app;
    const promise = this.#writes.enqueueWrite(async () => {
      const step = this.history.lastStep;
      if (!step) return notifications.showMessage("There is nothing to undo.");
      await this.history.revertLastChange(api);
      notifications.dismissMessage();
      this.#navigateTo(step.selection);
    });
    this.#reload();
    return promise;
  }

  #navigateTo(selection) {
    if (this.openPlaylist(selection)) this.#app.router.navigate(this.route);
  }

  async #sendWrite(operation, fields) {
    const result = await this.#app.api.sendRequest(operation, fields);
    this.#app.notifications.showWarnings(getOtherWarnings(result));
    return result;
  }

  async #sendEdits(target, edits) {
    if (target.id === null) {
      // This is a separate change, so that undoing `edits` keeps what other clients add later.
      const fields = { name: target.name, create: true, edits: [] };
      this.#updateTarget(target, await this.#sendWrite("edit_playlist", fields));
    }
    const { id, revision } = target;
    const result = await this.#sendWrite("edit_playlist", { playlist: id, revision, edits });
    this.#updateTarget(target, result);
    return result;
  }

  #updateTarget(target, { id, name, revision }) {
    Object.assign(target, { id, name, revision });
    if (target !== this.#target) return;
    const selection = this.selection.value;
    if (this.isLoaded.value && id === selection.id && name === selection.name) return;
    this.selection.value = { id, name };
    [this.#lastId.value, this.#lastName.value] = [id, name];
    this.#app.router.rewriteLatestRoute("playlist", () => this.route);
  }

  /**
   * Run `write(target)` after earlier writes, record its change for undo, and show `message`.
   * Return whether it succeeded.
   */
  #enqueueWrite(message, write) {
    const { notifications } = this.#app;
    const target = this.#target;
    if (!this.#writes.pendingCount) this.#hasFailedWrite = false;
    const promise = this.#writes.enqueueWrite(async () => {
      try {
        const { change } = await write(target);
        this.history.recordChange(change, { selection: { id: target.id, name: target.name } });
        if (this.#hasFailedWrite) return true; // the error message stays
        if (message)
          notifications.showMessage(message, change && { name: "Undo", run: () => this.undo() });
        else notifications.dismissMessage(); // its Undo would now revert this change
        return true;
      } catch (error) {
        if (!(error instanceof RequestError)) throw error;
        this.#reportFailure(error);
        return false;
      }
    });
    this.#reload();
    return promise;
  }

  #reportFailure(error) {
    const consequence = this.#hasFailedWrite ? "Several changes were" : "The change was";
    this.#hasFailedWrite = this.#writes.pendingCount > 0;
    const cause = error.code === "conflict" ? createConflictError() : error;
    this.#app.notifications.showError(cause, `${consequence} not saved.`);
  }

  async #loadPlaylists(waitUntilIdle) {
    const target = this.#target;
    const { summaries, result } = await this.#writes.readAfterWrites(async () => {
      const replies = await fetchPlaylists(this.#app.api, target);
      await waitUntilIdle();
      return replies;
    });
    if (target !== this.#target) return;
    const saved = result?.playlists[0] ?? null;
    this.summaries.value = summaries;
    if (!saved && (target.id !== null || target.name !== DRAFT.name)) {
      this.#app.notifications.showWarnings([
        { message: `The playlist “${target.name}” no longer exists.` },
      ]);
      this.openPlaylist(summaries[0] ?? DRAFT);
      return this.#app.router.rewriteLatestRoute("playlist", () => this.route);
    }
    batch(() => {
      this.#updateTarget(target, saved ?? DRAFT);
      this.saved.value = saved;
      this.warnings.value = getOtherWarnings(result);
      this.isLoaded.value = true;
      this.error.value = null;
      this.#setEntries(saved ? mergeMissingEntries(saved) : []);
    });
  }

  #setEntries(entries) {
    this.entries.value = entries;
    this.#app.player.queue.syncWithSource(this.source, this.tracks.value);
  }
}

/** Return the `summaries` of all playlists, and the `result` for the one with `id` or `name`. */
async function fetchPlaylists(api, { id, name }) {
  const { playlists: summaries } = await api.callOperation("playlists");
  summaries.sort((first, second) => first.name.localeCompare(second.name));
  const match = summaries.find((summary) => String(summary.id) === String(id));
  if (!match && !name) return { summaries, result: null };
  const result = await api
    .sendRequest("playlists", match ? { playlist: match.id } : { name })
    .catch(catchErrorCode("unknown_playlist", null));
  return { summaries, result };
}

/** Return `tracks`, with a placeholder row at the index of each of the `missing` entries. */
function mergeMissingEntries({ tracks, missing }) {
  const entries = [...tracks];
  for (const { entry, path, index } of (missing ?? []).toSorted((a, b) => a.index - b.index)) {
    const title = path?.split("/").at(-1) ?? "Unknown file";
    entries.splice(index, 0, { id: null, state: "missing", entry, path, title, labels: [] });
  }
  return entries;
}

/** Return the number of an entry, which it lacks only if its insertion has failed. */
function getEntryNumber({ entry, title }) {
  if (entry !== undefined) return entry;
  throw new RequestError({ code: "failed", message: `“${title}” was not added to the playlist` });
}

/** Return the warnings of `result`, except the one about missing entries, which have rows. */
const getOtherWarnings = (result) =>
  (result?.warnings ?? []).filter(({ code }) => code !== "missing_tracks");

const createConflictError = () =>
  new RequestError({ code: "conflict", message: "the playlist was changed in the meantime" });

const describeTracks = (tracks) =>
  tracks.length === 1 ? `“${tracks[0].title}”` : formatCount(tracks.length, "track");
