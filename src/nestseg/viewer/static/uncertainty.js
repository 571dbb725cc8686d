// The overview of a long list: every scan's uncertainty, with the least certain first.

import { annotate, cases, sortCases } from "./cases.js";
import { $, busy, figure, recall, remember } from "./page.js";
import { address, ask, oneAtATime } from "./server.js";

export function startSurvey() {
  $("by-uncertainty").checked = recall("byUncertainty");
  $("by-uncertainty").onchange = () => {
    remember("byUncertainty", $("by-uncertainty").checked);
    surveyUncertainty();
  };
  surveyUncertainty();
}

/** The server remembers each uncertainty, so going through the list again is quick. */
export const surveyUncertainty = oneAtATime(() =>
  busy("", async () => {
    const [model, listed] = [$("model").value, cases];
    const isWanted = () => $("by-uncertainty").checked && model && model === $("model").value && listed === cases;
    $("by-uncertainty").disabled = !model;
    for (const each of listed) annotate(each, "");
    const ranks = new Map();
    for (const each of [...listed]) {
      if (!isWanted()) break;
      $("tally").textContent = `Segmenting ${figure(ranks.size + 1)} of ${figure(listed.length)}…`;
      const found = await ask("GET", address(`cases/${each.number}/uncertainty`, { model })).catch((error) => (error.status ? null : Promise.reject(error)));
      // A model can be sure of a scan that is unlike all it knows, so those come first whatever their uncertainty.
      ranks.set(each, found ? -found.uncertainty - found.isUnlike : -2);
      if (!found) annotate(each, "no mask", "flagged");
      else annotate(each, (found.isUnlike ? "unlike, " : "") + found.uncertainty.toFixed(2), found.isUnlike ? "flagged" : "");
    }
    $("tally").textContent = "";
    sortCases((each) => (isWanted() ? ranks.get(each) : 0));
  }),
);
