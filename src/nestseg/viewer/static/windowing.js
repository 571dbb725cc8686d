// The controls for the range of values between black and white.

import { $, figure, offer } from "./page.js";

export class Windowing {
  /** `changed` is given each new { low, high }. */
  constructor(changed) {
    this.changed = changed;
    $("window").onchange = () => this.#choose();
    $("level").oninput = () => this.#set($("level").valueAsNumber, this.width);
    $("width").oninput = () => this.#set(this.level, Math.exp($("width").valueAsNumber));
  }

  /** Take a scan's named windows. The choice stays only if the last scan had the same ones. */
  offer(presets) {
    const names = (windows) => windows?.map(({ name }) => name).join();
    if (names(presets) !== names(this.presets) || $("window").value === "Custom") $("window").selectedIndex = -1;
    this.presets = presets;
    const low = Math.min(...presets.map((preset) => preset.low));
    const high = Math.max(...presets.map((preset) => preset.high));
    const narrowest = Math.min(...presets.map((preset) => preset.high - preset.low));
    Object.assign($("level"), { min: low, max: high });
    Object.assign($("width"), { min: Math.log(narrowest / 20), max: Math.log(2 * (high - low)) });
    offer($("window"), [...presets.map(({ name }) => [name, name]), ["Custom", "Custom"]]);
    $("window").lastChild.hidden = true;
    this.#choose();
  }

  drag(right, down) {
    $("level").valueAsNumber = this.level + (down * this.width) / 300;
    $("width").valueAsNumber = Math.log(this.width) + right / 200;
    this.#set($("level").valueAsNumber, Math.exp($("width").valueAsNumber));
  }

  #choose() {
    const { low, high, name } = this.presets[$("window").selectedIndex];
    this.#set((low + high) / 2, high - low, name);
  }

  #set(level, width, name = "Custom") {
    Object.assign(this, { level, width });
    $("window").value = name;
    $("level").value = level;
    $("width").value = Math.log(width);
    for (const id of ["level", "width"]) $(`${id}-text`).textContent = $(id).ariaValueText = figure(this[id]);
    this.changed({ low: level - width / 2, high: level + width / 2 });
  }
}
