// Tracks that searches exclude because they are classified as speech or noise.

import { formatCount } from "../util/format.js";
import { ErrorNote, html, useApp } from "./components.js";
import { useGrowingList } from "./hooks.js";
import { TrackList } from "./track-list.js";

export function HiddenTracksTab() {
  const app = useApp();
  const fields = { state: "indexed", filter: { kinds: ["speech", "noise"] } };
  const loadTracks = (count, abortSignal) =>
    app.api.callOperation("tracks", { ...fields, count }, abortSignal);
  const { value, error, isBusy, loadMore } = useGrowingList(loadTracks, "hidden");
  const markAsMusicAction = {
    icon: "note",
    name: "It is music",
    key: "y",
    run: (track) => app.setKind(track, "music"),
  };
  const summary = value?.total
    ? `Searches leave out ${formatCount(value.total, "track")}. ` +
      "Press the note on any that is music."
    : "No track is hidden as speech or noise.";
  return html`
    ${value && html`<p class="note" role="status">${summary}</p>`}
    <${ErrorNote} error=${error} />
    <${TrackList} id="hidden-tracks" label="Speech and noise" tracks=${value?.tracks ?? []}
      isBusy=${isBusy}
      loadMore=${loadMore} actions=${[markAsMusicAction, app.actions.details]} />
  `;
}
