// Overlays of the map: tag captions, and the tooltip of the hovered track.

import { layOutCaptions } from "../map/caption-layout.js";
import { formatTrackName } from "../util/format.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { html, useApp } from "./components.js";

const LAYOUT_DELAY_MILLISECONDS = 120;
const HOVER_DELAY_MILLISECONDS = 30;

/** The captions of `tags`. They move with `plot`, and are laid out again once it stops moving. */
export function Captions({ plot, tags }) {
  const rootRef = useRef();
  const [positionByTag, setPositionByTag] = useState(new Map());
  const transform = plot.transform.value;
  // The cleanup of useEffect runs a frame late, when its timer could measure other captions.
  useLayoutEffect(() => {
    const timer = setTimeout(() => {
      const { clientWidth, clientHeight, children } = rootRef.current;
      if (!transform || !clientWidth) return;
      const widths = [...children].map((element) => element.offsetWidth);
      const captions = layOutCaptions(plot.points, transform, [clientWidth, clientHeight], widths);
      const toMapPosition = ({ x, y }) => [
        (x - transform.left) / transform.scale,
        (y - transform.top) / transform.scale,
      ];
      setPositionByTag(
        new Map(captions.map((caption) => [tags[caption.tagIndex].tag, toMapPosition(caption)])),
      );
    }, LAYOUT_DELAY_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [transform, tags]);
  const renderCaption = ({ tag, color }) => {
    const [x, y] = positionByTag.get(tag) ?? [];
    const style =
      x === undefined
        ? { visibility: "hidden" }
        : {
            left: `${x * transform.scale + transform.left}px`,
            top: `${y * transform.scale + transform.top}px`,
          };
    return html`<span key=${tag} style=${{ ...style, "--color": color }}>${tag}</span>`;
  };
  return html`<div id="captions" aria-hidden="true" ref=${rootRef}>
    ${tags.map(renderCaption)}
  </div>`;
}

export function Tooltip({ id, position: [x, y] }) {
  const { api } = useApp();
  const tooltipRef = useRef();
  const [track, setTrack] = useState(null);
  useEffect(() => {
    // The banner reports an outage, so a failure is ignored here.
    const loadTrack = () =>
      api.fetchTracksByIds([id]).then(
        ([loadedTrack]) => setTrack(loadedTrack),
        () => {},
      );
    const timer = setTimeout(loadTrack, HOVER_DELAY_MILLISECONDS);
    return () => clearTimeout(timer);
  }, []);
  useLayoutEffect(() => {
    if (!track) return;
    const { style, offsetWidth, parentElement } = tooltipRef.current;
    style.left = `${Math.min(x + 12, parentElement.clientWidth - offsetWidth - 6)}px`;
    style.top = `${Math.max(6, y - 38)}px`;
  }, [track]);
  return track && html`<p id="tooltip" ref=${tooltipRef}>${formatTrackName(track)}</p>`;
}
