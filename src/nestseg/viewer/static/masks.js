// The mask of the scan that is being labelled, and its figures. Both follow the edits and the model.

import { showTotals } from "./classes.js";
import { showObjects, totals } from "./findings.js";
import { $, busy, complain } from "./page.js";
import { address, ask, layer, oneAtATime, pause } from "./server.js";
import { place, scan, showSlice, stage } from "./slices.js";

/** A volume that takes longer than this, in milliseconds, is not predicted whole while the model learns. */
const QUICK = 700;
/** A larger one is predicted whole only on request, as it would hold up the slice. */
const MOST_VOXELS = 2 ** 24;

const [fetchCodes, fetchStrokes] = [layer(Uint32Array), layer(Uint8Array)];

export const isVolume = () => scan.shape[0] > 1;

export class Masks {
  /** The whole scan's mask as last measured: { shown, revision, version, objects, profiles, isQuick, isPinned }.
   *  `shown` is the server's name for it, by which it can be accepted. */
  whole = null;
  /** The slices that a model has predicted, and the last request for one. */
  #predicted = new Set();
  #asked = null;
  #answers = 0;

  /** `now` gives { record, progress }, and `measured` is called when the figures have changed. */
  constructor(now, measured) {
    this.now = now;
    this.measured = measured;
  }

  reset() {
    this.whole = this.#asked = null;
    this.#predicted.clear();
    this.#answers++;
    showTotals([]);
    showObjects(null);
  }

  async layers(where) {
    const { record, progress } = this.now();
    if (!record || record.hasChanged) return {};
    const [{ path }, { revision }, isWhole] = [scan, record, this.#showsWhole()];
    const isPredicted = isWhole || progress.version === null || record.state === "accepted" || this.#predicted.has(JSON.stringify(where));
    const [codes, strokes] = await Promise.all([
      fetchCodes(address(`${path}/labels`, { ...where, revision, ...(isWhole ? { shown: this.whole.shown } : { answers: this.#answers }) })),
      fetchStrokes(address(`${path}/strokes`, { ...where, revision })),
    ]);
    const shown = codes.headers.get("Shown");
    const mask = isPredicted && { shown, revision, hasModel: progress.version !== null, isWhole: !isVolume() || (isWhole && shown === this.whole?.shown) };
    const clicks = record.clicks.filter((click) => click.place[where.plane] === where.slice);
    return { codes: codes.numbers, strokes: strokes.numbers, classes: progress.classes, clicks, mask };
  }

  /** The mask that is on the screen, unless the model's part of it, or an edit, is yet to come. */
  onScreen() {
    const { mask, place: drawn } = stage.slice ?? {};
    const { record, progress } = this.now();
    const isCurrent = mask && mask.revision === record?.revision && mask.hasModel === (progress.version !== null);
    return isCurrent && JSON.stringify(drawn) === JSON.stringify(place()) ? mask : null;
  }

  /** Have the newest model predict the slice on the screen. Strokes do not wait for this. */
  follow = oneAtATime(async () => {
    const { record, progress } = this.now();
    if (!scan || !record || record.hasChanged || document.hidden) return;
    const [of, where] = [scan, place()];
    const wanted = JSON.stringify([where, progress.version, record.state]);
    if (wanted !== this.#asked && (progress.version !== null || this.#asked) && !this.#showsWhole()) {
      this.#asked = wanted;
      const isDone = await ask("POST", address(`${of.path}/prediction`, where)).catch((error) => scan === of && complain(error.message));
      if (scan !== of) return;
      if (isDone && progress.version !== null) this.#predicted.add(JSON.stringify(where));
      this.#answers++;
      await showSlice();
    }
    this.#keepMeasuring();
  });

  /** Predict and measure the whole volume, and show that mask until the next edit. */
  pin() {
    return busy("Predicting the whole volume…", async () => {
      const whole = await this.#measure({});
      if (whole) whole.isPinned = true;
      await showSlice();
      return whole;
    });
  }

  #isCurrent() {
    const { record, progress } = this.now();
    return this.whole?.revision === record.revision && this.whole.version === progress.version;
  }

  #showsWhole() {
    const [{ whole }, { record, progress }] = [this, this.now()];
    if (!isVolume() || whole?.revision !== record.revision) return false;
    return this.#isCurrent() || (whole.version !== null && progress.version !== null && (whole.isQuick || whole.isPinned));
  }

  /** Whether the whole scan can be measured without holding up the user's work. */
  #isAffordable() {
    const { record, progress } = this.now();
    if (!isVolume() || record.state === "accepted") return true;
    if (scan.shape.reduce((a, b) => a * b) > MOST_VOXELS) return progress.version === null && record.state !== "untouched" && !record.hasOnlyStrokes;
    return progress.learning !== "learning" || (this.whole?.version ?? null) === null || this.whole.isQuick;
  }

  #keepMeasuring = oneAtATime(async () => {
    const mask = this.onScreen();
    if (!scan || !mask) return;
    const isPinned = this.#showsWhole() && this.whole.isPinned;
    const isStale = isVolume() ? !this.#isCurrent() && !isPinned : mask.shown !== this.whole?.shown;
    const isAffordable = this.#isAffordable();
    $("measure").hidden = !isStale || isAffordable;
    $("panel").classList.toggle("stale", isStale && !isAffordable);
    $("objects").classList.toggle("stale", isStale && !isAffordable);
    if (!isStale || !isAffordable) return;
    const began = performance.now();
    // The next change asks again, and a fault that lasts shows on the slice too.
    await this.#measure(isVolume() ? {} : { shown: mask.shown }).catch(() => {});
    if (scan && isVolume()) showSlice();
    await pause(2 * (performance.now() - began)); // leave most of the time to learning
  });

  async #measure(query) {
    const [of, began] = [scan, performance.now()];
    const found = await ask("POST", address(`${of.path}/measurements`, query));
    if (scan !== of) return null;
    const isPinned = this.whole?.isPinned && this.whole.revision === found.revision;
    this.whole = { ...found, isPinned, isQuick: performance.now() - began < QUICK };
    showTotals(totals(found));
    showObjects(found, "Nothing is outlined on this scan.");
    this.measured();
    return this.whole;
  }
}
