// The Path view: a sequence of tracks that leads gradually from one track to another.

import { formatDuration, formatTrackName, sumDurations } from "../util/format.js";
import { useState } from "../vendor/hooks.js";
import {
  AddAllButton,
  createSubmitHandler,
  ErrorNote,
  html,
  IconButton,
  PLAIN_TEXT_ATTRIBUTES,
  Select,
  useApp,
} from "./components.js";
import { useReply, useRingedTracks } from "./hooks.js";
import { TrackList } from "./track-list.js";

const PATH_LENGTHS = [6, 12, 20, 30, 50];
const DEFAULT_PATH_LENGTH = 12;
const MAX_MATCH_COUNT = 6;

export function PathView({ route }) {
  const { actions, router, api } = useApp();
  const [start, end] = [Number(route.from), Number(route.to)];
  const count = PATH_LENGTHS.includes(Number(route.count))
    ? Number(route.count)
    : DEFAULT_PATH_LENGTH;
  const hasEndpoints = start && end && start !== end;
  const loadTracks = async (abortSignal) =>
    hasEndpoints ? api.fetchTracks("path", { start, end, count }, abortSignal) : [];
  const { value: tracks = [], error, isBusy } = useReply(loadTracks, [start, end, count]);
  useRingedTracks(tracks);
  return html`
    <h2>Path between two tracks</h2>
    <${EndpointPicker} name="From" id=${start} onSelect=${(from) => router.updateRoute({ from })} />
    <${EndpointPicker} name="To" id=${end} onSelect=${(to) => router.updateRoute({ to })} />
    <div class="bar">
      <${Select} label="Length" value=${count} onSelect=${(count) => router.updateRoute({ count })}
        options=${PATH_LENGTHS.map((pathLength) => [pathLength, `${pathLength} tracks`])} />
      <p>${tracks.length > 0 && formatDuration(sumDurations(tracks))}</p>
      <${AddAllButton} tracks=${tracks} />
    </div>
    ${
      !hasEndpoints && html`<p class="note">Choose two tracks, to get small steps between them.</p>`
    }
    <${ErrorNote} error=${error} />
    <${TrackList} id="path-tracks" label="Path" tracks=${tracks} isBusy=${isBusy}
      actions=${Object.values(actions)} />
  `;
}

/** One endpoint of the path: the track with `id`, or without an `id` a search by name. */
function EndpointPicker({ name, id, onSelect }) {
  const { api } = useApp();
  const [words, setWords] = useState("");
  const loadTracks = async (abortSignal) => {
    if (id) return api.fetchTracksByIds([id], abortSignal);
    return words.trim()
      ? api.fetchTracks("tracks", { words, state: "indexed", count: MAX_MATCH_COUNT }, abortSignal)
      : [];
  };
  const { value: tracks = [], isBusy } = useReply(loadTracks, [id, words]);
  if (id) {
    return html`<p class="selection">
      <span>${name}</span><b>${!isBusy && tracks[0] && formatTrackName(tracks[0])}</b>
      <${IconButton} icon="close" name="Change “${name}”" onClick=${() => onSelect(null)} />
    </p>`;
  }
  const renderMatch = (track) =>
    html`<button key=${track.id}
      onClick=${() => onSelect(track.id)}>${formatTrackName(track)}</button>`;
  return html`
    <form onSubmit=${createSubmitHandler(() => !isBusy && tracks.length && onSelect(tracks[0].id))}>
      <input type="search" aria-label=${name} placeholder="${name}: artist or title"
        ...${PLAIN_TEXT_ATTRIBUTES} value=${words}
        onInput=${({ target }) => setWords(target.value)} />
    </form>
    ${words.trim() && !isBusy && !tracks.length && html`<p class="note">No name matches.</p>`}
    <div class="choices" role="group" aria-label="Matches for “${name}”">
      ${tracks.map(renderMatch)}
    </div>
  `;
}
