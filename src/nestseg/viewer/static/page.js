// Small parts of the page. Text always goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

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
    return await task((update) => show((job.text = update)));
  } catch (error) {
    complain(error.message);
  } finally {
    doing.delete(job);
    show();
  }
}
