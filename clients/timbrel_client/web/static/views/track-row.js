// One row of a track list.

import { formatDuration, formatPercent, formatTempoAndKey, joinParts } from "../util/format.js";
import { isMissing } from "../util/tracks.js";
import { html, IconButton } from "./components.js";

/** Return why `track` cannot be played or found by searches, or null. */
function getBadgeText(track, failureReason) {
  if (track.state !== "indexed") return track.state;
  if (failureReason) return "cannot play";
  return track.kind === "music" ? null : track.kind;
}

export const isEnabled = (action, track) => action.acceptsMissing || !isMissing(track);

export function TrackRow({
  track,
  index,
  isFocusable,
  isCurrent,
  isPlaying,
  failureReason,
  subtitle,
  actions,
  onPlay,
}) {
  const tabindex = isFocusable ? 0 : -1;
  const badge = getBadgeText(track, failureReason);
  const credits = joinParts(track.artist, track.album, track.labels.join(", "));
  const renderAction = (action) => html`<${IconButton}
    icon=${action.icon} name=${action.name} shortcut=${action.key} tabindex=${tabindex}
    disabled=${!isEnabled(action, track)}
    aria-pressed=${action.isPressed?.(track)} onClick=${() => action.run(track, index)} />`;
  return html`<li class=${track.startsGroup ? "starts-group" : null} tabindex=${tabindex}
      data-index=${index} aria-posinset=${index + 1}
      aria-current=${isCurrent || null} style=${{ "--index": index }}>
    <${IconButton} icon=${isPlaying ? "pause" : "play"} name=${isPlaying ? "Pause" : "Play"}
      shortcut="Enter" class="play-button" tabindex=${tabindex} disabled=${isMissing(track)}
      onClick=${() => onPlay(index, true)} />
    <div class="names" title=${track.path} onClick=${() => onPlay(index, false)}>
      <b>${track.title}</b>
      <p>
        ${badge && html`<em class="badge" title=${failureReason}>${badge}</em>`}
        <span>${subtitle ?? (isMissing(track) ? track.path : credits)}</span>
        <span class="tempo" title=${track.key}>${formatTempoAndKey(track)}</span>
      </p>
    </div>
    <div class="metrics">
      <span class="time">${!isMissing(track) && formatDuration(track.duration)}</span>
      ${"score" in track && html`<${Meter} value=${track.score} name="Score" />`}
    </div>
    <div class="actions">${actions.map(renderAction)}</div>
  </li>`;
}

export function Meter({ value, name }) {
  const label = `${name} ${value.toFixed(2)}`;
  const style = { "--filled": formatPercent(value) };
  return html`<span class="meter" role="img" aria-label=${label} title=${label} style=${style} />`;
}
