// A whole slide: tiles of the level that suits the zoom, and a model's outlines for what is on the screen.

import { $, busy, className, element, figure, numbered, offer, recall, remember, swatch } from "./page.js";
import { address, ask, oneAtATime, send } from "./server.js";

const KEPT_TILES = 300;
const RESTING = 250; // milliseconds without a move, after which the screen is segmented
const REPAINTING = 200; // a paint for each tile that comes would take as long as the tiles
const CLOSEST = 8;

const canvas = $("slide-canvas");
let shown = null;
/** The slide's point in the middle of the screen, and screen pixels for each of the slide's. */
let view = { x: 0, y: 0, zoom: 1 };
let tiles = new Map();
let outlines = [];
/** In `label`: the regions that have labels, and the one that would be opened. */
let frames = { regions: [], frame: null };
let resting;

export function showSlide(scan) {
  shown = scan?.slide ? { ...scan.slide, path: scan.path, number: scan.number } : null;
  $("slide").hidden = !shown;
  tiles = new Map();
  outlines = [];
  frames = { regions: [], frame: null };
  $("slide-found").replaceChildren();
  if (!shown) return;
  offer($("slide-channel"), numbered(scan.channels));
  $("slide-channel").hidden = scan.channels.length < 2;
  const last = recall(shown.path);
  if (last) moveTo(last.x, last.y, Math.max(last.zoom, fitting()));
  else fit();
}

/** The number of its case, if one is shown. */
export const shownSlide = () => shown?.number;

/** Ask `label` for the case that lies in the frame. */
export const openRegion = () => ask("POST", address(`${shown.path}/region`, { step: stepAt(view.zoom), ...onScreen() }));

const fitting = () => Math.min(canvas.clientWidth / shown.shape[1], canvas.clientHeight / shown.shape[0]);
const fit = () => moveTo(shown.shape[1] / 2, shown.shape[0] / 2, fitting());
const stepAt = (zoom) => 2 ** Math.max(Math.round(Math.log2(1 / zoom)), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function moveTo(x, y, zoom) {
  view = { x: clamp(x, 0, shown.shape[1]), y: clamp(y, 0, shown.shape[0]), zoom };
  remember(shown.path, view);
  frames.frame = null;
  draw();
  clearTimeout(resting);
  resting = setTimeout(segment, RESTING);
}

/** The point that lies `across` and `down` from the middle of the screen stays there. */
function zoomBy(factor, across = 0, down = 0) {
  const zoom = clamp(view.zoom * factor, fitting(), CLOSEST);
  const shift = 1 / view.zoom - 1 / zoom;
  moveTo(view.x + across * shift, view.y + down * shift, zoom);
}

function onScreen() {
  const [wide, tall] = [canvas.clientWidth, canvas.clientHeight].map((side) => side / 2 / view.zoom);
  const [rows, columns] = shown.shape;
  const within = (value, length) => Math.round(clamp(value, 0, length));
  return { left: within(view.x - wide, columns), top: within(view.y - tall, rows), right: within(view.x + wide, columns), bottom: within(view.y + tall, rows) };
}

/** The tiles at a step that lie on the screen. */
function* needed(step) {
  const [{ left, top, right, bottom }, side] = [onScreen(), shown.tile * step];
  for (let row = Math.floor(top / side); row * side < bottom; row++) {
    for (let column = Math.floor(left / side); column * side < right; column++) {
      const where = address(`${shown.path}/tile`, { step, row, column, channel: $("slide-channel").value || 0 });
      yield { where, x: column * side, y: row * side };
    }
  }
}

/** Only the latest view is fetched, so a fast zoom leaves no queue behind. */
const fetchTiles = oneAtATime(() =>
  busy("", async () => {
    if (!shown) return;
    const [into, missing] = [tiles, [...needed(stepAt(view.zoom))].filter(({ where }) => !tiles.has(where))];
    const fetchOne = async ({ where }) => {
      into.set(where, null);
      into.set(where, await createImageBitmap(await (await send("GET", where)).blob()));
    };
    const meanwhile = setInterval(paint, REPAINTING);
    await Promise.all(missing.map(fetchOne)).finally(() => {
      clearInterval(meanwhile);
      if (missing.length) paint();
    });
    for (const where of [...into.keys()].slice(0, -KEPT_TILES)) into.delete(where);
  }),
);

function draw() {
  paint();
  fetchTiles();
}

function paint() {
  if (!shown) return;
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight];
  const [context, { x, y, zoom }] = [canvas.getContext("2d"), view];
  context.setTransform(zoom, 0, 0, zoom, Math.round(canvas.width / 2 - x * zoom), Math.round(canvas.height / 2 - y * zoom));
  // Coarser tiles stand in until the finer have come.
  for (let step = stepAt(fitting()); step >= stepAt(zoom); step /= 2) {
    for (const { where, x, y } of needed(step)) {
      const tile = tiles.get(where);
      if (tile) context.drawImage(tile, x, y, tile.width * step + 0.5 / zoom, tile.height * step + 0.5 / zoom);
    }
  }
  context.lineWidth = 1.5 / zoom;
  for (const { colour, path } of outlines) {
    context.strokeStyle = `rgb(${colour})`;
    context.stroke(path);
  }
  const frame = (strokeStyle, [left, top, width, height]) => {
    Object.assign(context, { strokeStyle, lineWidth: 3 / zoom });
    context.strokeRect(left, top, width, height);
  };
  for (const region of frames.regions) frame("#14a84b", region);
  context.setLineDash([9 / zoom, 6 / zoom]);
  if (frames.frame) frame("#1673d2", frames.frame);
  const size = shown.pixel ? `, ${figure(shown.pixel / zoom)} µm to a screen pixel` : "";
  $("slide-place").textContent = `x ${figure(Math.round(x))}, y ${figure(Math.round(y))} of ${shown.shape.toReversed().map(figure).join(" × ")}${size}`;
}

/** `label` has no menu of models. */
const chosenModel = () => $("model")?.value ?? "project";

export const segment = oneAtATime(() =>
  busy(shown && chosenModel() ? "Segmenting…" : "", async () => {
    const [of, model] = [shown, chosenModel()];
    if (!of) return;
    const { classes = [], objects, regions = [], frame } = model ? await ask("GET", address(`${of.path}/outlines`, { model, step: stepAt(view.zoom), ...onScreen() })) : { objects: [] };
    if (shown !== of || model !== chosenModel()) return;
    frames = { regions, frame };
    outlines = classes.map(({ colour }) => ({ colour, path: new Path2D(), count: 0 }));
    for (const { index, rings } of objects ?? []) {
      outlines[index - 1].count++;
      for (const ring of rings) outlines[index - 1].path.addPath(new Path2D(`M${ring.join(" ")}Z`));
    }
    const line = (each, at) => element("span", { className: "row" }, swatch(each.colour), `${className(each)}: ${figure(outlines[at].count)} on the screen`);
    $("slide-found").replaceChildren(...(objects ? classes.map(line) : ["Zoom in to see the model's outlines."]));
    paint();
  }),
);

canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = (event) => {
  if (event.buttons) moveTo(view.x - event.movementX / view.zoom, view.y - event.movementY / view.zoom, view.zoom);
};
canvas.onwheel = (event) => {
  event.preventDefault();
  zoomBy(2 ** clamp(-event.deltaY / 200, -1, 1), event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2);
};
canvas.onkeydown = (event) => {
  const pan = (across, down) => () => moveTo(view.x + (across * 200) / view.zoom, view.y + (down * 200) / view.zoom, view.zoom);
  const keys = { "+": () => zoomBy(2), "=": () => zoomBy(2), "-": () => zoomBy(0.5), 0: fit, Enter: () => $("label-here")?.click(), ArrowLeft: pan(-1, 0), ArrowRight: pan(1, 0), ArrowUp: pan(0, -1), ArrowDown: pan(0, 1) };
  if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  event.stopPropagation();
  keys[event.key]();
};
$("slide-in").onclick = () => zoomBy(2);
$("slide-out").onclick = () => zoomBy(0.5);
$("slide-fit").onclick = fit;
$("slide-channel").onchange = draw;
$("model")?.addEventListener("change", segment);
new ResizeObserver(draw).observe(canvas);
