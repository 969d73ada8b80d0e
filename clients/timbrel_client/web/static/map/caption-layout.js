// Layout of the map's captions: near their tag's dots, and clear of other dots and captions.

const CELL_PIXELS = 8; // the side of a grid cell
const CAPTION_HEIGHT_CELLS = 3;
const NEIGHBORHOOD_CELLS = 5; // the distance up to which a dot counts as nearby
const MAX_SAMPLED_DOTS = 10_000;

/**
 * Return {tagIndex, x, y} for each caption that fits, with its center in CSS pixels. `widths` has
 * the width of each tag's caption, and `transform` maps `points` to CSS pixels.
 */
export function layOutCaptions(points, transform, [width, height], widths) {
  const [columnCount, rowCount] = [
    Math.floor(width / CELL_PIXELS),
    Math.floor(height / CELL_PIXELS),
  ];
  const { gridByTag, coloredGrid, totalGrid } = countDots(
    points,
    transform,
    columnCount,
    rowCount,
    widths.length,
  );
  const occupiedBoxes = [];
  const tagIndices = [...widths.keys()].sort((a, b) => gridByTag[b].total - gridByTag[a].total);
  const captions = [];
  for (const tagIndex of tagIndices.filter((index) => gridByTag[index].total)) {
    const [tagGrid, widthCells] = [
      gridByTag[tagIndex],
      Math.ceil(widths[tagIndex] / CELL_PIXELS) + 1,
    ];
    let best = { score: 0 };
    for (let top = 0; top + CAPTION_HEIGHT_CELLS <= rowCount; top++) {
      for (let left = 0; left + widthCells <= columnCount; left++) {
        const box = [left, top, left + widthCells, top + CAPTION_HEIGHT_CELLS];
        const nearbyCount = tagGrid.sumBox(box, NEIGHBORHOOD_CELLS) + tagGrid.sumBox(box, 2);
        if (nearbyCount <= best.score) continue;
        const countOtherDots = (margin) =>
          coloredGrid.sumBox(box, margin) - tagGrid.sumBox(box, margin);
        // The penalty is capped, so that in a dense region a caption may cover its tag's dots.
        const occlusionPenalty = Math.min(3 * totalGrid.sumBox(box, 0), nearbyCount / 2);
        const score =
          nearbyCount -
          occlusionPenalty -
          countOtherDots(2) -
          (30 * countOtherDots(0)) / (1 + tagGrid.sumBox(box, 0) / 10);
        if (score > best.score && !occupiedBoxes.some((other) => boxesOverlap(box, other)))
          best = { score, box };
      }
    }
    if (!best.box) continue;
    occupiedBoxes.push(best.box);
    const [left, top] = best.box;
    captions.push({
      tagIndex,
      x: (left + widthCells / 2) * CELL_PIXELS,
      y: (top + CAPTION_HEIGHT_CELLS / 2) * CELL_PIXELS,
    });
  }
  return captions;
}

const boxesOverlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

function countDots({ positions, colors }, { scale, left, top }, columnCount, rowCount, tagCount) {
  const createGrid = () => new SummedAreaTable(columnCount, rowCount);
  const [gridByTag, coloredGrid, totalGrid] = [
    Array.from({ length: tagCount }, createGrid),
    createGrid(),
    createGrid(),
  ];
  const visibleDots = [];
  for (let index = 0; index < colors.length; index++) {
    const column = Math.floor((positions[2 * index] * scale + left) / CELL_PIXELS);
    const row = Math.floor((positions[2 * index + 1] * scale + top) / CELL_PIXELS);
    if (column >= 0 && row >= 0 && column < columnCount && row < rowCount)
      visibleDots.push(colors[index], column, row);
  }
  const stride = 3 * Math.ceil(visibleDots.length / 3 / MAX_SAMPLED_DOTS);
  for (let index = 0; index < visibleDots.length; index += stride) {
    const tagGrid = gridByTag[visibleDots[index]];
    for (const grid of tagGrid ? [tagGrid, coloredGrid, totalGrid] : [totalGrid])
      grid.addDot(visibleDots[index + 1], visibleDots[index + 2]);
  }
  for (const grid of [...gridByTag, coloredGrid, totalGrid]) grid.accumulateSums();
  return { gridByTag, coloredGrid, totalGrid };
}

/** A grid of counts that returns the sum over any box in constant time. */
class SummedAreaTable {
  total = 0;

  constructor(columnCount, rowCount) {
    Object.assign(this, {
      columnCount,
      rowCount,
      cells: new Int32Array((columnCount + 1) * (rowCount + 1)),
    });
  }

  addDot(column, row) {
    this.cells[(row + 1) * (this.columnCount + 1) + column + 1]++;
    this.total++;
  }

  accumulateSums() {
    const [cells, rowStride] = [this.cells, this.columnCount + 1];
    for (let offset = rowStride; offset < cells.length; offset++) {
      if (offset % rowStride)
        cells[offset] +=
          cells[offset - 1] + cells[offset - rowStride] - cells[offset - rowStride - 1];
    }
  }

  sumBox(box, margin) {
    const [cells, rowStride] = [this.cells, this.columnCount + 1];
    const left = Math.max(0, box[0] - margin);
    const top = Math.max(0, box[1] - margin) * rowStride;
    const right = Math.min(this.columnCount, box[2] + margin);
    const bottom = Math.min(this.rowCount, box[3] + margin) * rowStride;
    return cells[bottom + right] - cells[bottom + left] - cells[top + right] + cells[top + left];
  }
}
