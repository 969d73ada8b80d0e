// The map of the library, with its legend.

import { fetchMap, TagColoring } from "../map/coloring.js";
import { attachGestures } from "../map/gestures.js";
import { MapPlot } from "../map/map-plot.js";
import { describeError, isOutage } from "../util/errors.js";
import { formatCount, formatNumber } from "../util/format.js";
import { throttleCalls } from "../util/scheduling.js";
import { getTrackIds } from "../util/tracks.js";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";
import { html, IconButton, useApp } from "./components.js";
import { Captions, Tooltip } from "./map-labels.js";

const INSTRUCTIONS =
  "Map of the library. Arrows move, plus and minus zoom, and Enter plays the track in the middle.";

export function LibraryMap() {
  const { router, api, player, ringedTracks, vocabulary } = useApp();
  const canvasRef = useRef();
  const [plot, setPlot] = useState(null);
  const [hovered, setHovered] = useState({});
  const [soloTag, setSoloTag] = useState(null);
  useLayoutEffect(() => {
    const newPlot = new MapPlot(canvasRef.current);
    const onPick = async (id) => {
      const tracks = id ? await api.fetchTracksByIds([id]) : [];
      if (tracks.length) player.playTracks(tracks, 0);
    };
    const onHover = (id, position) =>
      setHovered((previous) => (previous.id === id ? previous : { id, position }));
    attachGestures(canvasRef.current, newPlot, { onPick, onHover });
    setPlot(newPlot);
  }, []);
  const [highlightedTracks, currentTrack] = [ringedTracks.value, player.track.value];
  useEffect(() => {
    plot?.setMarkedTracks({
      ringedIds: getTrackIds(highlightedTracks),
      playingIds: currentTrack ? [currentTrack.id] : [],
    });
  }, [plot, highlightedTracks, currentTrack?.id]);

  const coloring = useMemo(() => new TagColoring(), []);
  const { view, tag } = router.panelRoute.value;
  const labelingTag = view === "teach" && tag && vocabulary.findEntry(tag)?.tag;
  const legend = labelingTag
    ? [coloring.getLegendItem(labelingTag)]
    : coloring.buildLegend(vocabulary.searchableEntries.value);
  const soloLegend = legend.filter((item) => item.tag === soloTag);
  const { mapData, error } = useMapData(plot, soloLegend.length ? soloLegend : legend);

  const renderChip = ({ tag, color }) => html`<button key=${tag} aria-pressed=${tag === soloTag}
      title="Colour only this tag" onClick=${() => setSoloTag(tag === soloTag ? null : tag)}>
    <i class="swatch" style=${{ background: color }} /><span>${tag}</span>
  </button>`;
  let note = mapData ? describeMap(mapData, vocabulary) : "Drawing the map…";
  if (error) note = isOutage(error) ? "The map waits for the daemon." : describeError(error);
  return html`<section id="map" aria-label="Map">
    <div class="bar">
      <p id="map-note">${note}</p>
      <div id="zoom">
        <${IconButton} icon="plus" name="Zoom in" onClick=${() => plot.zoomBy(2)} />
        <${IconButton} icon="minus" name="Zoom out" onClick=${() => plot.zoomBy(0.5)} />
        <${IconButton} icon="fit" name="Show the whole map" onClick=${() => plot.resetCamera()} />
      </div>
    </div>
    <div id="plot-area">
      <canvas id="plot" ref=${canvasRef} class=${hovered.id ? "hovering" : null} tabindex="0"
        role="application" aria-label=${INSTRUCTIONS} />
      ${mapData && html`<${Captions} plot=${plot} tags=${mapData.tags} />`}
      ${hovered.id && html`<${Tooltip} key=${hovered.id} ...${hovered} />`}
    </div>
    <div id="legend" class="chips" role="group" aria-label="Colours">${legend.map(renderChip)}</div>
  </section>`;
}

/**
 * Keep `plot` loaded and colored by `tags`. Return {mapData: {tags, count, coloredCount}, error}.
 */
function useMapData(plot, tags) {
  const { api, daemon, vocabulary } = useApp();
  const [state, setState] = useState({});
  const latestArguments = useRef();
  latestArguments.current = { plot, tags };
  const [reloadMap] = useState(() =>
    throttleCalls(async () => {
      const { plot, tags } = latestArguments.current;
      try {
        const points = await fetchMap(
          api,
          tags.map(({ tag }) => tag),
        );
        plot.setPoints(
          points,
          tags.map(({ color }) => color),
        );
        const coloredCount = points.colors.reduce((sum, color) => sum + (color < tags.length), 0);
        setState({ mapData: { tags, count: points.ids.length, coloredCount } });
      } catch (error) {
        setState(({ mapData }) => ({ mapData, error }));
      }
    }),
  );
  useEffect(() => daemon.onChange(reloadMap), []);
  const isReady = plot && vocabulary.entries.value !== null;
  useEffect(() => void (isReady && reloadMap()), [isReady, JSON.stringify(tags)]);
  return state;
}

function describeMap({ tags, count, coloredCount }, vocabulary) {
  const summary = `${formatCount(count, "track")}. Neighbours sound alike.`;
  if (!tags.length || !count) return summary;
  if (tags.length > 1)
    return `${summary} A colour is the tag that is given to a track, or predicted to fit it best.`;
  const { tag, examples } = vocabulary.findEntry(tags[0].tag) ?? tags[0];
  const examplesText = examples ? `, going by ${formatCount(examples, "example")}` : "";
  return `${summary} “${tag}” is likely to fit ${formatNumber(coloredCount)}${examplesText}.`;
}
