// The drop target for audio files, which covers the whole page.

import { useState } from "../vendor/hooks.js";
import { html, useApp } from "./components.js";
import { useWindowEvent } from "./hooks.js";

export function DropZone() {
  const { clips } = useApp();
  const [isDragging, setIsDragging] = useState(false);
  useWindowEvent("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setIsDragging(true);
  });
  useWindowEvent("drop", (event) => {
    setIsDragging(false);
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    clips.searchByFile(event.dataTransfer.files[0]);
  });
  if (!isDragging) return null;
  return html`<p id="drop-zone" onDragLeave=${() => setIsDragging(false)}>
    Drop a clip of up to ${clips.sizeLimitText} to find music like it
  </p>`;
}
