// The mode of `nestseg label`: the strokes, and the mask that follows them.

import { annotate, cases, choose } from "./cases.js";
import { showClasses } from "./classes.js";
import { Edits } from "./edits.js";
import { Ink } from "./ink.js";
import { $, busy, complain, figure, offer } from "./page.js";
import { advice, showJob, showLearning } from "./progress.js";
import { address, ask, layer, oneAtATime, pause } from "./server.js";
import { goTo, hasSlices, isPlaced, keepPlace, openCase, plane, scan, showProfile, showSlice, sliceIndex, stage } from "./slices.js";

const [BUSY_PAUSE, RESTING_PAUSE] = [150, 1500];
const TAB = crypto.randomUUID();

let progress = null;
/** What the server last said of the open scan's labels. */
let record = null;
let profiles = [];
/** The slice and the model's version of the last guess. Each guess makes the mask worth fetching again. */
let [guessed, guesses] = [null, 0];
const [fetchCodes, fetchStrokes] = [layer(Uint32Array), layer(Uint8Array)];
const edits = new Edits(edited);
const ink = new Ink($("ink"), stage, (gesture, where) => edits.add("gesture", target(where), gesture));

const place = () => ({ plane: plane(), slice: sliceIndex() });
const target = (where = place()) => ({ path: scan.path, query: { ...where, image: record.image } });

export async function start({ project, formats }) {
  document.title = `${project} – nestseg label`;
  $("project").textContent = project;
  offer($("format"), formats);
  $("overlay").hidden = false;
  await hear();
  keepListening();
  return { closed, opened, layers, shown, planeShown, tool: (event) => ink.press(event) };
}

function closed() {
  [record, guessed, profiles, ink.isReady] = [null, null, [], false];
  ink.reset();
}

const opened = () =>
  busy("", async () => {
    await askRecord();
    $("accept-slice").hidden = !scan || scan.shape.includes(1);
    $("accept").firstChild.textContent = $("accept-slice").hidden ? "Accept" : "Accept all";
    await Promise.all([askProfiles(), hear()]);
    const fullest = planeShown();
    if (scan && !isPlaced() && !ink.hasBegun && fullest !== null) goTo(fullest);
  });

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
  $("undo").ariaDisabled = !record.canUndo;
  $("redo").ariaDisabled = !record.canRedo;
  $("origin").textContent = record.origin ? `Labels here: ${record.origin}.` : "";
  $("clear").hidden = record.state === "untouched";
  showSlice();
}

const askProfiles = oneAtATime(async () => {
  const of = scan;
  const hasAny = of && !of.shape.includes(1) && record && record.state !== "untouched" && !record.hasChanged;
  const answer = hasAny ? (await ask("GET", `${of.path}/profile`)).profiles : [];
  if (scan === of) profiles = answer;
  planeShown();
});

function planeShown() {
  const counts = profiles[plane()] ?? [];
  showProfile(counts.map(Math.sign));
  return counts.some(Boolean) ? counts.indexOf(Math.max(...counts)) : null;
}

async function layers(where) {
  if (!record || record.hasChanged) return {};
  const [{ path }, query, saved] = [scan, { ...where, revision: record.revision }, ink.saved()];
  const [codes, strokes] = await Promise.all([
    fetchCodes(address(`${path}/labels`, { ...query, guesses })),
    fetchStrokes(address(`${path}/strokes`, query)),
  ]);
  return { codes, strokes, saved, classes: progress.classes };
}

function shown() {
  ink.forget(stage.slice.saved ?? []);
  follow();
}

/** Have the newest model guess the slice on the screen. Strokes do not wait for this. */
const follow = oneAtATime(async () => {
  if (!scan || !record || record.hasChanged || progress.version === null || document.hidden) return;
  const [of, where] = [scan, address(`${scan.path}/guess`, place())];
  const wanted = `${where} ${progress.version} ${record.state}`;
  if (wanted === guessed) return;
  guessed = wanted;
  await ask("POST", where).catch((error) => scan === of && complain(error.message));
  guesses++;
  await showSlice();
});

/** Called once an edit has been saved, or refused for good. */
async function edited({ path, gesture }, answer) {
  if (gesture) gesture.isSaved = true;
  if (scan?.path === path) {
    if (answer) setRecord(answer);
    else await askRecord();
    askProfiles().catch(() => {});
  }
  await hear();
}

async function hear() {
  const before = edits.made;
  const heard = await ask("GET", address("progress", { tab: TAB }));
  const isSame = (name) => JSON.stringify(heard[name]) === JSON.stringify(progress?.[name]);
  const [hasNewClasses, hasNewStates] = [!isSame("classes"), !isSame("cases")];
  progress = { ...heard, classes: hasNewClasses ? heard.classes : progress.classes };
  if (hasNewClasses) {
    showClasses(progress.classes, (chosen) => ink.choose(chosen), hear);
    showSlice();
  }
  if (hasNewStates) showStates();
  showLearning(progress);
  showJob(progress.job);
  $("accept").disabled = $("accept-slice").disabled = progress.version === null && record?.state === "untouched";
  $("advice").textContent = advice(progress, record, hasSlices());
  const isOwn = edits.isWaiting || before !== edits.made;
  if (record && !isOwn && (progress.cases[scan.number]?.[1] ?? "") !== record.revision) await askRecord();
  follow();
}

function showStates() {
  const counts = {};
  for (const each of cases) {
    const state = progress.cases[each.number]?.[0] ?? "untouched";
    counts[state] = (counts[state] ?? 0) + 1;
    if (each.state !== state) annotate(each, (each.state = state), state);
  }
  const states = ["accepted", "painted", "imported", "untouched"].filter((state) => counts[state]);
  $("tally").textContent = states.map((state) => `${figure(counts[state])} ${state}`).join(", ");
}

async function keepListening() {
  for (let heardAt = performance.now(); ; ) {
    await pause(BUSY_PAUSE);
    const isBusy = ["starting", "learning"].includes(progress.learning) || progress.job?.isRunning || edits.isRecent;
    if (performance.now() - heardAt < RESTING_PAUSE && (!isBusy || document.hidden)) continue;
    heardAt = performance.now();
    await hear().catch((error) => showLearning({ ...progress, learning: "gone", problem: error.message }));
  }
}

for (const action of ["undo", "redo", "accept", "accept-slice", "clear", "keep-strokes", "set-aside"]) {
  $(action).onclick = () => record && !$(action).hidden && edits.add(action, target());
}
$("suggest").onclick = () =>
  busy("Looking for what the model is least sure of…", async () => {
    await edits.done();
    const found = await ask("POST", address("suggestion", scan ? { case: scan.number, ...place() } : {}));
    if (found.case === undefined) return complain("Every scan is accepted. “Predict all” writes their masks and tables.");
    if (found.place) keepPlace(found.case, found.place);
    choose(found.case);
  });
$("predict-all").onclick = () =>
  busy("", async () => {
    await edits.done();
    await ask(progress.job?.isRunning ? "DELETE" : "POST", address("masks", { format: $("format").value }));
    await hear();
  });
addEventListener("pagehide", () => fetch(address("progress", { tab: TAB }), { method: "DELETE", keepalive: true }).catch(() => {}));
