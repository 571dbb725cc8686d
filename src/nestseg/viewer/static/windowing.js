// The controls for the range of values between black and white.

import { $, figure, offer, recall, remember } from "./page.js";

export class Windowing {
  level = 0;
  width = 1;

  /** `changed` is given each new { low, high }. */
  constructor(changed) {
    this.changed = changed;
    $("window").onchange = () => this.#choose();
    $("level").oninput = () => this.#set($("level").valueAsNumber, this.width);
    $("width").oninput = () => this.#set(this.level, Math.exp($("width").valueAsNumber));
  }

  /** Take an image's named windows. The choice stays if the last had the same ones, and a custom one on the same image. */
  offer(presets, image) {
    const last = recall("window");
    this.presets = presets;
    this.of = { image, names: presets.map(({ name }) => name).join() };
    const low = Math.min(...presets.map((preset) => preset.low));
    const high = Math.max(...presets.map((preset) => preset.high));
    const narrowest = Math.min(...presets.map((preset) => preset.high - preset.low));
    Object.assign($("level"), { min: low, max: high });
    Object.assign($("width"), { min: Math.log(narrowest / 20), max: Math.log(2 * (high - low)) });
    offer($("window"), [...presets.map(({ name }) => [name, name]), ["Custom", "Custom"]]);
    $("window").options[presets.length].hidden = true;
    if (last?.name === "Custom" && last.image === image) return this.#set(last.level, last.width);
    $("window").value = last?.names === this.of.names && last.name !== "Custom" ? last.name : presets[0].name;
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
    $("width").valueAsNumber = Math.log(width);
    remember("window", { ...this.of, name, level, width });
    for (const id of ["level", "width"]) $(`${id}-text`).textContent = $(id).ariaValueText = figure(this[id]);
    this.changed({ low: level - width / 2, high: level + width / 2 });
  }
}
