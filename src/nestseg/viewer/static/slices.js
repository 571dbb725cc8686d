// The open scan, and which of its slices is on the stage. A mode lays its masks over that.

import { currentCase } from "./cases.js";
import { listen } from "./gestures.js";
import { layersOf } from "./layers.js";
import { $, busy, className, figure, keep, numbered, offer, recall, remember, unitName } from "./page.js";
import { address, ask, layer, oneAtATime } from "./server.js";
import { showSlide } from "./slide.js";
import { Stage } from "./stage.js";
import { Windowing } from "./windowing.js";

/** Half of the slider's knob, in CSS pixels. */
const PROFILE_MARGIN = 8;

export let scan = null;
export const stage = new Stage($("canvas"));

/** { closed(), opened(), layers(place), shown(), planeShown(), tool }. Only `tool` is optional. */
let mode = null;
let pointer = null;
const windowing = new Windowing((window) => restyle({ window }));
const fetchValues = layer(Float32Array);

export const plane = () => Number($("plane").value);
export const sliceIndex = () => $("slice").valueAsNumber;
export const place = () => ({ plane: plane(), slice: sliceIndex() });
/** The plane that the user last picked, which goes on to the next volume. */
export const chosenPlane = () => recall("plane");
export const inPlane = (triple, axis = plane()) => triple.toSpliced(axis, 1);
export const hasSlices = () => scan?.shape[plane()] > 1;

export function useMode(given) {
  mode = given;
  keep($("opacity"));
  listen(stage, { hasSlices, step, probe, dragWindow: (right, down) => windowing.drag(right, down), tool: mode.tool });
}

export const openCase = oneAtATime(() =>
  busy("Reading…", async () => {
    const number = currentCase();
    scan = stage.slice = null;
    stage.draw();
    mode.closed();
    try {
      if (number) scan = { ...(await ask("GET", `cases/${number}`)), number, path: `cases/${number}` };
    } finally {
      $("viewport").hidden = $("panel").hidden = !scan || Boolean(scan.slide);
      $("welcome").hidden = Boolean(scan);
      showSlide(scan);
      if (scan?.slide) scan = null;
    }
    if (!scan) return mode.opened();
    const { shape, planes, windows, channels } = scan;
    const sides = (lengths) => lengths.toReversed().map(figure).join(" × ");
    $("geometry").textContent = sides(shape.slice(shape[0] > 1 ? 0 : 1)) + (scan.stated.length ? `\n${sides(scan.stated)} ${unitName(scan.unit)}` : "");
    offer($("channel"), numbered(windows.map((_, index) => channels[index] || `${index + 1} of ${windows.length}`)));
    $("channels").hidden = windows.length < 2;
    if (recall("channel") < windows.length) $("channel").value = recall("channel") ?? 0;
    offerWindows();
    offer($("plane"), numbered(planes.map(({ name }) => name)));
    $("plane").hidden = planes.length < 2;
    $("slices").hidden = planes.length < 2 && shape[0] < 2;
    const last = recall("place")?.number === number ? recall("place") : {};
    showPlane(last.plane ?? (planes[chosenPlane()] ? chosenPlane() : scan.firstPlane), last.slice);
    mode.opened();
  }),
);

const offerWindows = () => windowing.offer(scan.windows[$("channel").value], `${scan.number} ${$("channel").value}`);

export const showSlice = oneAtATime(() =>
  busy("", async () => {
    const [asked, where] = [scan, place()];
    if (!asked) return;
    const [image, layers] = await Promise.all([
      fetchValues(address(`${asked.path}/image`, { ...where, channel: $("channel").value })),
      mode.layers(where),
    ]).catch((error) => (scan === asked ? Promise.reject(error) : []));
    if (scan !== asked) return;
    const [grid, steps] = [asked.shape, asked.spacing].map((triple) => inPlane(triple, where.plane));
    stage.slice = { shape: asked.planes[where.plane].shown, grid, steps, unit: unitName(asked.unit), path: asked.path, place: where, values: image.numbers, ...layers };
    mode.shown();
    restyle();
    probe(pointer);
  }),
);

/** Without `slice`, the mode chooses one, or else the middle one is shown. */
export function showPlane(axis, slice) {
  $("plane").value = axis;
  [...$("sides").children].forEach((side, at) => (side.textContent = scan.planes[axis].sides[at] ?? ""));
  $("slice").max = String(scan.shape[axis] - 1);
  stage.fit();
  const offered = mode.planeShown();
  goTo(slice ?? offered ?? Math.floor(scan.shape[axis] / 2));
}

export function goTo(slice) {
  $("slice").value = slice;
  $("slice-text").textContent = $("slice").ariaValueText = `${sliceIndex() + 1} of ${scan.shape[plane()]}`;
  showSlice();
}

/** Whether the user has picked the slice, after which nothing else moves it. */
export const isPlaced = () => recall("place")?.number === scan.number;

export function keepPlace(number = scan.number, where = place()) {
  remember("place", { number, ...where });
}

function step(slices) {
  if (!scan) return;
  goTo(sliceIndex() + slices);
  keepPlace();
}

export function restyle(changes) {
  Object.assign(stage.look, { opacity: $("opacity").valueAsNumber / 100, showMask: $("outline").checked, showStrokes: $("show-strokes")?.checked }, changes);
  $("opacity-text").textContent = `${$("opacity").value}%`;
  stage.draw();
}

/** Over the slice slider: a bar as high as each slice's count, and a tick on each slice that is marked. */
export function showProfile(counts, marks = []) {
  const canvas = $("profile");
  canvas.width = canvas.clientWidth * devicePixelRatio;
  const context = canvas.getContext("2d");
  const draw = (values, fillStyle, widthFor, heightOf) => {
    const apart = (canvas.width - 2 * PROFILE_MARGIN * devicePixelRatio) / (values.length - 1);
    const width = Math.max(Math.round(widthFor(apart)), 1);
    context.fillStyle = fillStyle;
    values.forEach((value, slice) => {
      const left = Math.round(PROFILE_MARGIN * devicePixelRatio + slice * apart - width / 2);
      if (value) context.fillRect(left, canvas.height, width, -heightOf(value));
    });
  };
  const most = Math.max(...counts);
  draw(counts, "#8f7826", (apart) => apart + 1, (count) => 2 + ((canvas.height - 2) * count) / most);
  draw(marks, "#ffffff", (apart) => Math.min(apart / 2, 3 * devicePixelRatio), () => canvas.height);
}

/** Say what lies under the pointer. */
function probe(point) {
  pointer = point;
  $("probe").textContent = "";
  if (!stage.slice || !point?.every((share) => share >= 0 && share < 1)) return;
  const { shape: [rows, columns], values, codes, shares, classes } = stage.slice;
  const at = Math.floor(point[1] * rows) * columns + Math.floor(point[0] * columns);
  const colours = Array.from({ length: values.length / (rows * columns) }, (_, colour) => values[at + colour * rows * columns]);
  const found = codes ? layersOf(codes, [rows, columns]).map((layer) => layer[at]) : [];
  const lines = [
    ...found.map((code) => code && className(classes[(code & 255) - 1] ?? { key: code & 255 }) + (code >>> 8 ? `, object ${code >>> 8}` : "")),
    shares && `Map ${(shares[at] / 255).toFixed(2)}`,
    `Value ${colours.map(figure).join(", ")}`,
  ];
  $("probe").textContent = lines.filter(Boolean).join("\n");
}

$("plane").onchange = () => {
  if (!scan) return;
  remember("plane", plane());
  showPlane(plane());
  keepPlace();
};
$("slice").oninput = () => step(0);
$("channel").onchange = () => {
  remember("channel", $("channel").value);
  offerWindows();
  showSlice();
};
$("opacity").oninput = () => restyle();
$("overlay").onchange = () => restyle();
