// The root of the application state, and the actions that are available for every track.

import { CURSOR_ROW_SELECTOR, focusWhenRendered } from "../util/focus.js";
import { WriteQueue } from "../util/scheduling.js";
import { signal } from "../vendor/signals.js";
import { ApiClient } from "./api-client.js";
import { ClipStore } from "./clip-store.js";
import { DaemonMonitor } from "./daemon-monitor.js";
import { InputTracker } from "./input-tracker.js";
import { Notifications } from "./notifications.js";
import { connectMediaSession, restorePlayer } from "./player-integration.js";
import { Player } from "./player.js";
import { Playlists } from "./playlists.js";
import { Router } from "./router.js";
import { TagEditor } from "./tag-editor.js";
import { UndoStack } from "./undo-stack.js";
import { Vocabulary } from "./vocabulary.js";

export class App {
  api = new ApiClient((warnings) => this.notifications.showWarnings(warnings));
  router = new Router();
  inputTracker = new InputTracker();
  daemon = new DaemonMonitor(this.api);
  notifications = new Notifications(this.daemon);
  vocabulary = new Vocabulary(this.api, this.daemon);
  tagEditor = new TagEditor(this);
  clips = new ClipStore(this);
  /** The queue of label and tag writes, which continue after their view is closed. */
  labelWrites = new WriteQueue();
  /** The tracks of the last search. */
  searchResults = signal([]);
  ringedTracks = signal([]);
  #undoStacks = new Map();

  /** The track actions. Each is {icon, name, key, run(track, index)}. */
  actions = {
    like: {
      icon: "like",
      name: "More like this",
      key: "m",
      run: (track) => this.#searchSimilar(track),
    },
    add: {
      icon: "plus",
      name: "Add to the playlist",
      key: "a",
      run: (track) => this.playlists.addTracks([track]),
    },
    details: {
      icon: "more",
      name: "Details",
      key: "i",
      run: (track) => this.router.updateRoute({ track: track.id }),
    },
  };

  constructor(audio) {
    this.player = new Player(audio, this.notifications);
    this.playlists = new Playlists(this);
    connectMediaSession(this.player);
    restorePlayer(this.player, this.api, this.daemon);
    this.daemon.startPolling();
  }

  /** Return the undo stack with `name`, and create it on first use. */
  getUndoStack(name) {
    if (!this.#undoStacks.has(name)) this.#undoStacks.set(name, new UndoStack(name));
    return this.#undoStacks.get(name);
  }

  /** Override the kind of `track`. A `kind` of null restores the detected kind. */
  async setKind(track, kind) {
    const saveKind = async (kind) => {
      await this.api.callOperation("set_kind", { track: track.id, kind });
      this.daemon.notifyChange();
    };
    await saveKind(kind);
    const undoAction = { name: "Undo", run: () => saveKind(track.kind) };
    this.notifications.showMessage(
      `“${track.title}” now counts as ${kind ?? "what was detected"}.`,
      undoAction,
    );
  }

  #searchSimilar(track) {
    const { router } = this;
    router.navigate({
      ...router.getLatestRoute("search"),
      like: track.id,
      clip: null,
      tags: null,
      show: null,
    });
    focusWhenRendered(`#search ${CURSOR_ROW_SELECTOR}`);
  }
}
