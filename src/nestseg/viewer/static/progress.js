// How learning and predicting are getting on, and what a newcomer should do next.

import { $, element, figure } from "./page.js";

const LEARNING = {
  starting: "Getting ready",
  learning: "Learning",
  resting: "Up to date",
  paused: "Paused while predicting",
  failed: "Learning has stopped",
  gone: "Not connected",
};
const MOST_PROBLEMS = 5;
export const ON_SLIDE = "Zoom in until you see what you want to outline, and press Label here. Green frames have labels.";

export function showLearning({ learning, problem, notes, tabs, model }, clickProblem = null) {
  Object.assign($("learning"), { textContent: LEARNING[learning] ?? "Waiting for labels", className: learning });
  const twice = tabs > 1 && "This project is open in another tab too. The strokes of both are kept.";
  list($("notices"), [problem, clickProblem, twice, ...notes].filter(Boolean));
  say($("model-shown"), model.words ? `Showing ${model.words}.` : "None is shown yet.");
  $("model-back").hidden = !model.canGoBack;
  $("model-forward").hidden = !model.canGoForward;
}

export function showJob({ job, written, scans }) {
  const { isRunning, done, total, problems = [] } = job ?? {};
  $("predict-all").textContent = isRunning ? "Stop" : "Predict all";
  $("job-bar").hidden = !isRunning;
  if (isRunning) Object.assign($("job-bar"), { max: total, value: done });
  const isOutOfDate = !isRunning && Boolean(written?.isOutOfDate);
  $("job-text").classList.toggle("warning", isOutOfDate);
  if (isRunning) say($("job-text"), `${figure(done)} of ${figure(total)}`);
  else if (isOutOfDate) say($("job-text"), `The masks and tables in ${written.folder} are out of date: the labels or the model have changed since.`);
  else say($("job-text"), written ? `Wrote ${figure(written.masks)} of ${figure(scans[0])} masks, and their tables, to ${written.folder}` : "");
  list($("job-problems"), problems);
}

function say(part, text) {
  if (part.textContent !== text) part.textContent = text;
}

/** Left alone while it says the same, so that its text can be selected. */
function list(parent, texts) {
  const lines = [...texts.slice(0, MOST_PROBLEMS), ...(texts.length > MOST_PROBLEMS ? [`And ${figure(texts.length - MOST_PROBLEMS)} more.`] : [])];
  parent.hidden = !lines.length;
  if (parent.textContent !== lines.join("")) parent.replaceChildren(...lines.map((line) => element("p", {}, line)));
}

export function advice({ learning, version, classes, cases }, record, isVolume, isClicking) {
  const thing = classes.length > 1 ? "each class" : "what you want to find";
  const accept = isVolume ? "accept the slice or the whole scan" : "press Accept";
  if (record?.state === "accepted") return "Accepted. Press Next for the scan that will teach the model most, or Predict all when the masks are good enough.";
  const isBlank = version === null && record?.state !== "imported";
  if (isClicking && !record?.hasOnlyStrokes) {
    if (isBlank && !record?.clicks.length) return `Click on ${thing}. Or paint strokes with the brush.`;
    return `Click what is missing, and right-click what does not belong. When the mask is right, ${accept}: the model learns from it.`;
  }
  if (learning === "background") return "Now choose Background (key 0), and paint a stroke on what is around it.";
  if (learning === "class") return `Now choose a class (key 1), and paint a stroke on ${thing}.`;
  if (isBlank) {
    const hasBegun = Object.values(cases).some(([state]) => state !== "untouched");
    return hasBegun ? "Paint a class and the background. The mask appears in a few seconds." : `Start here: paint a stroke on ${thing}, and then one with Background.`;
  }
  return `Paint where the mask is wrong. When it is right, ${accept}; or press Next at any time.`;
}
