// The open scan, and which of its slices is on the stage. A mode lays its masks over that.

import { currentCase, listCases } from "./cases.js";
import { listen } from "./gestures.js";
import { $, busy, className, figure, numbered, offer, recall, remember, unitName } from "./page.js";
import { address, ask, layer, oneAtATime } from "./server.js";
import { Stage } from "./stage.js";
import { Windowing } from "./windowing.js";

export let scan = null;
export const stage = new Stage($("canvas"));

/** { closed(), opened(), layers(place), shown(), planeShown(), tool }. Only `tool` is optional. */
let mode = null;
let pointer = null;
const windowing = new Windowing((window) => restyle({ window }));
const fetchValues = layer(Float32Array);

export const plane = () => Number($("plane").value);
export const sliceIndex = () => $("slice").valueAsNumber;
export const inPlane = (triple, axis = plane()) => triple.toSpliced(axis, 1);
export const hasSlices = () => scan?.shape[plane()] > 1;

export function useMode(given) {
  mode = given;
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
    } catch (error) {
      if (error.status === 404) await forgetClosed();
      throw error;
    } finally {
      $("viewport").hidden = $("panel").hidden = !scan;
      $("welcome").hidden = Boolean(scan);
    }
    if (!scan) return;
    const { shape, planes, windows, channels } = scan;
    const sides = (lengths) => lengths.toReversed().map(figure).join(" × ");
    $("geometry").textContent = sides(shape.slice(shape[0] > 1 ? 0 : 1)) + (scan.stated.length ? `\n${sides(scan.stated)} ${unitName(scan.unit)}` : "");
    offer($("channel"), numbered(windows.map((_, index) => channels[index] || `${index + 1} of ${windows.length}`)));
    $("channels").hidden = windows.length < 2;
    windowing.offer(windows[$("channel").value]);
    offer($("plane"), numbered(planes.map(({ name }) => name)));
    $("plane").hidden = planes.length < 2;
    $("slices").hidden = planes.length < 2 && shape[0] < 2;
    const last = recall("place")?.number === number ? recall("place") : {};
    showPlane(last.plane ?? scan.firstPlane, last.slice);
    mode.opened();
  }),
);

/** Bring the list up to date after another tab has closed a scan. */
export async function forgetClosed() {
  await listCases();
  openCase();
}

export const showSlice = oneAtATime(() =>
  busy("", async () => {
    const [asked, place] = [scan, { plane: plane(), slice: sliceIndex() }];
    if (!asked) return;
    const [values, layers] = await Promise.all([
      fetchValues(address(`${asked.path}/image`, { ...place, channel: $("channel").value })),
      mode.layers(place),
    ]).catch((error) => (scan === asked ? Promise.reject(error) : []));
    if (scan !== asked) return;
    const [grid, steps] = [asked.shape, asked.spacing].map((triple) => inPlane(triple, place.plane));
    stage.slice = { shape: asked.planes[place.plane].shown, grid, steps, unit: unitName(asked.unit), path: asked.path, place, values, ...layers };
    mode.shown();
    restyle();
    probe(pointer);
  }),
);

/** Without `slice`, the mode chooses one, or else the middle one is shown. */
export function showPlane(axis, slice) {
  $("plane").value = axis;
  [...$("sides").children].forEach((side, at) => (side.textContent = scan.planes[axis].sides[at] ?? ""));
  $("slice").max = scan.shape[axis] - 1;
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

export function keepPlace(number = scan.number, place = { plane: plane(), slice: sliceIndex() }) {
  remember("place", { number, ...place });
}

function step(slices) {
  if (!scan) return;
  goTo(sliceIndex() + slices);
  keepPlace();
}

export function restyle(changes) {
  Object.assign(stage.look, { opacity: $("opacity").value / 100, showMask: $("outline").checked, showStrokes: $("show-strokes")?.checked }, changes);
  $("opacity-text").textContent = `${$("opacity").value}%`;
  stage.draw();
}

/** A bar over the slice slider for each slice with a count. */
export function showProfile(counts) {
  const canvas = $("profile");
  canvas.width = 1000;
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "#c9a52a" });
  const [most, apart] = [Math.max(...counts), canvas.width / (counts.length - 1)];
  counts.forEach((count, slice) => {
    const height = count && 2 + ((canvas.height - 2) * count) / most;
    context.fillRect(Math.floor((slice - 0.5) * apart), canvas.height - height, Math.ceil(apart) + 1, height);
  });
}

/** Say what lies under the pointer. */
function probe(place) {
  pointer = place;
  $("probe").textContent = "";
  if (!stage.slice || !place?.every((share) => share >= 0 && share < 1)) return;
  const { shape: [rows, columns], values, codes, shares, classes } = stage.slice;
  const at = Math.floor(place[1] * rows) * columns + Math.floor(place[0] * columns);
  const colours = Array.from({ length: values.length / (rows * columns) }, (_, colour) => values[at + colour * rows * columns]);
  const code = codes?.[at];
  const lines = [
    code && className(classes[(code & 255) - 1] ?? { key: code & 255 }) + (code >>> 8 ? `, object ${code >>> 8}` : ""),
    shares && `Map ${(shares[at] / 255).toFixed(2)}`,
    `Value ${colours.map(figure).join(", ")}`,
  ];
  $("probe").textContent = lines.filter(Boolean).join("\n");
}

$("plane").onchange = () => {
  if (!scan) return;
  showPlane(plane());
  keepPlace();
};
$("slice").oninput = () => step(0);
$("channel").onchange = () => {
  windowing.offer(scan.windows[$("channel").value]);
  showSlice();
};
$("opacity").oninput = () => restyle();
$("overlay").onchange = () => restyle();
