// The canvas: one slice in its true proportions, which can be zoomed and moved.

import { BACKGROUND, STROKE_OPACITY, filled, heat, outlines, stroked, windowed } from "./layers.js";
import { figure } from "./page.js";

const MARGIN = 22;
const MOST_ZOOM = 40;

export class Stage {
  /** { shape, grid, steps, unit, values, codes, classes, shares, ramp, strokes, clicks }. `shape` is that of the arrays,
   *  which is smaller than the slice's `grid` for a huge picture. Pairs are rows first. */
  slice = null;
  /** { window, opacity, showMask, ring } */
  look = {};
  zoom = 1;
  /** The point in the middle of the canvas, as shares of the slice's width and height. */
  centre = [0.5, 0.5];
  /** Called whenever the slice may have moved. */
  drawn = () => {};
  #made = {};

  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** The slice's place on the canvas, in CSS pixels. */
  get box() {
    const { clientWidth, clientHeight } = this.canvas;
    const [tall, wide] = this.slice.grid.map((count, axis) => count * this.slice.steps[axis]);
    const scale = this.zoom * Math.min((clientWidth - 2 * MARGIN) / wide, (clientHeight - 2 * MARGIN) / tall);
    const [width, height] = [wide * scale, tall * scale];
    return { x: clientWidth / 2 - this.centre[0] * width, y: clientHeight / 2 - this.centre[1] * height, width, height, scale };
  }

  /** A point of the canvas, as shares of the slice's width and height. */
  sharesAt(x, y) {
    const box = this.box;
    return [(x - box.x) / box.width, (y - box.y) / box.height];
  }

  moveBy(x, y) {
    const { width, height } = this.box;
    const reach = this.zoom > 1 ? 0.5 : 0;
    const within = (share) => Math.min(Math.max(share, 0.5 - reach), 0.5 + reach);
    this.centre = [within(this.centre[0] - x / width), within(this.centre[1] - y / height)];
    this.draw();
  }

  /** Zoom, and keep what is at (x, y) where it is. */
  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const held = this.sharesAt(x, y);
    this.zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
    const box = this.box;
    this.moveBy(x - box.x - held[0] * box.width, y - box.y - held[1] * box.height);
  }

  fit() {
    this.zoom = 1;
    this.centre = [0.5, 0.5];
    this.draw();
  }

  draw() {
    const { canvas, slice, look } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    canvas.classList.toggle("zoomed", this.zoom > 1);
    this.drawn();
    if (!slice || !canvas.width) return;
    const context = canvas.getContext("2d");
    const box = this.box;
    const paint = (layer) => context.drawImage(layer, box.x, box.y, box.width, box.height);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingQuality = "high";
    context.imageSmoothingEnabled = this.zoom < 4; // close up, the pixels are the point
    paint(this.#once(windowed, slice.values, slice.shape, look.window));
    if (slice.shares) paint(this.#once(heat, slice.shares, slice.shape, ...slice.ramp));
    if (slice.codes && look.showMask) {
      context.imageSmoothingEnabled = false;
      const paths = this.#once(outlines, slice.codes, slice.shape, slice.classes);
      // A fill would falsify the map's colours.
      context.globalAlpha = !paths ? Math.max(look.opacity, 0.5) : slice.shares ? 0 : look.opacity;
      this.#once(filled, slice.codes, slice.shape, slice.classes).forEach(paint);
      context.globalAlpha = 1;
      if (paths) this.#outline(context, paths, box);
    }
    if (slice.strokes && look.showStrokes) {
      Object.assign(context, { imageSmoothingEnabled: false, globalAlpha: STROKE_OPACITY });
      paint(this.#once(stroked, slice.strokes, slice.shape, slice.classes));
      context.globalAlpha = 1;
      this.#clicks(context, box);
    }
    if (look.ring) this.#ring(context, box);
    this.#scaleBar(context, box);
  }

  /** Call `make`, unless its last call had the same arguments. */
  #once(make, ...given) {
    const last = this.#made[make.name];
    if (!last?.given.every((each, at) => each === given[at])) this.#made[make.name] = { given, result: make(...given) };
    return this.#made[make.name].result;
  }

  #outline(context, paths, { x, y, width, height }) {
    const { shape, classes } = this.slice;
    const place = new DOMMatrix([width / shape[1], 0, 0, height / shape[0], x, y]);
    Object.assign(context, { lineWidth: 1.5, lineCap: "square" });
    paths.forEach((path, index) => {
      const placed = new Path2D();
      placed.addPath(path, place);
      context.strokeStyle = `rgb(${classes[index].colour})`;
      context.stroke(placed);
    });
  }

  #clicks(context, { x, y, width, height }) {
    const { clicks, classes, grid, place } = this.slice;
    for (const click of clicks) {
      const [row, column] = click.place.toSpliced(place.plane, 1);
      context.beginPath();
      context.arc(x + ((column + 0.5) / grid[1]) * width, y + ((row + 0.5) / grid[0]) * height, 4, 0, 2 * Math.PI);
      Object.assign(context, { fillStyle: `rgb(${classes[click.label - 1]?.colour ?? BACKGROUND})` }).fill();
      Object.assign(context, { lineWidth: 1.5, strokeStyle: "black" }).stroke();
    }
  }

  #ring(context, { x, y, width, height, scale }) {
    const { centre, diameter } = this.look.ring;
    context.beginPath();
    context.arc(x + centre[0] * width, y + centre[1] * height, (diameter * scale) / 2 + 8, 0, 2 * Math.PI);
    Object.assign(context, { lineWidth: 4, strokeStyle: "black" }).stroke();
    Object.assign(context, { lineWidth: 2, strokeStyle: "#6cb8ff" }).stroke();
  }

  #scaleBar(context, { scale }) {
    const decade = 10 ** Math.floor(Math.log10(100 / scale));
    const length = [5, 2, 1].map((step) => step * decade).find((each) => each * scale <= 100) ?? decade;
    const bottom = this.canvas.clientHeight - 8;
    const words = `${figure(length)} ${this.slice.unit}`;
    Object.assign(context, { fillStyle: "#000000b8", font: "12px system-ui, sans-serif" });
    context.fillRect(6, bottom - 21, Math.max(length * scale, context.measureText(words).width) + 8, 25);
    context.fillStyle = "#e7ebf0";
    context.fillRect(10, bottom - 2, length * scale, 2);
    context.fillText(words, 10, bottom - 7);
  }
}
