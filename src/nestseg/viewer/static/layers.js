// A slice's numbers, turned into things that a canvas can draw.

// Cool colours, against which the outlines stand out.
export const RAMP = [[10, 5, 35], [55, 45, 140], [35, 115, 190], [45, 190, 195], [200, 250, 235]];

const MOST_EDGES = 150_000;
export const BACKGROUND = [70, 150, 255];
export const STROKE_OPACITY = 0.75;

function picture([rows, columns], fill) {
  const pixels = new ImageData(columns, rows);
  fill(pixels.data, rows * columns);
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

/** `values` holds one plane, or red, green and blue one after another. */
export function windowed(values, shape, { low, high }) {
  const gain = 255 / (high - low);
  return picture(shape, (bytes, count) => {
    const apart = values.length > count ? count : 0;
    for (let at = 0; at < count; at++) {
      for (let colour = 0; colour < 3; colour++) bytes[4 * at + colour] = (values[at + colour * apart] - low) * gain;
      bytes[4 * at + 3] = 255;
    }
  });
}

/** Colours by each value's lowest byte, from a table of 256 RGBA entries. */
function coloured(values, shape, colourOf) {
  const table = new Uint32Array(Uint8Array.from({ length: 1024 }, (_, at) => colourOf(at >> 2)[at & 3]).buffer);
  return picture(shape, (bytes, count) => {
    const pixels = new Uint32Array(bytes.buffer);
    for (let at = 0; at < count; at++) pixels[at] = table[values[at] & 255];
  });
}

/** The lowest and the highest of some bytes. */
export function extremes(bytes) {
  return [bytes.reduce((one, other) => Math.min(one, other)), bytes.reduce((one, other) => Math.max(one, other))];
}

/** The ramp runs from the share `low` to the share `high`. */
export function heat(shares, shape, low, high) {
  return coloured(shares, shape, (share) => {
    const place = (Math.min(Math.max(share - low, 0), high - low) / (high - low + 1)) * (RAMP.length - 1);
    const [from, to] = RAMP.slice(Math.floor(place));
    return [...from.map((start, colour) => start + (to[colour] - start) * (place % 1)), 175];
  });
}

/** A mask has more than one layer where its classes or objects overlap. A later one lies on top. */
export function layersOf(codes, [rows, columns]) {
  const size = rows * columns;
  return Array.from({ length: codes.length / size }, (_, layer) => codes.subarray(layer * size, (layer + 1) * size));
}

export function filled(codes, shape, classes) {
  const colourOf = (index) => (classes[index - 1] ? [...classes[index - 1].colour, 255] : [0, 0, 0, 0]);
  return layersOf(codes, shape).map((layer) => coloured(layer, shape, colourOf));
}

export function stroked(strokes, shape, classes) {
  const colours = [BACKGROUND, ...classes.map(({ colour }) => colour)];
  return coloured(strokes, shape, (value) => (colours[value] ? [...colours[value], 255] : [0, 0, 0, 0]));
}

/** For each class, a path along the pixel edges of its objects, which stays sharp at any zoom.
 *  Null for a mask so speckled that its outlines would hide the scan, and hold up the brush. */
export function outlines(codes, [rows, columns], classes) {
  const paths = classes.map(() => new Path2D());
  let edges = 0;
  const edge = (one, other, x, y, across, down) => {
    edges++;
    const path = paths[Math.max(one & 255, other & 255) - 1];
    path?.moveTo(x, y);
    path?.lineTo(x + across, y + down);
  };
  const nothing = new Uint32Array(columns);
  for (const layer of layersOf(codes, [rows, columns])) {
    const row = (y) => (y < 0 || y === rows ? nothing : layer.subarray(y * columns, (y + 1) * columns));
    for (let y = 0; y <= rows; y++) {
      const [above, here] = [row(y - 1), row(y)];
      let left = 0;
      for (let x = 0; x < columns; left = here[x++]) {
        if (here[x] !== left) edge(here[x], left, x, y, 0, 1);
        if (here[x] !== above[x]) edge(here[x], above[x], x, y, 1, 0);
      }
      if (left) edge(left, 0, columns, y, 0, 1);
      if (edges > MOST_EDGES) return null;
    }
  }
  return paths;
}
