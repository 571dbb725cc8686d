// The mode of `nestseg view`: a model's mask at a threshold, its maps and its downloads.

import { choose, currentCase, listCases } from "./cases.js";
import { startDoubts, surveyDoubts } from "./doubts.js";
import { acceptFiles } from "./dropping.js";
import { showObjects, showSummary } from "./findings.js";
import { RAMP, extremes } from "./layers.js";
import { $, busy, className, complain, numbered, offer, recall, remember } from "./page.js";
import { address, ask, download, layer, oneAtATime } from "./server.js";
import { forgetClosed, goTo, inPlane, isPlaced, openCase, plane, scan, showProfile, showSlice, sliceIndex, stage } from "./slices.js";

const MOST_TRIED = 20;
const GATE_HINT = "How much of a skip connection this gate lets through. It does not explain the mask.";

let result = null;
/** Null stands for the model's own. */
let threshold = recall("threshold");
let selected = null;
const fetchCodes = layer(Uint32Array);
const fetchShares = layer(Uint8Array);

export function start({ models, hasModel }) {
  offer($("model"), [["None: just look", ""], ...numbered(models)]);
  $("model").value = recall("model") ?? (hasModel ? 0 : "");
  $("ramp").querySelector("i").style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  startDoubts();
  acceptFiles(async ({ cases, problems }) => {
    await listCases();
    // Damage past a file's header shows only when it is read.
    for (const number of cases.slice(0, MOST_TRIED)) {
      const failure = await ask("GET", `cases/${number}`).then(() => null, (error) => error.message);
      if (!failure) {
        choose(number);
        break;
      }
      problems.push(failure);
    }
    complain(problems.join("\n"));
    surveyDoubts();
  });
  return { closed: () => setResult(null), opened: analyse, layers, shown, planeShown };
}

/** What the controls say now, though the result on the screen may still be an earlier one. */
const asked = () => ({ model: $("model").value, ...(threshold === null ? {} : { threshold }) });

const analyse = oneAtATime(() =>
  busy(result ? "Measuring…" : "Segmenting…", async () => {
    const [of, { model }] = [scan, asked()];
    if (!of || !model) return;
    const isCurrent = () => scan === of && model === $("model").value;
    try {
      const answer = await ask("GET", address(`${of.path}/result`, asked()));
      if (isCurrent()) setResult({ ...answer, model });
    } catch (error) {
      if (isCurrent()) throw error;
    }
  }),
);

async function layers(place) {
  if (!result) return {};
  const [{ model, threshold, classes }, map, { path }] = [result, $("map").value, scan];
  const fetchMap = async () => fetchShares(address(`${path}/${map}`, { ...place, model }));
  const [codes, shares] = await Promise.all([
    fetchCodes(address(`${path}/labels`, { ...place, model, threshold })),
    map ? busy("Making the map…", fetchMap) : null,
  ]);
  if (map && !shares) {
    $("map").value = "";
    describeMap();
  }
  // Many a gate varies by only a few hundredths, which the whole ramp would not show.
  const ramp = shares && map.startsWith("gate") ? extremes(shares) : [0, 255];
  $("ramp").querySelectorAll("span").forEach((end, at) => (end.textContent = (ramp[at] / 255).toFixed(2)));
  return { codes, shares, ramp, classes };
}

function shown() {
  const onItsSlice = selected && Math.round(selected.place[plane()]) === sliceIndex();
  stage.look.ring = onItsSlice && { centre: centreOf(selected), diameter: selected.diameter };
}

function planeShown() {
  const counts = result?.profiles[plane()] ?? [];
  showProfile(counts);
  if (selected) return Math.round(selected.place[plane()]);
  return counts.some(Boolean) ? counts.indexOf(Math.max(...counts)) : null;
}

function setResult(found) {
  const isFirst = !result;
  result = found;
  selected = null;
  for (const id of ["result", "overlay", "objects"]) $(id).hidden = !found;
  $("no-model").hidden = Boolean($("model").value);
  const fullest = planeShown();
  if (found) {
    showSummary(found);
    showObjects(found, select);
    offer($("map"), [
      ["None", ""],
      ...found.classes.map((each, index) => [`Probability: ${className(each)}`, `probability/${index}`]),
      ...found.gates.map((title, index) => [`Gate: ${title}`, `gate/${index}`]),
    ]);
    describeMap();
    showThreshold();
    if (isFirst && !isPlaced()) goTo(fullest ?? sliceIndex());
  }
  showSlice();
}

function select(object) {
  selected = object;
  if (object && stage.zoom > 1) stage.centre = centreOf(object);
  if (object) $("stage").scrollIntoView({ block: "nearest" });
  goTo(object ? Math.round(object.place[plane()]) : sliceIndex());
}

const centreOf = ({ place }) => inPlane(place.map((index, axis) => (index + 0.5) / scan.shape[axis])).reverse();

function showThreshold() {
  const value = threshold ?? result.ownThreshold;
  const isOwn = value === result.ownThreshold;
  $("threshold").value = value;
  $("threshold-text").textContent = value.toFixed(2);
  $("own-threshold").textContent = isOwn ? "The model's own" : `Back to the model's own, ${result.ownThreshold.toFixed(2)}`;
  $("own-threshold").disabled = isOwn;
}

function setThreshold(value) {
  remember("threshold", (threshold = value));
  if (result) showThreshold();
  analyse();
}

function describeMap() {
  $("ramp").hidden = !$("map").value;
  $("opacity").disabled = Boolean($("map").value); // the mask is not filled over a map
  $("map-hint").textContent = $("map").value.startsWith("gate") ? GATE_HINT : (result?.noGates ?? "");
}

$("close").onclick = ({ detail: clicks }) =>
  clicks > 1 ||
  busy("", async () => {
    const [option] = $("case").selectedOptions;
    await ask("DELETE", `cases/${currentCase()}`);
    await listCases((option.nextSibling ?? option.previousSibling)?.value);
    complain("");
    openCase();
    surveyDoubts();
  });
$("model").onchange = () => {
  remember("model", $("model").value);
  complain("");
  setResult(null);
  setThreshold(null);
  surveyDoubts();
};
$("threshold").oninput = () => setThreshold($("threshold").valueAsNumber);
$("own-threshold").onclick = () => setThreshold(null);
$("map").onchange = () => {
  describeMap();
  showSlice();
};
for (const what of ["mask", "table"]) {
  $(what).onclick = () =>
    busy("Writing…", () =>
      download(address(`${scan.path}/${what}`, asked())).catch(async (error) => {
        if (error.status === 404) await forgetClosed();
        throw error;
      }),
    );
}
