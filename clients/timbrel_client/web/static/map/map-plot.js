// The map's canvas: a camera over the dots, with rings around marked tracks.

import { signal } from "../vendor/signals.js";
import { DotRenderer, packColor } from "./dot-renderer.js";
import { StableLayout } from "./stable-layout.js";

const UNTAGGED_INDEX = 255;
const ZOOM_RANGE = [0.5, 2000];

export class MapPlot {
  points = { ids: [], positions: [], colors: [] };
  /** {scale, left, top} of the last frame, which maps a position to CSS pixels. */
  transform = signal(null);
  #layout = new StableLayout();
  #palette = [];
  #extent = [1, 1];
  #markedIds = { ringedIds: [], playingIds: [] };
  #markedIndices = { ringed: [], playing: [] };
  #camera = { x: 0, y: 0, zoom: 1 };
  #dotRenderer = new DotRenderer();
  #frameRequest = 0;
  #canvas;

  constructor(canvas) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.#scheduleDraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
      this.#scheduleDraw(),
    );
    canvas.onfocus = canvas.onblur = () => this.#scheduleDraw();
  }

  /** Draw `points` in the colors of `palette`. After a pan or zoom, known tracks do not move. */
  setPoints(points, palette) {
    const { x, y, zoom } = this.#camera;
    const isLocked = Boolean(x || y || zoom !== 1) && this.points.ids.length > 0;
    this.points = { ...points, positions: this.#layout.stabilizePositions(points, isLocked) };
    this.#palette = palette;
    if (!isLocked) this.#updateExtent();
    this.setMarkedTracks(this.#markedIds);
  }

  /** Draw rings around the tracks of `markedIds`, which is {ringedIds, playingIds}. */
  setMarkedTracks(markedIds) {
    this.#markedIds = markedIds;
    const [ringedIds, playingIds] = [new Set(markedIds.ringedIds), new Set(markedIds.playingIds)];
    this.#markedIndices = { ringed: [], playing: [] };
    this.points.ids.forEach((id, index) => {
      if (ringedIds.has(id)) this.#markedIndices.ringed.push(index);
      if (playingIds.has(id)) this.#markedIndices.playing.push(index);
    });
    this.#scheduleDraw();
  }

  // The coordinates and distances below are in CSS pixels from the canvas's top left corner.

  get center() {
    return [this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2];
  }

  panBy(dx, dy) {
    const { scale } = this.#getTransform(1);
    const clampOffset = (value) => Math.max(-1.5, Math.min(1.5, value));
    this.#camera.x = clampOffset(this.#camera.x - dx / scale);
    this.#camera.y = clampOffset(this.#camera.y - dy / scale);
    this.#scheduleDraw();
  }

  zoomBy(factor, [x, y] = this.center) {
    const previousZoom = this.#camera.zoom;
    this.#camera.zoom = Math.max(ZOOM_RANGE[0], Math.min(ZOOM_RANGE[1], previousZoom * factor));
    const shift = 1 - this.#camera.zoom / previousZoom;
    this.panBy((x - this.center[0]) * shift, (y - this.center[1]) * shift);
  }

  resetCamera() {
    this.#camera = { x: 0, y: 0, zoom: 1 };
    this.#updateExtent();
    this.#scheduleDraw();
  }

  /** Return the ID of the track nearest to [x, y] within `maxDistance`, or undefined. */
  findNearestTrack([x, y], maxDistance) {
    const { scale, left, top } = this.#getTransform(1);
    const { ids, positions } = this.points;
    let [nearestIndex, minSquaredDistance] = [-1, maxDistance ** 2];
    for (let index = 0; index < ids.length; index++) {
      const dx = positions[2 * index] * scale + left - x;
      const dy = positions[2 * index + 1] * scale + top - y;
      if (dx * dx + dy * dy < minSquaredDistance)
        [nearestIndex, minSquaredDistance] = [index, dx * dx + dy * dy];
    }
    return ids[nearestIndex];
  }

  #updateExtent() {
    const extent = (this.#extent = [0.5, 0.5]);
    this.points.positions.forEach((value, index) => {
      extent[index % 2] = Math.max(extent[index % 2], Math.abs(value));
    });
  }

  #getTransform(pixelRatio) {
    const [x, y] = this.center.map((half) => half * pixelRatio);
    const scale = 0.84 * Math.min(x / this.#extent[0], y / this.#extent[1]) * this.#camera.zoom;
    return { scale, left: x - this.#camera.x * scale, top: y - this.#camera.y * scale };
  }

  #scheduleDraw() {
    this.#frameRequest ||= requestAnimationFrame(() => {
      this.#frameRequest = 0;
      this.#drawFrame();
    });
  }

  #drawFrame() {
    const canvas = this.#canvas;
    const pixelRatio = Math.min(2, devicePixelRatio);
    const [width, height] = this.center.map((half) => Math.round(2 * half * pixelRatio));
    if (!width || !height) return;
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d", { alpha: false });
    const style = getComputedStyle(canvas);
    const palette = new Int32Array(UNTAGGED_INDEX + 1).fill(packColor(style.borderColor));
    palette.set(this.#palette.map(packColor));
    const transform = this.#getTransform(pixelRatio);
    this.#dotRenderer.drawDots(
      context,
      this.points,
      transform,
      palette,
      packColor(style.backgroundColor),
      pixelRatio,
    );

    const drawRing = (x, y, radius, thickness) => {
      context.lineWidth = thickness * pixelRatio;
      context.beginPath();
      context.arc(x, y, radius * pixelRatio, 0, 2 * Math.PI);
      context.stroke();
    };
    const { positions } = this.points;
    const getDevicePosition = (index) => [
      positions[2 * index] * transform.scale + transform.left,
      positions[2 * index + 1] * transform.scale + transform.top,
    ];
    context.strokeStyle = style.color;
    for (const index of this.#markedIndices.ringed)
      drawRing(...getDevicePosition(index), 4.5, 1.25);
    for (const index of this.#markedIndices.playing) drawRing(...getDevicePosition(index), 11, 2.5);
    if (canvas.matches(":focus-visible")) drawRing(width / 2, height / 2, 18, 1);
    this.transform.value = this.#getTransform(1);
  }
}
