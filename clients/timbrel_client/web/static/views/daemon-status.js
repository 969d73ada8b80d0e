// Descriptions of the daemon's status.

import { formatCount, formatNumber, joinParts } from "../util/format.js";
import { html, Link, useApp } from "./components.js";

const WORK_QUEUES = [
  [
    "reencoding",
    "Encoding anew",
    "The tracks are analysed for a new model. The old one answers until then.",
  ],
  ["pending", "Indexing", "Each track can be found as soon as it has been analysed."],
  [
    "refining",
    "Refining",
    "These tracks can already be found from excerpts, and are now analysed in full.",
  ],
];

/** Return {name, explanation} for `status`, and during analysis also the counts {done, total}. */
export function describeActivity(status) {
  const total = status.indexed + status.pending;
  const [field, name, explanation] = WORK_QUEUES.find(([field]) => status[field]) ?? [];
  const progress = field && { total, done: Math.max(0, total - status[field]) };
  if (status.paused) {
    return { name: "Paused", explanation: "No files are analysed until you resume.", ...progress };
  }
  if (field) return { name, explanation, ...progress };
  if (status.scanning)
    return { name: "Scanning", explanation: "Looking for new and changed files." };
  if (!status.idle) {
    const job = status.activity ?? "adding the last tracks to the index";
    return { name: "Updating the index", explanation: `The daemon is ${job}.` };
  }
  if (status.faults.length) return { name: "Needs attention", explanation: "" };
  if (status.indexed) return { name: "", explanation: "" };
  const advice = "The folders hold no audio that can be read.";
  return { name: "No music found", explanation: advice };
}

export const formatProgress = ({ name, done, total }) =>
  total ? `${name}: ${formatNumber(done)} of ${formatCount(total, "track")}` : name;

export function MissingWeights() {
  const status = useApp().daemon.status.value;
  return (
    status?.weights === false &&
    html`<p class="note">
    To search by genre, mood and instrument without teaching them, run “timbreld fetch” once.
  </p>`
  );
}

export function StatusSummary() {
  const { api, daemon } = useApp();
  const status = daemon.status.value;
  const activity = status && describeActivity(status);
  const { done, total } = activity ?? {};
  let text = daemon.outage.value ? "Not connected" : "Connecting…";
  if (total) text = formatProgress(activity);
  else if (activity) text = joinParts(formatCount(status.indexed, "track"), activity.name);
  return html`
    <${Link} id="summary" to=${{ view: "library" }} title=${activity?.explanation}>${text}<//>
    ${total > 0 && html`<progress aria-label="Indexing" max=${total} value=${done} />`}
    ${
      api.slowRequestCount.value > 0 &&
      html`<p id="slow-indicator" role="status">Waiting for the daemon…</p>`
    }
  `;
}
