// The mode of `nestseg view`: a model's mask at a threshold, its maps and its downloads.

import { annotate, cases, choose, currentCase, listCases } from "./cases.js";
import { acceptFiles } from "./dropping.js";
import { selectedSlice, showObjects, showRing, totals } from "./findings.js";
import { RAMP, extremes } from "./layers.js";
import { $, busy, className, complain, element, numbered, offer, recall, remember, swatch } from "./page.js";
import { address, ask, download, layer, oneAtATime } from "./server.js";
import { goTo, isPlaced, openCase, plane, scan, showProfile, showSlice, sliceIndex } from "./slices.js";
import { startSurvey, surveyUncertainty } from "./uncertainty.js";

const GATE_HINT = "How much of a skip connection this gate lets through. It does not explain the mask.";

let result = null;
/** Null stands for the model's own. */
let threshold = recall("threshold");
const fetchCodes = layer(Uint32Array);
const fetchShares = layer(Uint8Array);

export function start({ models, hasModel }) {
  offer($("model"), [["None: just look", ""], ...numbered(models)]);
  $("model").value = recall("model") ?? (hasModel ? 0 : "");
  $("ramp").querySelector("i").style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  startSurvey();
  acceptFiles(openDropped);
  return { closed: () => setResult(null), opened: analyse, layers, shown: showRing, planeShown };
}

/** Damage past a file's header shows only when it is read, so each is read. The first sound one opens. */
async function openDropped({ cases: numbers, problems }, say) {
  await listCases();
  let isOpen = false;
  complain(problems.join("\n"));
  for (const [done, number] of numbers.entries()) {
    say(`Checking ${done + 1} of ${numbers.length}…`);
    const failure = await ask("GET", `cases/${number}${isOpen ? "/check" : ""}`).then(() => null, (error) => error);
    if (failure?.status === 422) {
      problems.push(failure.message);
      for (const each of cases) if (each.number === number) annotate(each, "unreadable", "flagged");
    } else if (failure || isOpen) continue;
    else choose(number);
    isOpen ||= !failure;
    complain(problems.join("\n"));
  }
  if ($("by-uncertainty").checked) surveyUncertainty();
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
  const [labels, drawn] = await Promise.all([
    fetchCodes(address(`${path}/labels`, { ...place, model, threshold })),
    map ? busy("Making the map…", fetchMap) : null,
  ]);
  const [codes, shares] = [labels.numbers, drawn?.numbers];
  if (map && !shares) {
    $("map").value = "";
    describeMap();
  }
  // Many a gate varies by only a few hundredths, which the whole ramp would not show.
  const ramp = shares && map.startsWith("gate") ? extremes(shares) : [0, 255];
  $("ramp").querySelectorAll("span").forEach((end, at) => (end.textContent = (ramp[at] / 255).toFixed(2)));
  return { codes, shares, ramp, classes };
}

function planeShown() {
  const counts = result?.profiles[plane()] ?? [];
  showProfile(counts);
  return selectedSlice() ?? (counts.some(Boolean) ? counts.indexOf(Math.max(...counts)) : null);
}

function setResult(found) {
  const isFirst = !result;
  result = found;
  for (const id of ["result", "overlay", "objects"]) $(id).hidden = !found;
  $("no-model").hidden = Boolean($("model").value);
  showObjects(found, "The model found nothing at this threshold.");
  const fullest = planeShown();
  if (found) {
    showSummary(found);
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

function showSummary(found) {
  const { classes, uncertainty, unlike } = found;
  const line = (total, index) => element("li", {}, swatch(classes[index].colour), className(classes[index]), element("span", { className: "value" }, total));
  $("legend").replaceChildren(...totals(found).map(line));
  $("uncertainty").value = uncertainty;
  $("uncertainty-text").textContent = uncertainty.toFixed(2);
  $("uncertainty-hint").textContent = `The model expects a Dice of ${(1 - uncertainty).toFixed(2)} at its own threshold. It can be sure and still wrong.`;
  $("unlike").hidden = !unlike.length;
  $("reasons").replaceChildren(...unlike.map((reason) => element("li", {}, reason)));
}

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
    const { options, selectedIndex } = $("case");
    await ask("DELETE", `cases/${currentCase()}`);
    await listCases((options[selectedIndex + 1] ?? options[selectedIndex - 1])?.value);
    complain("");
    openCase();
    surveyUncertainty();
  });
$("model").onchange = () => {
  remember("model", $("model").value);
  complain("");
  setResult(null);
  setThreshold(null);
  surveyUncertainty();
};
$("threshold").oninput = () => setThreshold($("threshold").valueAsNumber);
$("own-threshold").onclick = () => setThreshold(null);
$("map").onchange = () => {
  describeMap();
  showSlice();
};
for (const what of ["mask", "table"]) {
  $(what).onclick = () => busy("Writing…", () => download(address(`${scan.path}/${what}`, asked())));
}
