// Stabilization of the map. The daemon recomputes the layout as the library grows, and a new layout
// may be rotated, reflected and rearranged.

const MAX_ANCHOR_COUNT = 1000;
/** The daemon's new layout is adopted when the track count has grown by this factor. */
const RELAYOUT_GROWTH_FACTOR = 2;

export class StableLayout {
  #previous = null;
  #countAtLastLayout = 0;

  /**
   * Return the positions at which to draw the tracks `ids`. Known tracks keep their positions, and
   * new ones go beside their neighbors. With `isLocked`, RELAYOUT_GROWTH_FACTOR does not apply.
   */
  stabilizePositions({ ids, positions }, isLocked) {
    const previous = this.#previous;
    const previousIndexById = new Map();
    previous?.ids.forEach((id, index) => previousIndexById.set(id, index));
    const indexPairs = []; // [index, previous index]
    ids.forEach(
      (id, index) =>
        previousIndexById.has(id) && indexPairs.push([index, previousIndexById.get(id)]),
    );
    let result = positions;
    if (indexPairs.length) result = alignPositions(positions, previous.positions, indexPairs);
    if (
      indexPairs.length &&
      (isLocked || ids.length < RELAYOUT_GROWTH_FACTOR * this.#countAtLastLayout)
    ) {
      result = anchorPositions(result, previous.positions, indexPairs);
    } else this.#countAtLastLayout = ids.length;
    this.#previous = { ids, positions: result };
    return result;
  }
}

/** Return `positions`, rotated or reflected to fit `previousPositions` (orthogonal Procrustes). */
function alignPositions(positions, previousPositions, indexPairs) {
  let [xx, xy, yx, yy] = [0, 0, 0, 0];
  for (const [index, previousIndex] of indexPairs) {
    xx += positions[2 * index] * previousPositions[2 * previousIndex];
    xy += positions[2 * index] * previousPositions[2 * previousIndex + 1];
    yx += positions[2 * index + 1] * previousPositions[2 * previousIndex];
    yy += positions[2 * index + 1] * previousPositions[2 * previousIndex + 1];
  }
  const flip = xx * yy < xy * yx ? -1 : 1;
  const angle = Math.atan2(xy - flip * yx, xx + flip * yy);
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const result = new Float32Array(positions.length);
  for (let index = 0; index < positions.length; index += 2) {
    const [x, y] = [positions[index], flip * positions[index + 1]];
    result[index] = cos * x - sin * y;
    result[index + 1] = sin * x + cos * y;
  }
  return result;
}

/** Return known tracks at `previousPositions`, and shift each new one with its nearest anchor. */
function anchorPositions(positions, previousPositions, indexPairs) {
  const result = new Float32Array(positions.length).fill(NaN);
  for (const [index, previousIndex] of indexPairs) {
    result[2 * index] = previousPositions[2 * previousIndex];
    result[2 * index + 1] = previousPositions[2 * previousIndex + 1];
  }
  const stride = Math.ceil(indexPairs.length / MAX_ANCHOR_COUNT);
  const anchors = indexPairs.filter((_, index) => index % stride === 0).map(([index]) => 2 * index);
  for (let index = 0; index < positions.length; index += 2) {
    if (!Number.isNaN(result[index])) continue;
    let [nearestAnchor, minDistance] = [0, Infinity];
    for (const anchor of anchors) {
      const distance =
        (positions[anchor] - positions[index]) ** 2 +
        (positions[anchor + 1] - positions[index + 1]) ** 2;
      if (distance < minDistance) [nearestAnchor, minDistance] = [anchor, distance];
    }
    result[index] = result[nearestAnchor] + positions[index] - positions[nearestAnchor];
    result[index + 1] =
      result[nearestAnchor + 1] + positions[index + 1] - positions[nearestAnchor + 1];
  }
  return result;
}
