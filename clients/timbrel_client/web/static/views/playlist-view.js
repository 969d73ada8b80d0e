// The Playlist view.

import { formatCount, formatTotals } from "../util/format.js";
import { getTrackIds, isMissing } from "../util/tracks.js";
import { useLayoutEffect, useState } from "../vendor/hooks.js";
import { ErrorNote, html, Link, UndoButton, useApp, Warnings } from "./components.js";
import { usePanelKeys, useRingedTracks } from "./hooks.js";
import { PlaylistChooser } from "./playlist-chooser.js";
import { TrackList } from "./track-list.js";

export function PlaylistView({ route }) {
  const app = useApp();
  const { actions, router, player, playlists } = app;
  useLayoutEffect(() => {
    if (route.id || route.name) playlists.openPlaylist(route);
    router.rewriteLatestRoute("playlist", () => playlists.route);
  }, [route.id, route.name]);
  const { name } = playlists.selection.value;
  const [entries, tracks] = [playlists.entries.value, playlists.tracks.value];
  const [isExtending, setIsExtending] = useState(false);
  useRingedTracks(tracks);
  usePanelKeys({ u: () => playlists.undo() });
  const editActions = [
    { icon: "up", name: "Move earlier", key: "[", run: (entry) => playlists.moveEntry(entry, -1) },
    { icon: "down", name: "Move later", key: "]", run: (entry) => playlists.moveEntry(entry, 1) },
    { icon: "minus", name: "Remove", key: "x", run: (entry) => playlists.removeEntries([entry]) },
  ].map((action) => ({ ...action, acceptsMissing: true }));
  const playEntry = (index) =>
    player.playTracks(tracks, tracks.indexOf(entries[index]), playlists.source);
  const extendPlaylist = async () => {
    setIsExtending(true);
    await playlists.extendPlaylist().finally(() => setIsExtending(false));
    // Scroll to the new tracks, which are at the end of the list.
    requestAnimationFrame(() =>
      document.getElementById("playlist-entries")?.scrollIntoView({ block: "end" }),
    );
  };
  const isEmpty = !tracks.length;
  const isAutomatic = playlists.saved.value?.automatic;
  return html`
    <${PlaylistChooser} />
    <div class="bar sticky">
      <p id="playlist-note" role="status">${!isEmpty && formatTotals(tracks)}</p>
      <${UndoButton} target=${playlists} />
      <button id="extend" title="Add ten tracks that flow on from these"
        disabled=${isEmpty || isAutomatic}
        onClick=${() => isExtending || extendPlaylist()}>Continue</button>
      <button id="download-m3u" class="primary" disabled=${isEmpty}
        onClick=${() => downloadM3u(app, name, entries)}>Save M3U</button>
    </div>
    <${ErrorNote} error=${playlists.error.value} />
    <${PlaylistNotes} />
    <${Warnings} warnings=${playlists.warnings.value} />
    <${TrackList} id="playlist-entries" label="Playlist" tracks=${entries}
      isBusy=${!playlists.isLoaded.value}
      onPlay=${playEntry} listKey=${playlists.source}
      actions=${[...(isAutomatic ? [actions.like] : editActions), actions.details]} />
  `;
}

function PlaylistNotes() {
  const { router, playlists } = useApp();
  const { automatic: isAutomatic, output } = playlists.saved.value ?? {};
  const missingCount = playlists.entries.value.filter(isMissing).length;
  const isEmpty = playlists.isLoaded.value && !isAutomatic && !playlists.entries.value.length;
  const pathLink = html`<${Link} to=${router.getLatestRoute("path")}>path between two tracks<//>`;
  const missingNote =
    `The library is missing ${formatCount(missingCount, "track")} of this playlist. ` +
    "A missing track plays again when its file is back. ";
  return html`<p class="note">
    ${isAutomatic && "This playlist is made anew from a saved search. Copy it to edit its tracks. "}
    ${output && `It is written to ${output}. `}
    ${missingCount > 0 && missingNote}
    ${isEmpty && html`Add tracks with +, or start from a ${pathLink}.`}
  </p>`;
}

async function downloadM3u({ api, notifications }, name, entries) {
  const tracks = entries.filter((entry) => !isMissing(entry));
  const response = await api.postBody("m3u", JSON.stringify({ ids: getTrackIds(tracks) }));
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: `${name}.m3u` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const omittedCount = entries.length - tracks.length + Number(response.headers.get("X-Left-Out"));
  if (!omittedCount) return;
  notifications.showMessage(
    `The file leaves out ${formatCount(omittedCount, "track")} that the library no longer has.`,
  );
}
