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

export function showLearning({ learning, problem, unused, tabs }) {
  Object.assign($("learning"), { textContent: LEARNING[learning] ?? "Waiting for strokes", className: learning });
  const twice = tabs > 1 && "This project is open in another tab too. The strokes of both are kept.";
  list($("notices"), [problem, twice, ...unused].filter(Boolean));
}

export function showJob(job) {
  $("predict-all").textContent = job?.isRunning ? "Stop" : "Predict all";
  $("job").hidden = !job;
  if (!job) return;
  const { isRunning, done, total, folder, problems } = job;
  Object.assign($("job-bar"), { max: total, value: done, hidden: !isRunning });
  const written = Math.max(done - problems.length, 0);
  const count = `${figure(isRunning ? done : written)} of ${figure(total)}`;
  const text = isRunning ? count : written ? `Wrote ${count} masks, and their tables, to ${folder}` : "";
  if ($("job-text").textContent !== text) $("job-text").textContent = text;
  list($("job-problems"), problems);
}

/** Left alone while it says the same, so that its text can be selected. */
function list(parent, texts) {
  const lines = [...texts.slice(0, MOST_PROBLEMS), ...(texts.length > MOST_PROBLEMS ? [`And ${figure(texts.length - MOST_PROBLEMS)} more.`] : [])];
  parent.hidden = !lines.length;
  if (parent.textContent !== lines.join("")) parent.replaceChildren(...lines.map((line) => element("p", {}, line)));
}

export function advice({ learning, version, classes, cases }, record, isVolume) {
  const thing = classes.length > 1 ? "each class" : "what you want to find";
  const accept = isVolume ? "accept the slice or the whole scan" : "press Accept";
  if (record?.state === "accepted") return "Accepted. Press Next for the scan that will teach the model most, or Predict all when the masks are good enough.";
  if (learning === "background") return "Now choose Background (key 0), and paint a stroke on what is around it.";
  if (learning === "class") return `Now choose a class (key 1), and paint a stroke on ${thing}.`;
  if (version === null && record?.state !== "imported") {
    const hasBegun = Object.values(cases).some(([state]) => state !== "untouched");
    return hasBegun ? "Paint a class and the background. The mask appears in a few seconds." : `Start here: paint a stroke on ${thing}, and then one with Background.`;
  }
  return `Paint where the mask is wrong. When it is right, ${accept}; or press Next at any time.`;
}
