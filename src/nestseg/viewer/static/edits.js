// Edits on their way to the disk, one at a time and in order. No stroke or click is dropped because saving failed.
//
// Until it is saved, each waits in the browser's storage. A new start of nestseg has a new token, which this tab
// never learns. It has the same port though, so the tab that opens its address finds them there, and saves them.

import { cases } from "./cases.js";
import { $, busy, complain } from "./page.js";
import { address, ask, pause } from "./server.js";

const RETRY_PAUSE = 1500;
const RECENT = 2000;
const [OLD_TOKEN, CANNOT_WRITE] = [403, 507];
const STORED = "unsaved ";
const KEPT = "Everything that was shown as saved is safe. This browser keeps the rest";
const WHAT_NEXT = {
  [CANNOT_WRITE]: (cause) => `${cause}\n${KEPT}, and goes on trying to save it.`,
  [OLD_TOKEN]: () => `nestseg has been started again. ${KEPT}, and saves it when you open the new address.`,
  undefined: () => `nestseg does not answer. ${KEPT}, and saves it when you run nestseg label again and open its address, on port ${location.port}.`,
};

export const TAB = crypto.randomUUID();

export class Edits {
  /** For each scan, the revision of its labels that this tab knows. */
  revisions = {};
  /** How many edits have been begun and ended. */
  made = 0;
  #waiting = 0;
  #isStuck = false;
  /** @type {Promise<any>} */
  #last = Promise.resolve();
  #endedAt = -Infinity;
  #start = "";

  /** `edited` is given each edit, and the server's answer or null. */
  constructor(edited) {
    this.edited = edited;
    addEventListener("beforeunload", (event) => this.isWaiting && event.preventDefault());
  }

  get isWaiting() {
    return this.#waiting > 0;
  }

  get isRecent() {
    return performance.now() - this.#endedAt < RECENT;
  }

  done() {
    return this.#last;
  }

  /** Save what tabs that are closed, or of an earlier `start` of nestseg, could not. */
  async takeOver(start) {
    this.#start = start;
    navigator.locks.request(TAB, () => new Promise(() => {})); // held for as long as this tab lives
    const look = () =>
      navigator.locks.request(STORED, async () => {
        const open = (await navigator.locks.query()).held.map(({ name }) => name);
        for (const id of Object.keys(localStorage).filter((id) => id.startsWith(STORED)).sort()) {
          const left = JSON.parse(localStorage.getItem(id));
          const isOrphan = left && left.tab !== TAB && (left.start !== start || !open.includes(left.tab));
          const scan = isOrphan && cases.find(({ key }) => key === left.key);
          if (scan) this.add("gesture", scan, left.query, left.gesture, id);
        }
      });
    // A tab whose own address no longer works must not take them back.
    addEventListener("storage", ({ key, newValue }) => key?.startsWith(STORED) && newValue && JSON.parse(newValue).start !== start && ask("GET", "session").then(look, () => {}));
    await look();
  }

  /** A change to the classes, which later strokes must wait for. */
  inTurn(task) {
    const result = this.#last.then(task);
    this.#last = result.catch(() => {});
    return result;
  }

  add(action, { number, key }, query, gesture, id = `${STORED}${Date.now()} ${String(this.made).padStart(9)} ${TAB}`) {
    if (this.#isStuck && !gesture) return; // it would act on a screen that is out of date
    this.made++;
    this.#waiting++;
    if (gesture) localStorage.setItem(id, JSON.stringify({ start: this.#start, tab: TAB, key, query, gesture }));
    if (!this.#isStuck) this.#show("Saving…");
    const path = `cases/${number}`;
    const saving = this.inTurn(() => this.#save(path, action, query, gesture, id));
    const isPrompt = ["click", "box"].includes(gesture?.tool);
    busy(isPrompt ? "Outlining…" : action.startsWith("accept") ? "Accepting…" : "Saving…", async () => {
      const answer = await saving;
      this.made++;
      this.#endedAt = performance.now();
      this.#waiting--;
      if (answer === undefined) return;
      if (!this.#waiting) this.#show(answer ? "Saved" : "");
      await this.edited({ path, gesture }, answer);
    });
  }

  /** Gives the server's answer, null if that refused the edit, or nothing if another tab has taken it over. */
  async #save(path, action, query, gesture, id) {
    const isOurs = () => !gesture || JSON.parse(localStorage.getItem(id))?.tab === TAB;
    for (; isOurs(); await pause(RETRY_PAUSE)) {
      const where = address(`${path}/${action}`, { ...query, revision: this.revisions[path] });
      const answer = await ask("POST", where, gesture && JSON.stringify(gesture)).catch((error) => error);
      if (answer instanceof Error && gesture && answer["status"] in WHAT_NEXT) {
        this.#isStuck = true;
        this.#show("Not saved", "failed");
        complain(WHAT_NEXT[answer["status"]](answer.message));
        continue;
      }
      localStorage.removeItem(id);
      if (answer instanceof Error || this.#isStuck) complain(answer instanceof Error ? answer.message : "");
      this.#isStuck = false;
      if (answer instanceof Error) return null;
      this.revisions[path] = answer.revision;
      return answer;
    }
    this.#show("Handed over");
    complain("The tab with the new address has taken over what was painted here. Go on there.");
  }

  #show(text, className = "") {
    Object.assign($("saved"), { textContent: text, className });
  }
}
