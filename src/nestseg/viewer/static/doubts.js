// The overview of a long list: every scan's doubt, with the most doubtful first.

import { annotate, cases, sortCases } from "./cases.js";
import { $, busy, figure, recall, remember } from "./page.js";
import { address, ask, oneAtATime } from "./server.js";

export function startDoubts() {
  $("by-doubt").checked = recall("byDoubt");
  $("by-doubt").onchange = () => {
    remember("byDoubt", $("by-doubt").checked);
    surveyDoubts();
  };
  surveyDoubts();
}

/** The server remembers each doubt, so going through the list again is quick. */
export const surveyDoubts = oneAtATime(() =>
  busy("", async () => {
    const [model, listed] = [$("model").value, cases];
    const isWanted = () => $("by-doubt").checked && model && model === $("model").value && listed === cases;
    $("by-doubt").disabled = !model;
    for (const each of listed) annotate(each, "");
    const ranks = new Map();
    for (const each of [...listed]) {
      if (!isWanted()) break;
      $("tally").textContent = `Segmenting ${figure(ranks.size + 1)} of ${figure(listed.length)}…`;
      const found = await ask("GET", address(`cases/${each.number}/doubt`, { model })).catch((error) => (error.status ? null : Promise.reject(error)));
      // A model can be sure of a scan that is unlike all it knows, so those come first whatever their doubt.
      ranks.set(each, found ? -found.doubt - found.isUnlike : -2);
      if (!found) annotate(each, "no mask", "flagged");
      else annotate(each, (found.isUnlike ? "unlike, " : "") + found.doubt.toFixed(2), found.isUnlike ? "flagged" : "");
    }
    $("tally").textContent = "";
    sortCases((each) => (isWanted() ? ranks.get(each) : 0));
  }),
);
