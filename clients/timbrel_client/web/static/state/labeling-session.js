// The state of teaching one tag. An answer is applied optimistically and saved in order, and then
// the tracks are ranked again.
//
// Keys act on the highlighted track, which during playback is the playing track. The highlight
// moves when the user moves it or a track ends, and never because of a new ranking.

import { formatCount } from "../util/format.js";
import { getTagKey } from "../util/tag-names.js";
import { batch, computed, effect, signal, untracked } from "../vendor/signals.js";
import { fetchLabelingTracks } from "./labeling-tracks.js";

/** Return the name of the undo stack and of the queue source for `tag`. */
export const getSessionName = (tag) => `lesson ${getTagKey(tag)}`;

export class LabelingSession {
  /** The `listMode` from `fetchLabelingTracks`, or null while no list is loaded. */
  listMode = signal(null);
  tracks = signal([]);
  /** True until the list that `setListOptions` last requested has loaded. */
  isBusy = signal(true);
  highlighted = computed(
    () =>
      this.tracks.value.find(({ id }) => id === this.#highlightedId.value) ?? this.tracks.value[0],
  );
  /** The user's answers by track ID. `answerCounts` is {accepted, rejected}. */
  answers = signal(new Map());
  answerCounts = signal(null);
  error = signal(null);
  /** The time from the last answer until the new ranking arrived. */
  latencyMilliseconds = signal(null);
  /** The titles of the tracks whose last answer was not saved, by track ID. */
  #unsavedTitles = signal(new Map());
  unsavedMessage = computed(() => {
    const titles = [...this.#unsavedTitles.value.values()].map((title) => `“${title}”`);
    if (titles.length < 2) return titles.length ? `The answer for ${titles[0]} was not saved.` : "";
    return `${formatCount(titles.length, "answer")} were not saved: ${titles.join(", ")}.`;
  });
  #highlightedId = signal(null);
  #requestedOptions = null;
  #loadedOptions = null;
  #isKnownTag = false;
  #answeredTrackById = new Map();
  #lastAnswerTime = null;
  #playsAfterLoad = false;
  #reload;
  #app;

  constructor(app, tag) {
    this.#app = app;
    this.tag = tag;
    this.source = getSessionName(tag);
    this.#reload = app.inputTracker.createReloader((waitUntilIdle) =>
      this.#loadTracks(waitUntilIdle),
    );
    /** A step is {id, title, previous}: a track, and its answer before the step. */
    this.history = app.getUndoStack(this.source);
  }

  /** Subscribe to the player and the daemon. Return a function that unsubscribes. */
  subscribeToApp() {
    const { daemon, player } = this.#app;
    const disposers = [
      effect(() => {
        const playingTrack = player.isPlaying.value && player.track.value;
        if (playingTrack) untracked(() => this.#highlightTrack(playingTrack));
      }),
      this.tracks.subscribe(
        (tracks) => tracks.length && player.queue.syncWithSource(this.source, tracks),
      ),
      daemon.onChange(this.#reload),
    ];
    return () => {
      disposers.forEach((dispose) => dispose());
      this.#requestedOptions = null;
    };
  }

  /** Load the list for `listOptions`, which is {words, showsAnswers}. */
  setListOptions(listOptions) {
    this.#requestedOptions = listOptions;
    this.isBusy.value = true;
    this.#reload();
  }

  /** Highlight `track`, and with `shouldPlay` play it. Without a `track`, playback pauses. */
  selectTrack(track, shouldPlay = this.#app.player.isPlaying.value) {
    const { player } = this.#app;
    batch(() => {
      if (track) this.#highlightTrack(track);
      if (shouldPlay && track)
        player.playTracks(this.tracks.value, this.#findIndex(track), this.source);
      else if (shouldPlay) player.pause();
    });
  }

  /** Label `track` with `value`: true, false, or null to remove the answer. */
  answerTrack(track, value) {
    const { notifications } = this.#app;
    if (!track)
      return notifications.showMessage("No track is highlighted, so nothing was answered.");
    const step = { id: track.id, title: track.title, previous: this.#setAnswer(track.id, value) };
    this.history.pushStep(step);
    this.#answeredTrackById.set(track.id, track);
    this.#lastAnswerTime = performance.now();
    this.#enqueueWrite(async () => {
      try {
        this.history.updateStep(step, { previous: await this.#saveLabel(track.id, value) });
        const unsavedTitles = new Map(this.#unsavedTitles.value);
        if (unsavedTitles.delete(track.id)) this.#unsavedTitles.value = unsavedTitles;
        if (value && track.kind !== "music") this.#offerKindCorrection(track);
      } catch (error) {
        this.history.removeStep(step);
        step.failed = true;
        this.#setAnswer(track.id, step.previous);
        if (error.code !== "unknown_track")
          this.#insertIfAbsent(track, this.#findIndex(this.highlighted.value) + 1);
        this.latencyMilliseconds.value = this.#lastAnswerTime = null;
        this.#unsavedTitles.value = new Map(this.#unsavedTitles.value).set(track.id, track.title);
        notifications.showError(error, this.unsavedMessage.value);
      }
    });
    this.#advanceFrom(track, value);
  }

  /** Restore the previous answer of the last step. */
  undo() {
    const { api, notifications } = this.#app;
    const step = this.history.lastStep;
    if (!step) return notifications.showMessage("There is nothing to undo.");
    this.history.removeStep(step);
    const undoneValue = this.#setAnswer(step.id, step.previous);
    const track = this.#answeredTrackById.get(step.id); // undefined after a page reload
    if (track) this.selectTrack(track);
    this.#enqueueWrite(async () => {
      if (step.failed) return;
      try {
        await this.#saveLabel(step.id, step.previous);
        if (!track) this.selectTrack((await api.fetchTracksByIds([step.id]))[0]);
      } catch (error) {
        this.#setAnswer(step.id, undoneValue);
        if (error.code === "unknown_track") this.#removeTrack(step.id);
        else this.history.pushStep(step);
        notifications.showError(error, `The answer for “${step.title}” was not undone.`);
      }
    });
  }

  /** Store `value` for `trackId`, and return the previously stored value. */
  async #saveLabel(trackId, value) {
    const { api, vocabulary } = this.#app;
    const tag = vocabulary.findEntry(this.tag)?.tag ?? this.tag; // keeps the stored spelling
    const reply = await api.callOperation("label", { labels: [{ track: trackId, tag, value }] });
    return reply.previous[0];
  }

  async #enqueueWrite(write) {
    const { daemon, labelWrites } = this.#app;
    await labelWrites.enqueueWrite(write);
    if (!labelWrites.pendingCount) daemon.notifyChange();
  }

  /** Set the displayed answer of the track `id` to `value`, and return the previous one. */
  #setAnswer(id, value) {
    const previousValue = this.answers.value.get(id) ?? null;
    const getCountDelta = (answer) => (value === answer) - (previousValue === answer);
    const { accepted = 0, rejected = 0 } = this.answerCounts.value ?? {};
    this.answers.value = new Map(this.answers.value).set(id, value);
    this.answerCounts.value = {
      accepted: accepted + getCountDelta(true),
      rejected: rejected + getCountDelta(false),
    };
    return previousValue;
  }

  #offerKindCorrection(track) {
    const action = { name: "It is music", run: () => this.#app.setKind(track, "music") };
    this.#app.notifications.showMessage(
      `“${track.title}” is hidden from searches as ${track.kind}.`,
      action,
    );
  }

  #findIndex(track) {
    return this.tracks.value.findIndex(({ id }) => id === track?.id);
  }

  #insertIfAbsent(track, index) {
    if (this.#findIndex(track) < 0)
      this.tracks.value = this.tracks.value.toSpliced(index, 0, track);
  }

  #removeTrack(trackId) {
    this.tracks.value = this.tracks.value.filter(({ id }) => id !== trackId);
  }

  #highlightTrack(track) {
    this.#insertIfAbsent(track, Math.max(0, this.#findIndex(this.highlighted.value)));
    this.#highlightedId.value = track.id;
  }

  /** Move the highlight past `track`, which has been answered with `value`. */
  #advanceFrom(track, value) {
    const { router, player } = this.#app;
    const [tracks, index, listMode] = [
      this.tracks.value,
      this.#findIndex(track),
      this.listMode.value,
    ];
    if (value && !this.#isKnownTag && listMode !== "answers") {
      // This is the tag's first example. Empty the list, so that no key acts on a stale row.
      this.#playsAfterLoad = player.isPlaying.value;
      this.selectTrack(null);
      this.tracks.value = [];
      this.listMode.value = null;
      return router.replaceRoute({ view: "teach", tag: this.tag });
    }
    const staysListed = listMode === "names" || (listMode === "answers" && value !== null);
    const nextTrack = tracks[index + 1] ?? (staysListed ? track : tracks[index - 1]);
    const wasHighlighted = track.id === this.highlighted.value.id;
    batch(() => {
      if (!staysListed) this.#removeTrack(track.id);
      if (wasHighlighted) this.selectTrack(nextTrack);
    });
  }

  async #loadTracks(waitUntilIdle) {
    const listOptions = this.#requestedOptions;
    if (!listOptions) return;
    try {
      const reply = await this.#app.labelWrites.readAfterWrites(async () => {
        const result = await fetchLabelingTracks(this.#app, this.tag, listOptions);
        await waitUntilIdle();
        return result;
      });
      if (listOptions === this.#requestedOptions) batch(() => this.#applyResult(reply));
    } catch (error) {
      this.error.value = error;
    }
  }

  #applyResult({
    isKnownTag,
    listMode,
    tracks,
    answers: { tracks: answeredTracks, accepted, rejected },
  }) {
    const isSameList = this.#loadedOptions === this.#requestedOptions || !this.listMode.value;
    const retainedTrack =
      isSameList || this.#app.player.isPlaying.value ? this.highlighted.value : null;
    const reloadedTrack = tracks.find(({ id }) => id === retainedTrack?.id);
    // Among suggestions, the highlighted track keeps its index, so that a click cannot miss it.
    const isPinned = retainedTrack && (!reloadedTrack || listMode === "suggestions");
    const otherTracks = tracks.filter((track) => track !== reloadedTrack);
    const index = isSameList ? this.#findIndex(retainedTrack) : 0;
    this.tracks.value = isPinned
      ? otherTracks.toSpliced(index, 0, reloadedTrack ?? retainedTrack)
      : tracks;
    this.#highlightedId.value = retainedTrack?.id ?? null;
    this.listMode.value = listMode;
    this.answers.value = new Map(answeredTracks.map(({ id, value }) => [id, value]));
    this.answerCounts.value = { accepted, rejected };
    this.error.value = null;
    this.isBusy.value = false;
    if (this.#lastAnswerTime)
      this.latencyMilliseconds.value = Math.round(performance.now() - this.#lastAnswerTime);
    if (this.#playsAfterLoad) this.selectTrack(this.highlighted.value, true);
    [this.#isKnownTag, this.#loadedOptions] = [isKnownTag, this.#requestedOptions];
    [this.#lastAnswerTime, this.#playsAfterLoad] = [null, false];
  }
}
