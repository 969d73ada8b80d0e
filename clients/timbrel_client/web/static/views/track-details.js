// The dialog with the details of one track.

import { ALL_KINDS } from "../state/search-filters.js";
import { catchErrorCode } from "../util/errors.js";
import { formatDuration, formatPercent, joinParts } from "../util/format.js";
import { quoteTag } from "../util/tag-names.js";
import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { ErrorNote, html, Icon, IconButton, Link, useApp } from "./components.js";
import { Cover } from "./cover.js";
import { useReply } from "./hooks.js";
import { Meter } from "./track-row.js";

const MAX_TAG_COUNT = 12;
const MIN_TAG_PROBABILITY = 0.2;

export function TrackDetailsDialog({ id, children }) {
  const { router, api } = useApp();
  const dialogRef = useRef();
  useLayoutEffect(() => {
    const dialog = dialogRef.current;
    dialog.showModal();
    return () => dialog.close(); // which restores the focus
  }, []);
  const loadDetails = async (abortSignal) => {
    const [track] =
      Number.isSafeInteger(id) && id > 0 ? await api.fetchTracksByIds([id], abortSignal) : [];
    const returnNoTags = catchErrorCode("not_ready", { tags: [] });
    const tagResult =
      track && (await api.callOperation("tags", { track: id }, abortSignal).catch(returnNoTags));
    return {
      track,
      tags: tagResult?.tags
        .filter((tag) => tag.probability >= MIN_TAG_PROBABILITY)
        .slice(0, MAX_TAG_COUNT),
    };
  };
  const { value, error } = useReply(loadDetails, id);
  const closeDialog = (event) => {
    event.preventDefault();
    router.closeDetails();
  };
  return html`<dialog id="details" aria-label="Details" ref=${dialogRef} onCancel=${closeDialog}
      onClick=${(event) => event.target === dialogRef.current && closeDialog(event)}>
    <div class="details-content">
      <${IconButton} icon="close" name="Close" shortcut="Esc" onClick=${closeDialog} />
      <${ErrorNote} error=${error} />
      ${value && !value.track && html`<p class="note">That track is no longer in the library.</p>`}
      ${value?.track && html`<${TrackDetails} ...${value} />`}
    </div>
    ${children}
  </dialog>`;
}

function TrackDetails({ track, tags }) {
  const { actions, router, notifications, player } = useApp();
  const { queue } = player;
  const playNext = () => {
    queue.insertTrack(queue.index.value + 1, track);
    notifications.showMessage(`“${track.title}” plays next.`);
  };
  const properties = {
    Album: joinParts(track.album, track.album_artist !== track.artist && track.album_artist),
    Number: joinParts(
      track.disc_number && `disc ${track.disc_number}`,
      track.track_number && `track ${track.track_number}`,
    ),
    Year: track.year,
    Length: formatDuration(track.duration),
    Tempo: track.bpm && `${Math.round(track.bpm)} BPM`,
    Key: joinParts(track.key, track.camelot),
    File: track.path,
    Problem: track.reason ?? player.failureReasons.value.get(track.id),
  };
  const pathRoute = router.getLatestRoute("path");
  return html`
    <div class="heading">
      <${Cover} track=${track} />
      <div><h2>${track.title}</h2><p>${track.artist}</p></div>
    </div>
    <div class="buttons">
      <button class="primary" onClick=${() => player.playTracks([track], 0)}>
        <${Icon} name="play" />Play
      </button>
      <button onClick=${playNext}>Play next</button>
      ${[actions.like, actions.add].map(
        ({ icon, name, run }) =>
          html`<button onClick=${() => run(track)}><${Icon} name=${icon} />${name}</button>`,
      )}
      <${Link} class="button" to=${{ ...pathRoute, from: track.id }}>Path from here<//>
      <${Link} class="button" to=${{ ...pathRoute, to: track.id }}>Path to here<//>
    </div>
    <dl>
      ${Object.entries(properties).map(renderProperty)}
      ${track.kind && html`<dt>Kind</dt><dd><${KindSelector} track=${track} /></dd>`}
    </dl>
    ${
      tags.length > 0 &&
      html`<h3>Likeliest tags</h3><ul class="tag-scores">${tags.map(renderTagScore)}</ul>`
    }
  `;
}

function KindSelector({ track }) {
  const app = useApp();
  const renderKindButton = (kind) => html`<button aria-pressed=${kind === track.kind}
    onClick=${() => app.setKind(track, kind)}>${kind}</button>`;
  return html`<div class="chips" role="group" aria-label="Kind">
    ${ALL_KINDS.map(renderKindButton)}
    <button class="link" onClick=${() => app.setKind(track, null)}>as detected</button>
  </div>`;
}

const renderProperty = ([name, value]) => Boolean(value) && html`<dt>${name}</dt><dd>${value}</dd>`;

const renderTagScore = ({ tag, source, probability }) => html`<li>
  <${Link} to=${{ view: "search", q: quoteTag(tag) }}>${tag}<//>
  <span>${source}</span>
  <${Meter} value=${probability} name="Fit" />
  <span class="time">${formatPercent(probability)}</span>
</li>`;
