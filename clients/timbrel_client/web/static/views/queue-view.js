// The Queue view.

import { formatTotals } from "../util/format.js";
import { AddAllButton, html, useApp } from "./components.js";
import { useRingedTracks } from "./hooks.js";
import { TrackList } from "./track-list.js";

export function QueueView() {
  const { actions, notifications, player } = useApp();
  const { queue } = player;
  const tracks = queue.tracks.value;
  useRingedTracks(tracks.slice(queue.index.value, queue.index.value + 10));
  const removeTrack = (track, index) => {
    if (index === queue.index.value)
      return notifications.showMessage("The current track stays in the queue.");
    queue.removeTrack(index);
    notifications.showMessage(`Removed “${track.title}”.`, {
      name: "Undo",
      run: () => queue.insertTrack(index, track),
    });
  };
  const playAtIndex = (index) =>
    index === queue.index.value ? player.resume() : player.playAtIndex(index);
  const removeAction = { icon: "minus", name: "Remove", key: "x", run: removeTrack };
  return html`
    <div class="bar">
      <h2>Queue</h2>
      <p>${tracks.length ? formatTotals(tracks) : ""}</p>
      <${AddAllButton} tracks=${tracks} />
    </div>
    ${!tracks.length && html`<p class="note">Playing a track queues the list that it is in.</p>`}
    <${TrackList} id="queue-tracks" label="Queue" tracks=${tracks} onPlay=${playAtIndex}
      actions=${[actions.add, removeAction, actions.details]} />
  `;
}
