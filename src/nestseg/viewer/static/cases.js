// The scans on offer: the menu in the header, its counter, and the list beside the scan.

import { $, complain, element, figure, offer, recall, remember } from "./page.js";
import { ask } from "./server.js";

/** Each has a name, a number, in `label` a key that outlasts a restart and any slide that it is part of, and its row in the list. */
export let cases = [];
let chosen = () => {};

export const currentCase = () => $("case").value;

export function whenChosen(listener) {
  chosen = listener;
}

/** Ask which scans there are. Without `wanted`, the one that this tab showed last stays chosen. */
export async function listCases(wanted = null) {
  const session = await ask("GET", "session");
  cases = session.cases.map(({ name, number, key, slide }) => {
    const parts = [element("span", {}, name), element("span", { className: "note" })];
    return { name, number, key, slide, row: element("button", { title: name, onclick: () => choose(number) }, ...parts) };
  });
  sortCases(() => 0, wanted ?? recall("case"));
  return session;
}

/** Order the menu and the list by `rank`, lowest first. */
export function sortCases(rank, wanted = currentCase()) {
  cases.sort((one, other) => rank(one) - rank(other) || one.number - other.number);
  offer($("case"), cases.map(({ name, number }) => [name, number]));
  if (cases.some(({ number }) => String(number) === String(wanted))) $("case").value = wanted;
  $("rows").replaceChildren(...cases.map(({ row }) => row));
  $("cases").hidden = !cases.length;
  $("list").hidden = cases.length < 2;
  mark();
}

/** A word or a figure beside a scan's name. `kind` colours it. */
export function annotate({ row }, text, kind = "") {
  Object.assign(row.lastChild, { textContent: text, className: `note ${kind}` });
}

export function choose(number) {
  $("case").value = number;
  move(0);
}

function move(by) {
  $("case").selectedIndex += by;
  complain("");
  mark();
  cases[$("case").selectedIndex]?.row.scrollIntoView({ block: "nearest" });
  chosen();
}

function mark() {
  const at = $("case").selectedIndex;
  $("previous").disabled = at < 1;
  $("next").disabled = at >= cases.length - 1;
  $("counter").textContent = `${figure(at + 1)} of ${figure(cases.length)}`;
  // Tab stops at one row only, or it would never get past a long list.
  cases.forEach(({ row }, index) => Object.assign(row, { ariaCurrent: index === at ? "true" : null, tabIndex: index === at ? 0 : -1 }));
  remember("case", currentCase());
}

$("case").onchange = () => move(0);
$("previous").onclick = () => move(-1);
$("next").onclick = () => move(1);
