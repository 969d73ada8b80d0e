// Playback of the queue through an <audio> element.

import { isOutage, RequestError } from "../util/errors.js";
import { createStoredSignal } from "../util/stored-signal.js";
import { batch, computed, signal } from "../vendor/signals.js";
import { PlayQueue } from "./play-queue.js";

const RESTART_THRESHOLD_SECONDS = 3;

export class Player {
  queue = new PlayQueue();
  track = this.queue.currentTrack;
  /** True once playback is requested, including the gaps between tracks. */
  isPlaying = signal(false);
  position = signal(0);
  volume = createStoredSignal(localStorage, "volume", 1);
  /** The reason for each playback failure, by track ID. */
  failureReasons = signal(new Map());
  hasNext = computed(() => this.queue.index.value + 1 < this.queue.tracks.value.length);
  #loadedSource = null; // {track, isTranscoded}
  #audio;
  #notifications;

  constructor(audio, notifications) {
    this.#audio = audio;
    this.#notifications = notifications;
    this.volume.subscribe((volume) => (audio.volume = volume));
    // The system may also pause and resume, as when headphones are unplugged.
    audio.onplay = audio.onpause = () => {
      if (!audio.ended && !audio.error) this.isPlaying.value = !audio.paused;
    };
    audio.ontimeupdate = () => {
      if (this.#loadedSource && audio.readyState && !audio.error)
        this.position.value = audio.currentTime;
    };
    audio.onplaying = () => this.#setFailureReason(this.#loadedSource.track, null);
    audio.onended = () => this.#advanceQueue();
    audio.onerror = () => this.#handleMediaError(this.#loadedSource);
  }

  /** Queue `tracks` and play from `index`. If that is the current track, it does not restart. */
  playTracks(tracks, index, source = null) {
    batch(() => {
      if (tracks[index].id !== this.track.value?.id) this.#unloadSource();
      this.queue.setTracks(tracks, index, source);
      this.resume();
    });
  }

  resume() {
    if (!this.track.value) return;
    this.isPlaying.value = true;
    if (!this.#loadedSource) this.#loadSource(false);
    this.#startAudio();
  }

  pause() {
    this.isPlaying.value = false;
    this.#audio.pause();
  }

  togglePlayback() {
    if (this.isPlaying.value) this.pause();
    else this.resume();
  }

  playNext() {
    if (this.hasNext.value) this.playAtIndex(this.queue.index.value + 1);
  }

  /** Restart the track, or within RESTART_THRESHOLD_SECONDS play the previous playable one. */
  playPrevious() {
    const playedTracks = this.queue.tracks.value.slice(0, this.queue.index.value);
    const index = playedTracks.findLastIndex((track) => !this.failureReasons.value.has(track.id));
    if (index < 0 || this.position.value > RESTART_THRESHOLD_SECONDS) this.seek(0);
    else this.playAtIndex(index);
  }

  playAtIndex(index) {
    batch(() => {
      this.#unloadSource();
      this.queue.setIndex(index);
      this.resume();
    });
  }

  seek(seconds) {
    this.position.value = Math.max(0, Math.min(seconds, this.track.value?.duration ?? 0));
    if (this.#loadedSource) this.#audio.currentTime = this.position.value;
  }

  #unloadSource() {
    this.#loadedSource = null;
    this.position.value = 0;
  }

  #loadSource(isTranscoded) {
    const [track, position] = [this.track.value, this.position.value];
    this.#loadedSource = { track, isTranscoded };
    this.#audio.src = track.audio + (isTranscoded ? "&wav" : "");
    if (position) this.#audio.currentTime = position;
  }

  #startAudio() {
    // play() also rejects when the source changes, and on errors that `onerror` handles.
    this.#audio.play().catch((error) => error.name === "NotAllowedError" && this.pause());
  }

  #advanceQueue() {
    if (this.hasNext.value && this.isPlaying.value) return this.playNext();
    this.#unloadSource();
    this.pause();
  }

  /** The element does not distinguish causes of errors, so request the audio to find the cause. */
  async #handleMediaError(loadedSource) {
    if (!loadedSource) return;
    const error = await fetch(`${loadedSource.track.audio}&wav`, {
      headers: { Range: "bytes=0-0" },
    }).then(
      (response) => (response.ok ? null : RequestError.fromResponse(response)),
      () => new RequestError({ code: "gone" }),
    );
    if (loadedSource !== this.#loadedSource) return;
    if (!error && !loadedSource.isTranscoded) {
      this.#loadSource(true);
      if (this.isPlaying.value) this.#startAudio();
    } else if (error && isOutage(error)) {
      this.#loadedSource = null; // playback resumes from `position`
      this.pause();
      this.#notifications.showError(error, "Playing has paused.");
    } else {
      const reason = error?.message ?? "the browser cannot play it";
      this.#setFailureReason(loadedSource.track, reason);
      this.#notifications.showMessage(`Cannot play “${loadedSource.track.title}”: ${reason}.`);
      this.#advanceQueue();
    }
  }

  #setFailureReason(track, reason) {
    const failureReasons = new Map(this.failureReasons.value);
    if (reason) failureReasons.set(track.id, reason);
    if (reason || failureReasons.delete(track.id)) this.failureReasons.value = failureReasons;
  }
}
