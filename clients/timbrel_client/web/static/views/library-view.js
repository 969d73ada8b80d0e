// The Library view: progress, faults, files that are not indexed, duplicates and hidden tracks.

import { formatNumber, replaceBackticks } from "../util/format.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { html, Tabs, useApp } from "./components.js";
import { describeActivity, formatProgress, MissingWeights } from "./daemon-status.js";
import { DuplicatesTab } from "./duplicates.js";
import { HiddenTracksTab } from "./hidden-tracks.js";
import { useReply } from "./hooks.js";

const TRACK_STATES = ["indexed", "pending", "skipped", "unavailable"];
const MAX_FILE_COUNT = 500;
const POLL_MILLISECONDS = 2000;
const TABS = [
  { name: "Status", show: undefined, Component: StatusTab },
  { name: "Duplicates", show: "duplicates", Component: DuplicatesTab },
  { name: "Speech and noise", show: "hidden", Component: HiddenTracksTab },
];

export function LibraryView({ route }) {
  const { Component } = TABS.find(({ show }) => show === route.show) ?? TABS[0];
  const tabs = TABS.map((tab) => ({
    name: tab.name,
    to: { view: "library", show: tab.show },
    isCurrent: tab.Component === Component,
  }));
  return html`<${Tabs} label="Library" tabs=${tabs} /><${Component} />`;
}

function StatusTab() {
  const { api, daemon } = useApp();
  const status = daemon.status.value;
  if (!status) return html`<p id="activity" class="note">Not connected</p>`;
  const activity = describeActivity(status);
  const renderList = (id, texts) =>
    html`<ul id=${id} class="files">${texts.map((text) => html`<li>${text}</li>`)}</ul>`;
  const renderCount = (state) =>
    html`<div><dt>${state}</dt><dd>${formatNumber(status[state])}</dd></div>`;
  const renderFileList = (state, title) =>
    status[state] > 0 && html`<${FileList} state=${state} title=${title} count=${status[state]} />`;
  return html`
    <div class="bar">
      <p id="activity"><b>${formatProgress(activity) || "Up to date"}</b></p>
      <button id="pause" onClick=${() => api.callOperation(status.paused ? "resume" : "pause")}>
        ${status.paused ? "Resume" : "Pause"}
      </button>
      <button title="Scan the folders, and try skipped files again"
        onClick=${() => api.callOperation("rescan", { retry: true })}>Rescan</button>
    </div>
    <p class="note">${activity.explanation}</p>
    ${renderList("faults", status.faults.map(replaceBackticks))}
    <${MissingWeights} />
    <dl id="counts">${TRACK_STATES.map(renderCount)}</dl>
    <h3>Folders</h3>
    ${renderList("folders", status.folders)}
    ${renderFileList("skipped", "Skipped files")}
    ${status.paused && renderFileList("pending", "Files that wait until you resume")}
    ${renderFileList("unavailable", "Files on a disk or in a folder that is missing")}
  `;
}

function FileList({ state, title, count }) {
  const { api } = useApp();
  // The daemon has no event for a file that is renamed while it is not indexed.
  const [pollCount, setPollCount] = useState(0);
  const loadTracks = (abortSignal) =>
    api.fetchTracks("tracks", { state, count: MAX_FILE_COUNT }, abortSignal);
  const { value: tracks = [], isBusy } = useReply(loadTracks, [count, pollCount]);
  useEffect(() => {
    const timer = isBusy ? null : setTimeout(() => setPollCount(pollCount + 1), POLL_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [isBusy, pollCount]);
  return html`
    <h3>
      ${title}
      ${count > MAX_FILE_COUNT && `: the first ${MAX_FILE_COUNT} of ${formatNumber(count)}`}
    </h3>
    <ul id=${state} class="files">
      ${tracks.map(
        (track) => html`<li key=${track.id}>${track.path}<span>${track.reason}</span></li>`,
      )}
    </ul>
  `;
}
