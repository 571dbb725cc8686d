// The classes to paint with, which can be added and renamed.

import { BACKGROUND } from "./layers.js";
import { $, busy, complain, element, recall, remember, swatch } from "./page.js";
import { address, ask } from "./server.js";

/** `chosen` is given the { value, colour } to paint, and `changed` is called after a class has been named. */
export function showClasses(classes, chosen, changed) {
  const all = [{ name: "Background", colour: BACKGROUND }, ...classes];
  const choose = (value) => {
    remember("class", value);
    chosen({ value, colour: all[value].colour });
  };
  /** A field in place of `button`. Class 0 stands for a new one. */
  const askName = (button, value) => {
    const field = element("input", { type: "text", value: value ? all[value].name : "", placeholder: "Name", ariaLabel: "The class's name", maxLength: 64 });
    const row = value ? button.parentNode : button;
    field.onkeydown = ({ key }) => {
      if (key === "Escape") field.value = "";
      if (key === "Enter" || key === "Escape") field.blur();
    };
    field.onblur = () =>
      busy("", async () => {
        field.onblur = null;
        field.replaceWith(row);
        if (!field.value.trim() || (value && field.value === all[value].name)) return;
        complain("");
        await ask("POST", address("classes", { class: value, name: field.value }));
        if (!value) remember("class", all.length);
        await changed();
      });
    row.replaceWith(field);
    field.select();
  };
  const current = Math.min(recall("class") ?? 1, classes.length);
  const rows = all.map(({ name, colour }, value) => {
    const input = element("input", { type: "radio", name: "class", checked: value === current, onchange: () => choose(value) });
    if (value < 10) input.dataset.keys = value;
    const label = element("label", {}, input, swatch(colour), element("span", {}, name), element("kbd", { ariaHidden: true }, value < 10 ? value : ""));
    const rename = element("button", { className: "link", ariaLabel: `Rename ${name}`, onclick: () => askName(rename, value) }, "Rename");
    return element("div", { className: "row" }, label, ...(value ? [rename] : []));
  });
  const add = element("button", { className: "link", onclick: () => askName(add, 0) }, "+ Add a class");
  $("classes").replaceChildren(...rows, add);
  choose(current);
}
