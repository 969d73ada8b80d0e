// Loading of the map, and assignment of colors to tags.

import { catchErrorCode } from "../util/errors.js";

// Medium lightness contrasts with both the light and the dark theme.
const PALETTE = [
  "#ec7333", "#3d8fe6", "#25ab7b", "#d8569f", "#9570ea",
  "#d5a412", "#1fb2c9", "#dc4650", "#84ad2e", "#a9795a",
];
const BYTES_PER_TRACK = 13;

export class TagColoring {
  #colorByTag = new Map();

  /** Return {tag, color} for the first learned tags of `entries`, or else for built-in tags. */
  buildLegend(entries) {
    const learnedEntries = entries.filter((entry) => entry.examples);
    const tags = (learnedEntries.length ? learnedEntries : entries)
      .slice(0, PALETTE.length)
      .map(({ tag }) => tag);
    // A tag keeps its color when new labels change the order of `entries`.
    const retainedColors = new Map([...this.#colorByTag].filter(([tag]) => tags.includes(tag)));
    const unusedColors = PALETTE.filter((color) => ![...retainedColors.values()].includes(color));
    this.#colorByTag = new Map(
      tags.map((tag) => [tag, retainedColors.get(tag) ?? unusedColors.shift()]),
    );
    return tags.map((tag) => this.getLegendItem(tag));
  }

  getLegendItem(tag) {
    return { tag, color: this.#colorByTag.get(tag) ?? PALETTE[0] };
  }
}

/** Return the typed arrays {ids, positions, colors}. A color is an index into `tags`, or 255. */
export async function fetchMap(api, tags) {
  const requestMap = (tags) => api.postBody("map", JSON.stringify({ tags }));
  // A tag may have been deleted since the vocabulary was loaded.
  const response =
    (await requestMap(tags).catch(catchErrorCode("unknown_tag", null))) ?? (await requestMap([]));
  const buffer = await response.arrayBuffer();
  const count = buffer.byteLength / BYTES_PER_TRACK;
  return {
    ids: new Uint32Array(buffer, 0, count),
    positions: new Float32Array(buffer, 4 * count, 2 * count),
    colors: new Uint8Array(buffer, 12 * count, count),
  };
}
