// Software rendering of dots into an ImageData. It needs no GPU, and canvas paths are too slow.

const SUBPIXEL_STEPS = 4; // per axis, so that dots move smoothly
const MAX_RADIUS = 4;

export class DotRenderer {
  #image = null;
  #radius = 0;
  #sprites = [];

  /**
   * Draw the dots at `positions` over the whole canvas. {scale, left, top} maps a position to
   * device pixels, and `palette` has a packed pixel for each value of `colors`.
   */
  drawDots(
    context,
    { positions, colors },
    { scale, left, top },
    palette,
    backgroundPixel,
    pixelRatio,
  ) {
    const { width, height } = context.canvas;
    if (this.#image?.width !== width || this.#image.height !== height) {
      this.#image = new ImageData(width, height);
      this.#radius = 0;
    }
    const pixels = new Uint32Array(this.#image.data.buffer).fill(backgroundPixel);
    let visibleCount = 1;
    for (let index = 0; index < positions.length; index += 2) {
      const [x, y] = [positions[index] * scale + left, positions[index + 1] * scale + top];
      if (x >= 0 && y >= 0 && x < width && y < height) visibleCount++;
    }
    // The radius falls with the density, which also bounds the pixels written per frame.
    const idealRadius = Math.min(
      MAX_RADIUS * pixelRatio,
      0.16 * Math.sqrt((width * height) / visibleCount),
    );
    const radius = Math.max(0.75, Math.round(idealRadius * 8) / 8);
    if (radius !== this.#radius) this.#sprites = createSprites((this.#radius = radius), width);
    const [sprites, margin] = [this.#sprites, Math.ceil(radius) + 1];
    for (let index = 0; index < colors.length; index++) {
      const x = positions[2 * index] * scale + left;
      const y = positions[2 * index + 1] * scale + top;
      if (!(x >= margin && y >= margin && x < width - margin && y < height - margin)) continue;
      const sprite =
        sprites[
          ((y * SUBPIXEL_STEPS) & (SUBPIXEL_STEPS - 1)) * SUBPIXEL_STEPS +
            ((x * SUBPIXEL_STEPS) & (SUBPIXEL_STEPS - 1))
        ];
      const centerOffset = (y | 0) * width + (x | 0);
      const dotPixel = palette[colors[index]];
      const redBlue = dotPixel & 0xff00ff;
      const green = dotPixel & 0xff00;
      for (let spriteIndex = 0; spriteIndex < sprite.length; spriteIndex += 2) {
        const offset = centerOffset + sprite[spriteIndex];
        const alpha = sprite[spriteIndex + 1];
        const oldPixel = pixels[offset];
        // The red and blue channels are 16 bits apart, so one multiplication blends both.
        const blendedRedBlue =
          Math.imul(redBlue, alpha) + Math.imul(oldPixel & 0xff00ff, 256 - alpha);
        const blendedGreen = green * alpha + (oldPixel & 0xff00) * (256 - alpha);
        pixels[offset] =
          0xff000000 | ((blendedRedBlue >>> 8) & 0xff00ff) | ((blendedGreen >>> 8) & 0xff00);
      }
    }
    context.putImageData(this.#image, 0, 0);
  }
}

/** Return `color`, which is "#rrggbb" or "rgb(r, g, b)", as a 32-bit ImageData pixel. */
export function packColor(color) {
  const [red, green, blue] = color.startsWith("#")
    ? color.match(/\w\w/g).map((hex) => parseInt(hex, 16))
    : color.match(/\d+/g);
  return 0xff000000 | (blue << 16) | (green << 8) | red;
}

/**
 * Return an antialiased disc of `radius` for each subpixel phase, as pairs of a pixel offset in an
 * image of `width` and an alpha out of 256.
 */
function createSprites(radius, width) {
  const extent = Math.ceil(radius);
  return Array.from({ length: SUBPIXEL_STEPS ** 2 }, (_, phase) => {
    const [dx, dy] = [phase % SUBPIXEL_STEPS, Math.floor(phase / SUBPIXEL_STEPS)].map(
      (step) => (step + 0.5) / SUBPIXEL_STEPS,
    );
    const pairs = [];
    for (let y = -extent; y <= extent; y++) {
      for (let x = -extent; x <= extent; x++) {
        const coverage = Math.min(1, radius + 0.5 - Math.hypot(x + 0.5 - dx, y + 0.5 - dy));
        if (coverage > 0.1) pairs.push(y * width + x, Math.round(215 * coverage));
      }
    }
    return Int32Array.from(pairs);
  });
}
