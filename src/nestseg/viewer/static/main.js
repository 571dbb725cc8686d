// The page's state, and the three steps that follow a change: open the scan, analyse it, show a slice.

import { acceptFiles } from "./dropping.js";
import { showObjects, showProfile, showSummary } from "./findings.js";
import { listen } from "./gestures.js";
import { RAMP, extremes } from "./layers.js";
import { $, busy, className, complain, figure, numbered, offer } from "./page.js";
import { address, ask, layer, oneAtATime } from "./server.js";
import { Stage } from "./stage.js";
import { Windowing } from "./windowing.js";

const GATE_HINT = "How much of a skip connection this gate lets through. It does not explain the mask.";

let scan = null;
let result = null;
/** Null stands for the model's own. */
let threshold = null;
/** Until the user picks a slice, a result may move the view to where the mask is. */
let untouched = true;
let selected = null;
let pointer = null;

const stage = new Stage($("canvas"));
const windowing = new Windowing((window) => restyle({ window }));
const layers = { values: layer(Float32Array), codes: layer(Uint32Array), shares: layer(Uint8Array) };
const plane = () => Number($("plane").value);
const inPlane = (triple, axis = plane()) => triple.toSpliced(axis, 1);
const hasSlices = () => scan?.shape[plane()] > 1;

async function listCases(chosen) {
  const session = await ask("GET", "session");
  offer($("case"), session.cases.map(({ name, number }) => [name, number]));
  if (chosen) $("case").value = chosen;
  $("cases").hidden = !session.cases.length;
  return session;
}

const openCase = oneAtATime(() =>
  busy("Reading…", async () => {
    const number = $("case").value;
    $("previous").disabled = $("case").selectedIndex < 1;
    $("next").disabled = $("case").selectedIndex >= $("case").length - 1;
    scan = stage.slice = null;
    setResult(null);
    try {
      if (number) scan = { ...(await ask("GET", `cases/${number}`)), path: `cases/${number}` };
    } finally {
      $("viewport").hidden = $("panel").hidden = !scan;
      $("welcome").hidden = Boolean(scan);
    }
    if (!scan) return;
    const { shape, spacing, unit, planes, windows } = scan;
    const sides = (triple) => triple.slice(shape[0] > 1 ? 0 : 1).reverse().map(figure).join(" × ");
    $("geometry").textContent = sides(shape) + (unit === "mm" ? `\n${sides(spacing)} mm` : "");
    offer($("channel"), numbered(windows.map((_, index) => `${index + 1} of ${windows.length}`)));
    $("channels").hidden = windows.length < 2;
    windowing.offer(windows[$("channel").value]);
    offer($("plane"), numbered(planes.map(({ name }) => name)));
    $("plane").value = scan.firstPlane;
    $("plane").hidden = planes.length < 2;
    $("slices").hidden = planes.length < 2 && !hasSlices();
    untouched = true;
    showPlane();
    analyse();
  }),
);

const analyse = oneAtATime(() =>
  busy(result ? "Measuring…" : "Segmenting…", async () => {
    const [asked, model] = [scan, $("model").value];
    if (!asked || !model) return;
    const isCurrent = () => scan === asked && model === $("model").value;
    const query = threshold === null ? { model } : { model, threshold };
    try {
      const answer = await ask("GET", address(`${asked.path}/result`, query));
      if (isCurrent()) setResult({ ...answer, model, query: { model, threshold: answer.threshold } });
    } catch (error) {
      if (isCurrent()) throw error;
    }
  }),
);

const showSlice = oneAtATime(() =>
  busy(result && $("map").value ? "Making the map…" : "", async () => {
    const [asked, found, axis, map] = [scan, result, plane(), $("map").value];
    if (!asked) return;
    const at = (what, query) => address(`${asked.path}/${what}`, { plane: axis, slice: $("slice").value, ...query });
    const [values, codes, shares] = await Promise.all([
      layers.values(at("image", { channel: $("channel").value })),
      layers.codes(found && at("labels", found.query)),
      layers.shares(found && map && at(map, { model: found.model })).catch((error) => {
        $("map").value = "";
        describeMap();
        complain(error.message);
      }),
    ]).catch((error) => (scan === asked ? Promise.reject(error) : []));
    if (scan !== asked) return;
    const geometry = { shape: asked.planes[axis].shown, grid: inPlane(asked.shape, axis), steps: inPlane(asked.spacing, axis) };
    // Many a gate varies by only a few hundredths, which the whole ramp would not show.
    const ramp = shares && map.startsWith("gate") ? extremes(shares) : [0, 255];
    $("ramp").querySelectorAll("span").forEach((end, at) => (end.textContent = (ramp[at] / 255).toFixed(2)));
    stage.slice = { ...geometry, unit: asked.unit, values, codes, shares, ramp, classes: found?.classes };
    restyle();
    probe(pointer);
  }),
);

function setResult(found) {
  result = found;
  selected = null;
  for (const id of ["result", "overlay", "objects"]) $(id).hidden = !found;
  $("no-model").hidden = Boolean($("model").value);
  showProfile(found?.profiles[plane()] ?? []);
  if (found) {
    showSummary(found);
    showObjects(found, select);
    for (const what of ["mask", "table"]) $(what).href = address(`${scan.path}/${what}`, found.query);
    offer($("map"), [
      ["None", ""],
      ...found.classes.map((each, index) => [`Probability: ${className(each)}`, `probability/${index}`]),
      ...found.gates.map((title, index) => [`Gate: ${title}`, `gate/${index}`]),
    ]);
    describeMap();
    showThreshold();
    if (untouched) goTo(fullestSlice());
    untouched = false;
  }
  showSlice();
}

function fullestSlice() {
  const counts = result?.profiles[plane()] ?? [];
  return counts.some(Boolean) ? counts.indexOf(Math.max(...counts)) : Math.floor(scan.shape[plane()] / 2);
}

function showPlane() {
  [...$("sides").children].forEach((side, at) => (side.textContent = scan.planes[plane()].sides[at] ?? ""));
  $("slice").max = scan.shape[plane()] - 1;
  showProfile(result?.profiles[plane()] ?? []);
  stage.fit();
  goTo(selected ? Math.round(selected.place[plane()]) : fullestSlice());
}

function goTo(slice) {
  $("slice").value = slice;
  $("slice-text").textContent = $("slice").ariaValueText = `${$("slice").valueAsNumber + 1} of ${scan.shape[plane()]}`;
  showSlice();
}

function step(slices) {
  untouched = false;
  if (scan) goTo($("slice").valueAsNumber + slices);
}

function select(object) {
  selected = object;
  if (object && stage.zoom > 1) stage.centre = centreOf(object);
  if (object) $("stage").scrollIntoView({ block: "nearest" });
  goTo(object ? Math.round(object.place[plane()]) : $("slice").value);
}

const centreOf = ({ place }) => inPlane(place.map((index, axis) => (index + 0.5) / scan.shape[axis])).reverse();

function restyle(changes) {
  const onItsSlice = selected && Math.round(selected.place[plane()]) === $("slice").valueAsNumber;
  const ring = onItsSlice && { centre: centreOf(selected), diameter: selected.diameter };
  Object.assign(stage.look, { opacity: $("opacity").value / 100, showMask: $("outline").checked, ring }, changes);
  $("opacity-text").textContent = `${$("opacity").value}%`;
  stage.draw();
}

function showThreshold() {
  const shown = threshold ?? result.ownThreshold;
  const isOwn = shown === result.ownThreshold;
  $("threshold").value = shown;
  $("threshold-text").textContent = shown.toFixed(2);
  $("own-threshold").textContent = isOwn ? "The model's own" : `Back to the model's own, ${result.ownThreshold.toFixed(2)}`;
  $("own-threshold").disabled = isOwn;
}

function setThreshold(value) {
  threshold = value;
  showThreshold();
  analyse();
}

function describeMap() {
  $("ramp").hidden = !$("map").value;
  $("opacity").disabled = Boolean($("map").value); // the mask is not filled over a map
  $("map-hint").textContent = $("map").value.startsWith("gate") ? GATE_HINT : (result?.noGates ?? "");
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
    code && className(classes[(code & 255) - 1]) + (code >>> 8 ? `, object ${code >>> 8}` : ""),
    shares && `Map ${(shares[at] / 255).toFixed(2)}`,
    `Value ${colours.map(figure).join(", ")}`,
  ];
  $("probe").textContent = lines.filter(Boolean).join("\n");
}

function switchCase(by) {
  $("case").selectedIndex += by;
  complain("");
  openCase();
}

$("case").onchange = () => switchCase(0);
$("previous").onclick = () => switchCase(-1);
$("next").onclick = () => switchCase(1);
$("close").onclick = () =>
  busy("", async () => {
    const [option] = $("case").selectedOptions;
    scan = null;
    await ask("DELETE", `cases/${option.value}`);
    await listCases((option.nextSibling ?? option.previousSibling)?.value);
    switchCase(0);
  });
$("model").onchange = () => {
  threshold = null;
  complain("");
  setResult(null);
  analyse();
};
$("plane").onchange = () => scan && showPlane();
$("slice").oninput = () => step(0);
$("channel").onchange = () => {
  windowing.offer(scan.windows[$("channel").value]);
  showSlice();
};
$("opacity").oninput = $("outline").onchange = () => restyle();
$("threshold").oninput = () => setThreshold($("threshold").valueAsNumber);
$("own-threshold").onclick = () => setThreshold(null);
$("map").onchange = () => {
  describeMap();
  showSlice();
};
$("dismiss").onclick = () => complain("");
$("ramp").querySelector("i").style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;

listen(stage, { hasSlices, step, probe, dragWindow: (right, down) => windowing.drag(right, down) });
acceptFiles(async ([first]) => {
  await listCases(first);
  openCase();
});
busy("", async () => {
  const { models, hasModel } = await listCases();
  offer($("model"), [["None: just look", ""], ...numbered(models)]);
  $("model").value = hasModel ? 0 : "";
  openCase();
});
