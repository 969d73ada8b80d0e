// Mouse, touch and keyboard control of the map.

const PAN_BY_KEY = {
  ArrowLeft: [60, 0],
  ArrowRight: [-60, 0],
  ArrowUp: [0, 60],
  ArrowDown: [0, -60],
};
const ZOOM_BY_KEY = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };
const MAX_TAP_DISTANCE = 6;

/**
 * Control `plot` from `canvas`. Call `onPick(trackId)`, and `onHover(trackId, position)` or
 * `onHover()`.
 */
export function attachGestures(canvas, plot, { onPick, onHover }) {
  const positionByPointer = new Map();
  const getPosition = (event) => [event.offsetX, event.offsetY];
  const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  let dragDistance = 0;

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    positionByPointer.set(event.pointerId, getPosition(event));
    dragDistance = positionByPointer.size > 1 ? Infinity : 0;
    onHover();
  };
  canvas.onpointermove = (event) => {
    const [previousPosition, position] = [
      positionByPointer.get(event.pointerId),
      getPosition(event),
    ];
    if (!previousPosition) return onHover(plot.findNearestTrack(position, 12), position);
    const otherPosition = [...positionByPointer.values()].find(
      (candidate) => candidate !== previousPosition,
    );
    if (otherPosition)
      plot.zoomBy(
        getDistance(position, otherPosition) / (getDistance(previousPosition, otherPosition) || 1),
        otherPosition,
      );
    else plot.panBy(position[0] - previousPosition[0], position[1] - previousPosition[1]);
    dragDistance += getDistance(position, previousPosition);
    positionByPointer.set(event.pointerId, position);
  };
  canvas.onpointerup = (event) => {
    if (!positionByPointer.delete(event.pointerId) || dragDistance > MAX_TAP_DISTANCE) return;
    onPick(plot.findNearestTrack(getPosition(event), event.pointerType === "touch" ? 28 : 12));
  };
  canvas.onpointercancel = (event) => positionByPointer.delete(event.pointerId);
  canvas.onpointerleave = () => onHover();
  const handleWheel = (event) => {
    event.preventDefault();
    onHover();
    // A touchpad pinch is a wheel event with `ctrlKey`. A nonzero `deltaMode` counts in lines.
    const rate = event.ctrlKey ? 0.01 : event.deltaMode ? 0.05 : 0.002;
    plot.zoomBy(Math.exp(-event.deltaY * rate), getPosition(event));
  };
  canvas.addEventListener("wheel", handleWheel, { passive: false });
  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in PAN_BY_KEY) plot.panBy(...PAN_BY_KEY[event.key]);
    else if (event.key in ZOOM_BY_KEY) plot.zoomBy(ZOOM_BY_KEY[event.key]);
    else if (event.key === "0") plot.resetCamera();
    else if (event.key === "Enter") onPick(plot.findNearestTrack(plot.center, Infinity));
    else return;
    event.preventDefault();
  };
}
