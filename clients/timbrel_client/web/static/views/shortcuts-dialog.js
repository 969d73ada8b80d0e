// The dialog that lists the keyboard shortcuts.

import { html } from "./components.js";

const SHORTCUTS = [
  [["/"], "Search"],
  [["1", "…", "6"], "Search, teach, playlist, library, map, tags"],
  [["↑", "↓"], "Move through tracks"],
  [["Enter", "Space"], "Play this track; pause"],
  [[",", ".", "q"], "Previous; next; the queue"],
  [["m", "a", "i"], "More like this; add to the playlist; details"],
  [["y", "n", "x"], "While teaching: yes, no, remove the answer"],
  [["[", "]", "x"], "In a playlist: earlier, later, remove"],
  [["u"], "Undo"],
  [["+", "-", "0"], "On the map: zoom; arrows move"],
];

export function ShortcutsDialog({ dialogRef }) {
  const renderKey = (name) => (name === "…" ? "to" : html`<kbd>${name}</kbd>`);
  const renderShortcut = ([keys, description]) =>
    html`<dt>${keys.map(renderKey)}</dt><dd>${description}</dd>`;
  return html`<dialog id="shortcuts" aria-labelledby="shortcuts-title" ref=${dialogRef}>
    <h2 id="shortcuts-title">Keyboard</h2>
    <dl>${SHORTCUTS.map(renderShortcut)}</dl>
    <form method="dialog"><button>Close</button></form>
  </dialog>`;
}
