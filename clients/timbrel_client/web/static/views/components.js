// The template tag, the application context, and small shared components.
//
// Template values are inserted only as text nodes and attributes, never as markup.

import { describeError, isOutage } from "../util/errors.js";
import { formatSentence, replaceBackticks } from "../util/format.js";
import { useContext } from "../vendor/hooks.js";
import htm from "../vendor/htm.js";
import { createContext, h } from "../vendor/preact.js";
import "../vendor/signals.js"; // re-renders a component when a signal that it read changes
import { ICONS } from "./icons.js";

export const html = htm.bind(h);
export const AppContext = createContext();
export const useApp = () => useContext(AppContext);

export function Icon({ name }) {
  const { stroked, filled } = ICONS[name];
  return html`<svg viewBox="0 0 24 24" aria-hidden="true">
    ${stroked && html`<path d=${stroked} />`}
    ${filled && html`<path d=${filled} fill="currentColor" />`}
  </svg>`;
}

export function IconButton({ icon, name, shortcut, class: extraClass = "", ...attributes }) {
  const title = shortcut ? `${name} (${shortcut})` : name;
  return html`<button type="button" class="icon ${icon} ${extraClass}" aria-label=${name}
      title=${title} ...${attributes}>
    <${Icon} name=${icon} />
  </button>`;
}

/** A <select> whose `options` are [value, text] pairs. */
export function Select({ label, options, onSelect, ...attributes }) {
  return html`<select aria-label=${label} onChange=${({ target }) => onSelect(target.value)}
    ...${attributes}>
    ${options.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
  </select>`;
}

/** `target` has a `history` stack and an `undo()` method. */
export const UndoButton = ({ target }) =>
  html`<button title="Undo (u)" disabled=${!target.history.lastStep}
    onClick=${() => target.undo()}>Undo</button>`;

export function AddAllButton({ tracks }) {
  const { playlists } = useApp();
  return html`<button disabled=${!tracks.length} onClick=${() => playlists.addTracks(tracks)}>
    Add all to the playlist
  </button>`;
}

/** A link to the route `to`, which can also be opened in a new tab. */
export function Link({ to, children, ...attributes }) {
  const { router } = useApp();
  const handleClick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    router.navigate(to);
  };
  return html`<a href=${router.getHref(to)} onClick=${handleClick}
    ...${attributes}>${children}</a>`;
}

/** Links between the tabs of a view. Each of `tabs` is {name, to, isCurrent}. */
export function Tabs({ label, tabs }) {
  return html`<div class="tabs" role="group" aria-label=${label}>
    ${tabs.map(
      ({ name, to, isCurrent }) => html`<${Link} to=${to} aria-current=${isCurrent}>${name}<//>`,
    )}
  </div>`;
}

/** The description of `error`. After an outage, requests are repeated automatically. */
export function ErrorNote({ error }) {
  const { daemon } = useApp();
  if (!error) return null;
  const isPermanent = ["unknown_track", "unreadable", "bad_request"].includes(error.code);
  return html`<p class="note" role="status">
    ${isOutage(error) ? "The daemon did not answer." : describeError(error)} ${" "}
    ${
      !isPermanent &&
      html`<button class="link" onClick=${() => daemon.notifyChange()}>Try again</button>`
    }
  </p>`;
}

/** The `warnings` of the replies that a view shows, each message once. */
export function Warnings({ warnings }) {
  const messages = new Set(
    warnings.map(({ message }) => formatSentence(replaceBackticks(message))),
  );
  return [...messages].map((message) => html`<p class="note warning" role="status">${message}</p>`);
}

/** Return a submit handler that calls `onSubmit` instead of submitting the form. */
export const createSubmitHandler = (onSubmit) => (event) => {
  event.preventDefault();
  onSubmit();
};

/** Attributes that turn off the browser's text correction, for inputs of tags and names. */
export const PLAIN_TEXT_ATTRIBUTES = {
  autocomplete: "off",
  autocapitalize: "off",
  spellcheck: false,
};
