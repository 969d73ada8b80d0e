// The player's browser integration: the document title, media keys, and state across reloads.

import { formatTrackName } from "../util/format.js";
import { getTrackIds } from "../util/tracks.js";
import { effect } from "../vendor/signals.js";

const SEEK_SECONDS = 10;

export function connectMediaSession(player) {
  effect(() => {
    const track = player.track.value;
    document.title = track ? `${formatTrackName(track)} · Timbrel` : "Timbrel";
  });
  const session = navigator.mediaSession;
  if (!session) return;
  const createSeekHandler =
    (direction) =>
    ({ seekOffset }) =>
      player.seek(player.position.value + direction * (seekOffset ?? SEEK_SECONDS));
  const handlers = {
    play: () => player.resume(),
    pause: () => player.pause(),
    stop: () => player.pause(),
    nexttrack: () => player.playNext(),
    previoustrack: () => player.playPrevious(),
    seekto: ({ seekTime }) => player.seek(seekTime),
    seekforward: createSeekHandler(1),
    seekbackward: createSeekHandler(-1),
  };
  for (const [action, handler] of Object.entries(handlers))
    session.setActionHandler(action, handler);
  effect(() => {
    if (!player.track.value) return;
    const { title, artist, album, cover } = player.track.value;
    session.metadata = new MediaMetadata({ title, artist, album, artwork: [{ src: cover }] });
  });
}

/** Save the queue and position of `player` on unload, and restore them, paused, on load. */
export function restorePlayer(player, api, daemon) {
  const { queue } = player;
  addEventListener("pagehide", () => {
    if (!player.track.value) return;
    const [ids, index, source] = [
      getTrackIds(queue.tracks.value),
      queue.index.value,
      queue.source.value,
    ];
    const position = player.position.value;
    sessionStorage.setItem("player", JSON.stringify({ ids, index, source, position }));
  });
  const savedState = JSON.parse(sessionStorage.getItem("player"));
  if (!savedState) return;
  const restoreQueue = async () => {
    const tracks = await api.fetchTracksByIds(savedState.ids).catch(() => null);
    if (!tracks) return;
    unsubscribe();
    const availableIds = new Set(getTrackIds(tracks));
    const index = savedState.ids
      .slice(0, savedState.index)
      .filter((id) => availableIds.has(id)).length;
    if (player.track.value || !tracks[index]) return;
    queue.setTracks(tracks, index, savedState.source);
    if (tracks[index].id === savedState.ids[savedState.index]) player.seek(savedState.position);
  };
  const unsubscribe = daemon.onChange(restoreQueue);
  restoreQueue();
}
