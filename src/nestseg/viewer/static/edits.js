// Edits on their way to the disk, one at a time and in order. None is dropped because saving failed.

import { $, busy, complain } from "./page.js";
import { address, ask, pause } from "./server.js";

const RETRY_PAUSE = 1500;
const RECENT = 2000;
const CANNOT_WRITE = 507;
const DOING = { accept: "Accepting…", gesture: "Saving…" };

export class Edits {
  /** For each scan, the revision of its labels that this tab knows. */
  revisions = {};
  /** How many edits have been begun and ended. */
  made = 0;
  #waiting = 0;
  #last = Promise.resolve();
  #endedAt = -Infinity;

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

  add(action, { path, query }, gesture) {
    this.made++;
    this.#waiting++;
    if ($("saved").className !== "failed") this.#show("Saving…");
    complain("");
    const saving = (this.#last = this.#last.then(() => this.#save(`${path}/${action}`, path, query, gesture)));
    busy(DOING[action] ?? "", async () => {
      const answer = await saving;
      this.made++;
      this.#endedAt = performance.now();
      if (!--this.#waiting) this.#show(answer ? "Saved" : "");
      await this.edited({ path, gesture }, answer);
    });
  }

  async #save(where, path, query, gesture) {
    for (let hasFailed = false; ; hasFailed = true) {
      try {
        const answer = await ask("POST", address(where, { ...query, revision: this.revisions[path] }), gesture && JSON.stringify(gesture));
        this.revisions[path] = answer.revision;
        if (hasFailed) complain("");
        return answer;
      } catch (error) {
        if (error.status && error.status !== CANNOT_WRITE) {
          complain(error.message);
          return null;
        }
        this.#show("Not saved", "failed");
        complain(`${error.message}\nEverything that was shown as saved is safe. This tab keeps the rest, and goes on trying to save it.`);
        await pause(RETRY_PAUSE);
      }
    }
  }

  #show(text, className = "") {
    Object.assign($("saved"), { textContent: text, className });
  }
}
