// The play queue. It is a copy of a list, so the displayed list can change independently.

import { getTrackKeys, omitScores } from "../util/tracks.js";
import { computed, signal } from "../vendor/signals.js";

export class PlayQueue {
  /** `source` names the list that the queue is synchronized with, or is null. */
  #state = signal({ tracks: [], index: -1, source: null });
  tracks = computed(() => this.#state.value.tracks);
  index = computed(() => this.#state.value.index);
  source = computed(() => this.#state.value.source);
  currentTrack = computed(() => this.tracks.value[this.index.value] ?? null);

  setTracks(tracks, index, source = null) {
    this.#state.value = { tracks: tracks.map(omitScores), index, source };
  }

  setIndex(index) {
    this.#state.value = { ...this.#state.peek(), index };
  }

  /** Replace the queue with `tracks` if it came from `source`, keeping the current track. */
  syncWithSource(source, tracks) {
    const state = this.#state.peek();
    if (source !== state.source) return;
    // A queue that was restored after a reload, or that has unsaved entries, lacks their numbers.
    const usesEntries = state.tracks.every(({ entry }) => entry !== undefined);
    const indexByKey = new Map(getTrackKeys(tracks, usesEntries).map((key, index) => [key, index]));
    const newIndices = getTrackKeys(state.tracks, usesEntries).map((key) => indexByKey.get(key));
    const [currentIndex, ...upcomingIndices] = newIndices.slice(state.index);
    if (currentIndex !== undefined) return this.setTracks(tracks, currentIndex, source);
    const playedIndices = newIndices.slice(0, state.index);
    const insertionIndex =
      upcomingIndices.find(Number.isInteger) ??
      (playedIndices.findLast(Number.isInteger) ?? -1) + 1;
    this.setTracks(
      tracks.toSpliced(insertionIndex, 0, state.tracks[state.index]),
      insertionIndex,
      source,
    );
  }

  /** Insert `track` at `insertionIndex`, which detaches the queue from its source. */
  insertTrack(insertionIndex, track) {
    const { tracks, index } = this.#state.peek();
    const insertedTrack = { ...track, entry: undefined };
    this.setTracks(
      tracks.toSpliced(insertionIndex, 0, insertedTrack),
      insertionIndex <= index || index < 0 ? index + 1 : index,
    );
  }

  /** Remove the track at `removalIndex`, which must not be the current one. */
  removeTrack(removalIndex) {
    const { tracks, index } = this.#state.peek();
    this.setTracks(tracks.toSpliced(removalIndex, 1), removalIndex < index ? index - 1 : index);
  }
}
