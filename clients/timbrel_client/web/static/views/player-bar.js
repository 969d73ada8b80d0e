// The player's controls.

import { formatDuration, formatPercent, joinParts } from "../util/format.js";
import { useRef, useState } from "../vendor/hooks.js";
import { html, Icon, IconButton, Link, useApp } from "./components.js";
import { Cover } from "./cover.js";

export function PlayerBar() {
  const { actions, player } = useApp();
  const [track, isPlaying] = [player.track.value, player.isPlaying.value];
  const renderAction = ({ icon, name, key, run }) =>
    html`<${IconButton} icon=${icon} name=${name} shortcut=${key} onClick=${() => run(track)} />`;
  const subtitle = track
    ? joinParts(track.artist, track.album)
    : "Pick a track, or a dot on the map";
  return html`<footer aria-label="Player">
    <div class="transport">
      <${IconButton} icon="previous" name="Previous track" shortcut="," disabled=${!track}
        onClick=${() => player.playPrevious()} />
      <${IconButton} id="play-toggle" icon=${isPlaying ? "pause" : "play"}
        name=${isPlaying ? "Pause" : "Play"}
        shortcut="Space" class="primary" disabled=${!track}
        onClick=${() => player.togglePlayback()} />
      <${IconButton} icon="next" name="Next track" shortcut="." disabled=${!player.hasNext.value}
        onClick=${() => player.playNext()} />
    </div>
    <button id="current-track" title="Details (i)" disabled=${!track}
      onClick=${() => actions.details.run(track)}>
      <${Cover} track=${track} />
      <div class="names">
        <b id="current-title">${track?.title ?? "Nothing is playing"}</b>
        <p><span>${subtitle}</span></p>
      </div>
    </button>
    <${Timeline} track=${track} />
    <${VolumeControl} />
    <div class="actions">
      ${track && [actions.like, actions.add].map(renderAction)}
      <${Link} to=${{ view: "queue" }} class="icon" aria-label="Queue" title="Queue (q)">
        <${Icon} name="queue" />
      <//>
    </div>
  </footer>`;
}

/** The seek bar. It seeks when the thumb is released, unless `track` changed during the drag. */
function Timeline({ track }) {
  const { player } = useApp();
  const [dragPosition, setDragPosition] = useState(null);
  const dragTrackId = useRef(null);
  const duration = Math.floor(track?.duration ?? 0);
  const position = dragPosition ?? Math.min(duration, Math.floor(player.position.value));
  const handleDrag = ({ target }) => {
    dragTrackId.current ??= track.id;
    setDragPosition(target.valueAsNumber);
  };
  const endDrag = ({ target }) => {
    if (dragTrackId.current === track.id) player.seek(target.valueAsNumber);
    dragTrackId.current = null;
    setDragPosition(null);
  };
  // There is no change event if the thumb is released at its original position.
  const endDragAfterChange = (event) => setTimeout(() => dragTrackId.current && endDrag(event));
  return html`<div id="timeline">
    <span id="elapsed" class="time">${formatDuration(position)}</span>
    <input id="seek" type="range" aria-label="Position" aria-valuetext=${formatDuration(position)}
      max=${duration} value=${position} disabled=${!track}
      style=${{ "--filled": `${(100 * position) / (duration || 1)}%` }}
      onInput=${handleDrag} onChange=${endDrag} onPointerUp=${endDragAfterChange} />
    <span class="time">${formatDuration(track?.duration)}</span>
  </div>`;
}

function VolumeControl() {
  const { volume } = useApp().player;
  const lastAudibleVolume = useRef(1);
  if (volume.value) lastAudibleVolume.current = volume.value;
  return html`<div id="volume">
    <${IconButton} icon=${volume.value ? "sound" : "muted"} name=${volume.value ? "Mute" : "Unmute"}
      onClick=${() => (volume.value = volume.value ? 0 : lastAudibleVolume.current)} />
    <input type="range" aria-label="Volume" max="1" step="0.05" value=${volume.value}
      style=${{ "--filled": formatPercent(volume.value) }}
      onInput=${({ target }) => (volume.value = target.valueAsNumber)} />
  </div>`;
}
