// Groups of files that hold the same recording.

import { formatCount, joinParts } from "../util/format.js";
import { useMemo } from "../vendor/hooks.js";
import { ErrorNote, html, useApp } from "./components.js";
import { useGrowingList } from "./hooks.js";
import { TrackList } from "./track-list.js";

export function DuplicatesTab() {
  const { actions, api } = useApp();
  const loadGroups = (count, abortSignal) =>
    api.callOperation("duplicates", { count }, abortSignal);
  const { value, error, isBusy, loadMore } = useGrowingList(loadGroups, "duplicates", {
    isThrottled: true,
  });
  const groups = value?.groups ?? [];
  const tracks = useMemo(
    () =>
      groups.flatMap((group) =>
        group.map((track, index) => ({ ...track, startsGroup: index === 0 })),
      ),
    [value],
  );
  let summary = isBusy ? "Comparing the tracks…" : "";
  if (value) summary = `${formatCount(value.total, "recording")} with more than one copy.`;
  return html`
    <p class="note" role="status">${summary}</p>
    <${ErrorNote} error=${error} />
    <${TrackList} id="duplicates" label="Duplicates" tracks=${tracks} getSubtitle=${describeFile}
      loadMore=${() => loadMore(groups.length)} actions=${[actions.details]} />
  `;
}

/** Return a file's size and the last components of its `path`, which distinguish copies. */
function describeFile({ path, size }) {
  const megabytes = size && `${(size / 1e6).toFixed(1)} MB`;
  return joinParts(megabytes, path.split("/").slice(-3).join("/"));
}
