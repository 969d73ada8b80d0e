// The page layout: the header, a panel beside the map, the player, and the global shortcuts.

import { describeError } from "../util/errors.js";
import { CURSOR_ROW_SELECTOR, focusWhenRendered } from "../util/focus.js";
import { useRef } from "../vendor/hooks.js";
import { html, IconButton, Link, useApp, Warnings } from "./components.js";
import { StatusSummary } from "./daemon-status.js";
import { DropZone } from "./drop-zone.js";
import { isShortcut, useKeys, useWindowEvent } from "./hooks.js";
import { LibraryMap } from "./library-map.js";
import { LibraryView } from "./library-view.js";
import { PathView } from "./path-view.js";
import { PlayerBar } from "./player-bar.js";
import { PlaylistView } from "./playlist-view.js";
import { QueueView } from "./queue-view.js";
import { useScrollRestoration } from "./scroll-restoration.js";
import { SearchView } from "./search-view.js";
import { ShortcutsDialog } from "./shortcuts-dialog.js";
import { TagsView } from "./tags-view.js";
import { TeachView } from "./teach-view.js";
import { TrackDetailsDialog } from "./track-details.js";

const ICON_URL = new URL("../icon.svg", import.meta.url).href;
/** The views that have a tab. A view's shortcut focuses its `focusSelector`. */
const TABS = [
  { view: "search", name: "Search", focusSelector: "#query" },
  { view: "teach", name: "Teach", focusSelector: `#teach-tag, #teach ${CURSOR_ROW_SELECTOR}` },
  { view: "playlist", name: "Playlist", focusSelector: `#playlist ${CURSOR_ROW_SELECTOR}` },
  { view: "library", name: "Library", focusSelector: "#pause" },
  { view: "map", name: "Map", focusSelector: "#plot" },
  { view: "tags", name: "Tags", focusSelector: "#tag-search" },
];
const PANEL_BY_VIEW = {
  search: SearchView,
  teach: TeachView,
  playlist: PlaylistView,
  library: LibraryView,
  tags: TagsView,
  path: PathView,
  queue: QueueView,
};

export function Shell() {
  const { router } = useApp();
  const shortcutsDialogRef = useRef();
  useGlobalShortcuts(() => shortcutsDialogRef.current.showModal());
  const { track } = router.route.value;
  return html`
    <header>
      <h1><img src=${ICON_URL} alt="" width="26" height="26" /><span>Timbrel</span></h1>
      <${Navigation} />
      <${StatusSummary} />
      <button id="show-shortcuts" class="icon" aria-label="Keyboard shortcuts"
        title="Keyboard shortcuts (?)"
        onClick=${() => shortcutsDialogRef.current.showModal()}>?</button>
    </header>
    <${OutageBanner} />
    <main data-view=${router.view.value}><${Panel} /><${LibraryMap} /></main>
    <${PlayerBar} />
    ${
      track
        ? html`<${TrackDetailsDialog} key=${track} id=${Number(track)}><${Toast} /><//>`
        : html`<${Toast} />`
    }
    <${DropZone} />
    <${ShortcutsDialog} dialogRef=${shortcutsDialogRef} />
  `;
}

function Navigation() {
  const { router, playlists } = useApp();
  const { view: currentView } = router.route.value;
  const entryCount = playlists.entries.value.length;
  // The tab of the current view links to its default route.
  const renderTab = ({ view, name }) => html`<${Link} data-view=${view}
      to=${view === currentView ? { view } : router.getLatestRoute(view)}
      aria-current=${view === currentView && "page"}>
    ${name}
    ${view === "playlist" && entryCount > 0 && html`<span class="count">${entryCount}</span>`}
  <//>`;
  return html`<nav aria-label="Views">${TABS.map(renderTab)}</nav>`;
}

function Panel() {
  const route = useApp().router.panelRoute.value;
  const panelRef = useRef();
  useScrollRestoration(panelRef);
  return html`<section id=${route.view} class="panel" aria-label=${route.view} ref=${panelRef}>
    <div class="view"><${PANEL_BY_VIEW[route.view]} route=${route} /></div>
  </section>`;
}

function OutageBanner() {
  const error = useApp().daemon.outage.value;
  return error && html`<p id="outage" role="alert">${describeError(error)}</p>`;
}

function Toast() {
  const { notifications } = useApp();
  const { text, action } = notifications.current.value ?? {};
  const warnings = notifications.warnings.value;
  const runAction = () => {
    notifications.dismissMessage();
    action.run();
  };
  return html`<p id="toast" role="status">
    ${text && html`<span>${text}</span>`}
    ${action && html`<button onClick=${runAction}>${action.name}</button>`}
  </p>
  ${
    warnings.length > 0 &&
    html`<div id="warnings">
      <div><${Warnings} warnings=${warnings} /></div>
      <${IconButton} icon="close" name="Dismiss" onClick=${() => notifications.dismissWarnings()} />
    </div>`
  }`;
}

function useGlobalShortcuts(showShortcuts) {
  const { actions, router, player, inputTracker } = useApp();
  const createViewOpener =
    ({ view, focusSelector }) =>
    () => {
      router.navigate(router.getLatestRoute(view));
      focusWhenRendered(focusSelector);
    };
  const bindToCurrentTrack =
    ({ run }) =>
    () =>
      player.track.value && run(player.track.value);
  useKeys({
    ...Object.fromEntries(TABS.map((tab, index) => [index + 1, createViewOpener(tab)])),
    ...Object.fromEntries(
      Object.values(actions).map((action) => [action.key, bindToCurrentTrack(action)]),
    ),
    "/": createViewOpener(TABS[0]),
    "?": showShortcuts,
    q: createViewOpener({ view: "queue", focusSelector: `#queue ${CURSOR_ROW_SELECTOR}` }),
    ",": () => player.playPrevious(),
    ".": () => player.playNext(),
  });
  // Space activates a control that was focused with Tab, but not one that was clicked.
  const togglesPlayback = (event) =>
    event.key === " " &&
    isShortcut(event) &&
    (inputTracker.isFocusFromPointer || !event.target.matches("button, summary, [type=checkbox]"));
  useWindowEvent("keyup", (event) => togglesPlayback(event) && event.preventDefault());
  useWindowEvent("keydown", (event) => {
    if (event.key === "Escape" && event.target.matches("input")) {
      event.preventDefault(); // which would clear a search input
      event.target.blur();
    } else if (togglesPlayback(event)) {
      event.preventDefault();
      if (!event.repeat) player.togglePlayback();
    }
  });
}
