// The classes to paint with, which can be added, renamed, recoloured and removed.

import { BACKGROUND } from "./layers.js";
import { $, busy, complain, element, recall, remember, swatch } from "./page.js";
import { address, ask } from "./server.js";

const hex = (colour) => `#${colour.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;

/** `chosen` is given the class to paint, and `change` each request that changes the classes. */
export function showClasses(classes, chosen, change) {
  const all = [{ name: "Background", colour: BACKGROUND }, ...classes];
  const choose = (value, { name, colour } = all[value]) => {
    remember("class", { value, name });
    chosen({ value, name, colour, classes: Math.max(value, classes.length) });
  };
  const request = (method, value, query) =>
    busy("", () => {
      complain("");
      return change(() => ask(method, address(`classes/${value}`, query)));
    });
  /** A field in place of `row`. Class 0 stands for a new one. */
  const askName = (row, value) => {
    const field = element("input", { type: "text", value: value ? all[value].name : "", placeholder: "Name", ariaLabel: "The class's name", maxLength: 64 });
    field.onkeydown = ({ key }) => {
      if (key === "Escape") field.value = "";
      if (key === "Enter" || key === "Escape") field.blur();
    };
    field.onblur = () => {
      const name = field.value.trim();
      field.onblur = null;
      field.replaceWith(row);
      if (!name || (value && name === all[value].name)) return;
      // At once, as the next stroke may come before the answer.
      if (!value) choose(all.length, { name, colour: [255, 255, 255] });
      request("POST", value, { name });
    };
    row.replaceWith(field);
    field.select();
  };
  const last = recall("class") ?? { value: 1 };
  const namesake = last.value && all.findLastIndex(({ name }) => name === last.name);
  const current = namesake < 0 ? Math.min(last.value, classes.length) : namesake;
  const rows = all.map(({ name, colour }, value) => {
    const input = element("input", { type: "radio", name: "class", ariaLabel: name, checked: value === current, onchange: () => choose(value) });
    if (value < 10) input.dataset.keys = String(value);
    const words = element("span", {}, name, ...(value ? [element("small", { className: "total" })] : []));
    const label = element("label", {}, input, swatch(colour), words, element("kbd", { ariaHidden: "true" }, value < 10 ? value : ""));
    const row = element("div", { className: "row" }, label);
    if (!value) return row;
    const titled = (title) => ({ title, ariaLabel: title });
    const picker = element("input", { type: "color", value: hex(colour), ...titled(`Recolour ${name}`) });
    picker.onchange = () => request("POST", value, { colour: picker.value });
    const remove = () => confirm(`Remove “${name}”, with its labels on every scan?`) && request("DELETE", value, { name });
    row.append(
      picker,
      element("button", { className: "link", onclick: () => askName(row, value), ...titled(`Rename ${name}`) }, "✎"),
      element("button", { className: "link", onclick: remove, disabled: classes.length < 2, ...titled(`Remove ${name}`) }, "×"),
    );
    return row;
  });
  $("classes").replaceChildren(...rows);
  $("add-class").onclick = () => askName($("add-class"), 0);
  $("classes").scrollTop = rows[current].offsetTop - $("classes").clientHeight / 2;
  choose(current);
}

/** A line under each class's name. */
export function showTotals(texts) {
  $("classes").querySelectorAll(".total").forEach((line, index) => (line.textContent = texts[index] ?? ""));
}
