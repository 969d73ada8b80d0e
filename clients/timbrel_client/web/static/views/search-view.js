// The Search view, for queries by tags, by names, by a track or by a clip.

import { buildFilter, FILTER_FIELDS } from "../state/search-filters.js";
import { CURSOR_ROW_SELECTOR, focusWhenRendered } from "../util/focus.js";
import { formatNumber, formatTrackName } from "../util/format.js";
import { getFillerText, isName, normalizeDashes } from "../util/query-editing.js";
import { useEffect, useRef, useState } from "../vendor/hooks.js";
import {
  createSubmitHandler,
  ErrorNote,
  html,
  Icon,
  IconButton,
  Link,
  PLAIN_TEXT_ATTRIBUTES,
  Tabs,
  useApp,
  Warnings,
} from "./components.js";
import { MissingWeights } from "./daemon-status.js";
import { FilterForm } from "./filter-form.js";
import { MAX_LIST_LENGTH, useGrowingList, useReply, useRingedTracks } from "./hooks.js";
import {
  IgnoredTermNote,
  InterpretationChips,
  TagSuggestions,
  UnknownTagNote,
  UnreliableTagNote,
} from "./query-chips.js";
import { TrackList } from "./track-list.js";

const RINGED_TRACK_COUNT = 10;
const MAX_QUERY_LENGTH = 2000;
/** The limit of `words` in the `tracks` operation. */
const MAX_NAME_LENGTH = 1000;
const TERM_WARNING_CODES = ["ignored_words", "weak_matches"];

export function SearchView({ route }) {
  const app = useApp();
  const { actions, router } = app;
  const hasSeed = Boolean(route.like || route.clip);
  // A seed's tags use a separate route field, so that `q` is restored when the seed is cleared.
  const queryField = hasSeed ? "tags" : "q";
  const text = route[queryField] ?? "";
  const request = {
    like: route.like,
    clip: route.clip,
    text: text.trim(),
    filter: buildFilter(route),
  };
  const loadResults = (count, abortSignal) => fetchResults(app, request, count, abortSignal);
  const { value, error, isBusy, loadMore, serializedKey } = useGrowingList(loadResults, request, {
    loadsOnce: Boolean(route.clip),
  });
  const [soundTracks, nameTracks] = [value?.sound?.tracks ?? [], value?.names?.tracks ?? []];
  const [query, terms] = [value?.query ?? "", value?.sound?.interpretation ?? []];
  const defaultTab = isNameQuery(query, terms) ? "names" : "sound";
  const showsNames =
    !soundTracks.length || ((route.show ?? defaultTab) === "names" && nameTracks.length > 0);
  const showsInterpretation = terms.length > 0 && !(showsNames && nameTracks.length);
  const tracks = showsNames ? nameTracks : soundTracks;
  const searchResults = hasSeed || request.text ? tracks : [];
  useRingedTracks(searchResults.slice(0, RINGED_TRACK_COUNT));
  useEffect(() => void (app.searchResults.value = searchResults), [value, showsNames]);

  const setText = (text) => router.updateRoute({ [queryField]: text, show: null });
  // The daemon may stop counting names once it has filled the page.
  const nameCountText =
    nameTracks.length &&
    formatNumber(value.names.total) + (nameTracks.length < value.count ? "" : "+");
  const tabs = [
    { name: "By sound", to: { ...route, show: "sound" }, isCurrent: !showsNames },
    { name: `By name (${nameCountText})`, to: { ...route, show: "names" }, isCurrent: showsNames },
  ];
  let title = request.text ? tabs[1].name : "From your library";
  if (!showsNames) title = "By sound";
  const hasBothResults = soundTracks.length > 0 && nameTracks.length > 0;
  const warnings = [value?.sound, value?.names]
    .flatMap((reply) => reply?.warnings ?? [])
    .filter(({ code }) => showsInterpretation || !TERM_WARNING_CODES.includes(code));
  const hasNoResults = value && !isBusy && !tracks.length;
  return html`
    <${SearchBox} route=${route} queryField=${queryField} />
    ${hasSeed && html`<${SeedBanner} route=${route} />`}
    ${
      showsInterpretation &&
      html`<${InterpretationChips} query=${query} terms=${terms} isBusy=${isBusy}
        setText=${setText} />`
    }
    <${TagSuggestions} text=${text} query=${query} terms=${isBusy ? [] : terms} setText=${setText}
      unknownTagError=${isBusy || nameTracks.length ? null : value?.unknownTagError} />
    ${!hasSeed && !text && html`<${Introduction} />`}
    ${route.clip && isBusy && html`<p class="note" role="status">Analysing the clip…</p>`}
    <div id="search-note">
      <${ErrorNote} error=${!isBusy && error} />
      <${Warnings} warnings=${isBusy ? [] : warnings} />
      ${hasNoResults && html`<${NoResults} request=${request} reply=${value} setText=${setText} />`}
      ${showsInterpretation && html`<${IgnoredTermNote} terms=${terms} />`}
      ${!showsNames && html`<${UnreliableTagNote} terms=${value.sound.terms ?? []} />`}
    </div>
    ${hasBothResults && html`<${Tabs} label="Results" tabs=${tabs} />`}
    ${!hasBothResults && tracks.length > 0 && html`<h3>${title}</h3>`}
    <${TrackList} id=${showsNames ? "by-name" : "by-sound"} label=${title} tracks=${tracks}
      isBusy=${isBusy}
      listKey=${`${serializedKey} ${showsNames}`} loadMore=${loadMore}
      actions=${Object.values(actions)} />
    ${tracks.length >= MAX_LIST_LENGTH && html`<p class="note">The list is cut short here.</p>`}
  `;
}

/** Return whether `query`, with the interpretation `terms`, is more likely a name than a sound. */
const isNameQuery = (query, terms) =>
  /\d/.test(getFillerText(query, terms)) ||
  terms.some(
    (term) =>
      term.type === "ignored" ||
      term.source === "encoder" ||
      term.corrected_from ||
      (isName(term) && !term.seed),
  );

/** Return {query, sound, names, unknownTagError}: the query as sent, and both searches' results. */
async function fetchResults({ api, clips }, { like, clip, text, filter }, count, abortSignal) {
  const fields = { query: /[^\s,;"-]/.test(text) ? normalizeDashes(text) : null, filter, count };
  const searchBySound = async () => {
    if (clip && clips.getFile(clip)) {
      const query = new URLSearchParams({ fields: JSON.stringify(fields) });
      return (await api.postBody(`clip?${query}`, clips.getFile(clip), abortSignal)).json();
    }
    if (clip || (!like && !fields.query)) return null;
    return api.sendRequest(
      "search",
      { ...fields, seeds: like ? [Number(like) || 0] : [] },
      abortSignal,
    );
  };
  const searchByName = () =>
    api.sendRequest(
      "tracks",
      { words: text || null, state: "indexed", filter, count },
      abortSignal,
    );
  const [soundOutcome, namesOutcome] = await Promise.allSettled([
    searchBySound(),
    like || clip || text.length > MAX_NAME_LENGTH ? null : searchByName(),
  ]);
  const unknownTagError = soundOutcome.reason?.code === "unknown_tag" ? soundOutcome.reason : null;
  const failure =
    namesOutcome.reason ??
    (unknownTagError || namesOutcome.value?.tracks.length ? null : soundOutcome.reason);
  if (failure) throw failure;
  const [sound, names] = [soundOutcome.value, namesOutcome.value];
  return { query: fields.query, sound, names, unknownTagError };
}

function SearchBox({ route, queryField }) {
  const { router, clips } = useApp();
  const fileInputRef = useRef();
  const activeFilterCount = FILTER_FIELDS.filter((field) => route[field]).length;
  const [showsFilters, setShowsFilters] = useState(activeFilterCount > 0);
  const placeholder = queryField === "q" ? "A sound, a mood, an artist or a title" : "…but calmer";
  const focusListOnArrowDown = (event) => {
    if (event.key !== "ArrowDown") return;
    event.preventDefault();
    focusWhenRendered(`#search ${CURSOR_ROW_SELECTOR}`);
  };
  const handleFileChange = ({ target }) => {
    if (target.files.length) clips.searchByFile(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
  return html`
    <form class="sticky" role="search" onSubmit=${createSubmitHandler(() => router.endTyping())}>
      <input id="query" type="search" aria-label=${placeholder} placeholder=${placeholder}
        ...${PLAIN_TEXT_ATTRIBUTES}
        maxlength=${MAX_QUERY_LENGTH} value=${route[queryField] ?? ""}
        onKeyDown=${focusListOnArrowDown} onBlur=${() => router.endTyping()}
        onInput=${({ target }) =>
          router.updateWhileTyping({ [queryField]: target.value, show: null })} />
      <button type="button" aria-label="Filters" title="Filters" aria-expanded=${showsFilters}
          onClick=${() => setShowsFilters(!showsFilters)}>
        <${Icon} name="filter" />
        ${activeFilterCount > 0 && html`<span class="count">${activeFilterCount}</span>`}
      </button>
      <button type="button" aria-label="Clip"
        title="Search by an audio file, or drop one on the page"
          onClick=${() => fileInputRef.current.click()}>
        <${Icon} name="clip" /><span class="wide-only">Clip</span>
      </button>
      <input id="clip" type="file" hidden ref=${fileInputRef} onChange=${handleFileChange} />
    </form>
    ${showsFilters && html`<${FilterForm} route=${route} />`}
  `;
}

function SeedBanner({ route }) {
  const { router, api } = useApp();
  const loadSeed = async (abortSignal) =>
    route.like ? api.fetchTracksByIds([Number(route.like) || 0], abortSignal) : [];
  const { value, isBusy } = useReply(loadSeed, route.like ?? null);
  const name = route.clip ?? (!isBusy && value?.[0] ? formatTrackName(value[0]) : "");
  const clearSeed = () => {
    router.updateRoute({ like: null, clip: null, tags: null });
    focusWhenRendered("#query");
  };
  return html`<p id="seed" class="selection">
    <span>More like</span><b>${name}</b>
    <${IconButton} icon="close" name="Stop searching by this example" onClick=${clearSeed} />
  </p>`;
}

const Introduction = () => html`<p class="note">
  Describe what you want to hear, as in “calm jazz, no vocals”. ${" "}
  <${Link} to=${{ view: "tags" }}>All words<//> ${" · "}
  <${Link} to=${{ view: "path" }}>Path between two tracks<//> ${" · "}
  <${Link} to=${{ view: "library", show: "duplicates" }}>Duplicates<//>
</p><${MissingWeights} />`;

function NoResults({ request: { like, clip, text, filter }, reply, setText }) {
  const { unknownTagError, names } = reply;
  const { clips } = useApp();
  const hasSeed = Boolean(like || clip);
  const hasFilter = Object.keys(filter).length > 0;
  if (unknownTagError) {
    return html`<${UnknownTagNote} text=${text} error=${unknownTagError}
        nameSuggestions=${names?.suggestions ?? []} hasSeed=${hasSeed} setText=${setText} />
      ${hasFilter && !hasSeed && html`<p class="note">The filters may be hiding a name.</p>`}`;
  }
  let message = text || hasSeed ? "Nothing matches." : "No track is indexed yet.";
  if (hasFilter) message = "Nothing matches with these filters.";
  if (clip && !clips.getFile(clip))
    message = "A clip is not kept through a reload. Choose it again.";
  return html`<p class="note" role="status">${message}</p>`;
}
