// The mode of `nestseg label`: clicks and strokes, and what is done with the mask that follows them.

import { annotate, cases, choose, currentCase, listCases } from "./cases.js";
import { showClasses } from "./classes.js";
import { Edits, TAB } from "./edits.js";
import { selectedSlice, showRing } from "./findings.js";
import { Ink, isPrompt } from "./ink.js";
import { Masks, isVolume } from "./masks.js";
import { $, busy, complain, figure, keep, offer } from "./page.js";
import { ON_SLIDE, advice, showJob, showLearning } from "./progress.js";
import { address, ask, oneAtATime, pause } from "./server.js";
import { chosenPlane, goTo, isPlaced, keepPlace, openCase, place, plane, scan, showPlane, showProfile, showSlice, stage } from "./slices.js";
import { openRegion, segment, shownSlide } from "./slide.js";

const [BUSY_PAUSE, RESTING_PAUSE] = [150, 1500];
/** Someone who stays on a slice for this long may click on it. */
const SETTLING_PAUSE = 250;

let progress = null;
let [asked, heardLast] = [0, 0];
/** What the server last said of the open scan's labels. */
let record = null;
/** For each plane, which slices have labels. */
let marks = [];
/** The promise of where Next leads from the open scan. */
let upcoming = null;
let [prepared, clickProblem] = [null, null];
const edits = new Edits(edited);
const masks = new Masks(() => ({ record, progress }), planeShown);
const ink = new Ink($("ink"), stage, (gesture, where) => edit("gesture", where, gesture), toolChanged);

function edit(action, where = place(), gesture = undefined) {
  if ($("saved").className !== "failed") complain("");
  const query = { ...where, image: record.image, shown: masks.onScreen()?.shown ?? "" };
  edits.add(action, cases.find(({ number }) => String(number) === scan.number), query, gesture);
}

export async function start({ project, formats, startedAs }) {
  document.title = `${project} – nestseg label`;
  $("project").textContent = project;
  offer($("format"), formats);
  keep($("format"), $("size"), $("show-table"));
  $("overlay").hidden = false;
  $("objects").hidden = !$("show-table").checked;
  await hear();
  await edits.takeOver(startedAs);
  keepListening();
  const layers = async (where) => ({ saved: ink.saved(), ...(await masks.layers(where)) });
  return { closed, opened, layers, shown, planeShown, tool: (event) => ink.press(event) };
}

function closed() {
  [record, marks, upcoming, ink.isReady] = [null, [], null, false];
  masks.reset();
  ink.reset();
}

const opened = () =>
  busy("", async () => {
    await askRecord();
    if (!scan) return showProgress();
    $("to-slide").hidden = !slideOfCase();
    $("accept-slice").hidden = !isVolume();
    $("accept").textContent = isVolume() ? "Accept all" : "Accept";
    await Promise.all([askMarks(), hear()]);
    const fullest = planeShown();
    if (scan && !isPlaced() && !ink.hasBegun && fullest !== null) goTo(fullest);
  });

const slideOfCase = () => {
  const { slide } = cases.find(({ number }) => String(number) === scan?.number) ?? {};
  return cases.find(({ name }) => name === slide);
};

async function askRecord() {
  const [of, before] = [scan, edits.made];
  const answer = of && (await ask("GET", `${of.path}/record`));
  if (!of || scan !== of || (record && before !== edits.made)) return; // an edit brings a newer one
  if (record && record.image !== answer.image) return openCase();
  setRecord(answer);
}

function setRecord(answer) {
  record = answer;
  edits.revisions[scan.path] = record.revision;
  ink.isReady = !record.hasChanged;
  $("changed").hidden = !record.hasChanged;
  $("keep-strokes").hidden = !record.fits;
  $("undo").ariaDisabled = String(!record.canUndo);
  $("redo").ariaDisabled = String(!record.canRedo);
  $("origin").textContent = record.origin ? `Labels here: ${record.origin}.` : "";
  $("clear").hidden = record.state === "untouched";
  showSlice();
}

const askMarks = oneAtATime(async () => {
  const of = scan;
  const hasAny = of && isVolume() && record && record.state !== "untouched" && !record.hasChanged;
  const answer = hasAny ? (await ask("GET", `${of.path}/marks`)).marks : [];
  if (scan === of) marks = answer;
  planeShown();
});

function planeShown() {
  const counts = marks[plane()] ?? [];
  showProfile(masks.whole?.profiles[plane()] ?? [], counts);
  return selectedSlice() ?? (counts.some(Boolean) ? counts.indexOf(Math.max(...counts)) : null);
}

function shown() {
  ink.forget(stage.slice.saved);
  showRing();
  showAccepting();
  masks.follow();
  prepare();
}

function toolChanged() {
  if (!progress) return;
  showProgress();
  prepare();
}

/** Encode the slice for clicks, and then get the next scan ready. */
function prepare() {
  prepareNow().catch(() => {}); // the poll says when nestseg has gone
}

const prepareNow = oneAtATime(async () => {
  if (!scan || !record) return;
  const [of, where] = [scan, address(`${scan.path}/encoding`, place())];
  if (isPrompt(ink.tool) && where !== prepared) {
    if (isVolume()) await pause(SETTLING_PAUSE);
    if (scan !== of || where !== address(`${of.path}/encoding`, place())) return;
    $("stage").classList.add("preparing");
    const { problem } = await ask("POST", where).finally(() => $("stage").classList.remove("preparing"));
    const isRetry = Boolean(clickProblem);
    [prepared, clickProblem] = [problem ? null : where, problem];
    if (problem && isPrompt(ink.tool)) ink.fallBack();
    if (problem && isRetry) complain(clickProblem);
    showProgress();
  }
  if (scan === of && masks.onScreen()) upcoming ??= askUpcoming().catch(() => null);
});

function askUpcoming() {
  const wishes = { ...(isPrompt(ink.tool) && { clicks: 1 }), ...(chosenPlane() !== null && { wanted: chosenPlane() }) };
  return ask("POST", address("suggestion", scan ? { case: scan.number, ...place(), ...wishes } : {}));
}

/** Called once an edit has been saved, or refused for good. */
async function edited({ path, gesture }, answer) {
  if (gesture) gesture.isSaved = true;
  if (scan?.path === path) {
    if (answer?.place) {
      showPlane(answer.place.plane, answer.place.slice);
      keepPlace();
    }
    if (answer) setRecord(answer);
    else {
      masks.reset();
      await askRecord();
    }
    askMarks().catch(() => {});
  }
  await hear();
}

async function hear() {
  const [before, turn] = [edits.made, ++asked];
  const heard = await ask("GET", address("progress", { tab: TAB, format: $("format").value }));
  if (turn < heardLast) return; // a later answer has overtaken it
  heardLast = turn;
  const isSame = (name) => JSON.stringify(heard[name]) === JSON.stringify(progress?.[name]);
  const [hasNewClasses, hasNewStates, hasNewScans] = [!isSame("classes"), !isSame("cases"), progress && !isSame("scans")];
  if (shownSlide() && !isSame("learning") && heard.learning === "resting") segment();
  progress = { ...heard, classes: hasNewClasses ? heard.classes : progress.classes };
  if (hasNewClasses) classesChanged();
  if (hasNewScans) await listCases();
  if (hasNewScans && (scan?.number ?? shownSlide()) !== currentCase()) openCase();
  if (hasNewStates || hasNewScans) showStates();
  showProgress();
  const isOwn = edits.isWaiting || before !== edits.made;
  if (record && !isOwn && (progress.cases[scan.number]?.[1] ?? "") !== record.revision) await askRecord();
  masks.follow();
}

function classesChanged() {
  const change = (request) => edits.inTurn(request).then(hear, (error) => (classesChanged(), Promise.reject(error)));
  showClasses(progress.classes, (chosen) => ink.choose(chosen), change);
  masks.reset();
  showSlice();
}

function showProgress() {
  showLearning(progress, clickProblem);
  showJob(progress);
  showAccepting();
  $("advice").textContent = shownSlide() ? ON_SLIDE : advice(progress, record, scan && isVolume(), isPrompt(ink.tool));
}

function showStates() {
  const counts = {};
  for (const each of cases) {
    const state = stateOf(each.number);
    counts[state] = (counts[state] ?? 0) + 1;
    if (each.state !== state) annotate(each, (each.state = state), state);
  }
  const states = ["accepted", "painted", "imported", "untouched"].filter((state) => counts[state]);
  $("tally").textContent = states.map((state) => `${figure(counts[state])} ${state}`).join(", ");
}

const stateOf = (number) => progress.cases[number]?.[0] ?? "untouched";

async function keepListening() {
  for (let heardAt = performance.now(); ; ) {
    await pause(BUSY_PAUSE);
    const isBusy = ["starting", "learning"].includes(progress.learning) || progress.job?.isRunning || edits.isRecent;
    if (performance.now() - heardAt < RESTING_PAUSE && (!isBusy || document.hidden)) continue;
    heardAt = performance.now();
    await hear().catch((error) => showLearning({ ...progress, learning: "gone", problem: error.message }));
  }
}

/** Why the mask cannot be accepted now, if so. */
function unseen() {
  if (progress.version === null && record?.state === "untouched") return "There is no mask to accept yet.";
  if (!$("outline").checked) return "The mask is hidden, so it was not accepted. M shows it.";
  return edits.isWaiting || !masks.onScreen() ? "The mask was not on the screen yet, so it was not accepted." : null;
}

function showAccepting() {
  $("accept").ariaDisabled = $("accept-slice").ariaDisabled = String(Boolean(unseen()));
}

async function accept(action) {
  if (!record || $(action).hidden) return;
  if (unseen()) return complain(unseen());
  if (action === "accept" && !masks.onScreen().isWhole) {
    if (await masks.pin()) complain("Not accepted yet: this is the whole volume's mask. Look through it, and press Accept all again.");
    return;
  }
  const isBare = progress.version === null && record.hasOnlyStrokes;
  if (!isBare || confirm("No model has filled in this mask yet. Accept just what you painted, with all the rest as background?")) edit(action);
}

for (const action of ["accept", "accept-slice"]) $(action).onclick = () => accept(action);
for (const action of ["undo", "redo", "clear", "keep-strokes", "set-aside"]) {
  $(action).onclick = () => record && !$(action).hidden && edit(action);
}
for (const way of ["back", "forward"]) $(`model-${way}`).onclick = () => busy("", () => ask("POST", `model/${way}`).then(hear));
$("plane").addEventListener("change", () => (upcoming = null));
$("label-here").onclick = () =>
  busy("Reading…", async () => {
    const found = await openRegion();
    await listCases();
    choose(found.case);
    showStates();
  });
$("to-slide").onclick = () => choose(slideOfCase().number);
$("measure").onclick = () => masks.pin();
$("show-table").addEventListener("change", () => ($("objects").hidden = !$("show-table").checked));
$("format").addEventListener("change", () => busy("", hear));
$("suggest").onclick = () =>
  busy("Looking for what the model is least sure of…", async () => {
    await edits.done();
    let found = await upcoming;
    // It was chosen before the edits here, and so says nothing of this scan's other slices.
    const isUseless = found?.case === undefined || String(found.case) === scan?.number || stateOf(found.case) === "accepted";
    if (isUseless) found = await askUpcoming();
    if (found.case === undefined) return complain("Every scan is accepted. “Predict all” writes their masks and tables.");
    if (found.place && [null, found.place.plane].includes(chosenPlane())) keepPlace(String(found.case), found.place);
    choose(found.case);
  });
$("predict-all").onclick = () =>
  busy("", async () => {
    await edits.done();
    await ask(progress.job?.isRunning ? "DELETE" : "POST", address("masks", { format: $("format").value }));
    await hear();
  });
addEventListener("pagehide", () => fetch(address("progress", { tab: TAB }), { method: "DELETE", keepalive: true }).catch(() => {}));
