// Small parts of the page. Text always goes in as text, never as markup.

/** @typedef {Record<"case" | "channel" | "format" | "map" | "model" | "plane" | "slide-channel" | "window", HTMLSelectElement>
 *    & Record<"by-uncertainty" | "files" | "folder" | "outline" | "show-strokes" | "show-table", HTMLInputElement>
 *    & Record<"level" | "opacity" | "size" | "slice" | "threshold" | "width", HTMLInputElement>
 *    & Record<"next" | "own-threshold" | "previous", HTMLButtonElement>
 *    & Record<"canvas" | "ink" | "profile" | "slide-canvas", HTMLCanvasElement>
 *    & { uncertainty: HTMLMeterElement, "object-header": HTMLTableRowElement, "object-rows": HTMLTableSectionElement }} Parts */

/** @type {<Id extends string>(id: Id) => Id extends keyof Parts ? Parts[Id] : HTMLElement} */
export const $ = (id) => /** @type {any} */ (document.getElementById(id));

/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, properties: Partial<HTMLElementTagNameMap[Tag]>, ...children: any[]) => HTMLElementTagNameMap[Tag]} */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = `rgb(${colour})`;
  return made;
}

/** Fill a select from [text, value] pairs. It keeps its choice if that is still on offer. */
export function offer(select, pairs) {
  const chosen = select.value;
  select.replaceChildren(...pairs.map(([text, value]) => new Option(text, value, false, String(value) === chosen)));
}

export const numbered = (texts) => texts.map((text, index) => [text, index]);

export const className = ({ key, name }) => name ?? `Class ${key}`;

export const unitName = (unit) => (unit === "um" ? "µm" : unit);

export function figure(value) {
  if (value === null || !Number.isFinite(value)) return "–";
  const digits = Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en", digits);
}

/** What this tab shows, kept over a reload. The address tells one start of nestseg from the next. */
export const remember = (name, value) => sessionStorage.setItem(location.pathname + name, JSON.stringify(value));
export const recall = (name) => JSON.parse(sessionStorage.getItem(location.pathname + name));

/** Have these controls keep their settings over a reload. */
export function keep(...controls) {
  for (const control of controls) {
    const [setting, kept] = [control.type === "checkbox" ? "checked" : "value", recall(control.id)];
    if (kept !== null) control[setting] = kept;
    control.addEventListener("change", () => remember(control.id, control[setting]));
  }
}

export function complain(message) {
  $("problem").hidden = !message;
  $("problem-text").textContent = message;
}

const doing = new Set();

/** Show `text` while a task runs, and its error if it fails. The task may change the text as it goes.
 *  Gives the task's result, if it has one. */
export async function busy(text, task) {
  const job = { text };
  const show = () => {
    $("status").textContent = [...doing].findLast((each) => each.text)?.text ?? "";
    document.querySelector("main").toggleAttribute("data-busy", doing.size > 0);
  };
  doing.add(job);
  show();
  try {
    return await task((update) => ((job.text = update), show()));
  } catch (error) {
    complain(error.message);
  } finally {
    doing.delete(job);
    show();
  }
}
