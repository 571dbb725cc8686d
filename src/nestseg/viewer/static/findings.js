// What the model found, in words and figures: the summary and the table of objects.

import { $, className, element, figure, swatch, unitName } from "./page.js";

const MOST_ROWS = 500;

const sizeOf = (object) => object.volume ?? object.area;
const sizeUnit = (object) => unitName(object.unit) + (object.volume === null ? "²" : "³");

export function showSummary({ classes, objects, doubt, unlike }) {
  const lines = classes.map((each) => {
    const own = objects.filter((object) => object.class_value === each.key);
    const total = own.reduce((sum, object) => sum + sizeOf(object), 0);
    const size = own.length && (sizeUnit(own[0]) === "mm³" && total >= 100 ? `${figure(total / 1000)} mL` : `${figure(total)} ${sizeUnit(own[0])}`);
    const found = own.length ? `${figure(own.length)} object${own.length > 1 ? "s" : ""}, ${size}` : "none found";
    return element("li", {}, swatch(each.colour), className(each), element("span", { className: "value" }, found));
  });
  $("legend").replaceChildren(...lines);
  $("doubt").value = doubt;
  $("doubt-text").textContent = doubt.toFixed(2);
  $("doubt-hint").textContent = `The model expects a Dice of ${(1 - doubt).toFixed(2)} at its own threshold. It can be sure and still wrong.`;
  $("unfamiliar").hidden = !unlike.length;
  $("reasons").replaceChildren(...unlike.map((reason) => element("li", {}, reason)));
}

let order = { column: 2, direction: -1 };

/** `chosen` is given the object whose row is clicked. */
export function showObjects(result, chosen) {
  const { classes, objects } = result;
  const [first] = objects;
  const classIndex = (object) => classes.findIndex((each) => each.key === object.class_value);
  const position = (axis) => (axis === "z" && first.volume === null ? "Picture (from 0)" : `${axis} (${unitName(first.unit)})`);
  const columns = !first ? [] : [
    ["Object", (object) => object.object],
    ["Class", classIndex],
    [`${first.volume === null ? "Area" : "Volume"} (${sizeUnit(first)})`, sizeOf],
    [`Diameter (${unitName(first.unit)})`, (object) => object.diameter],
    ["Mean intensity", (object) => object.mean_intensity],
    ...["x", "y", "z"].filter((axis) => first[axis] !== null).map((axis) => [position(axis), (object) => object[axis]]),
  ];
  if (first && !columns[order.column]) order = { column: 2, direction: -1 };

  const heading = ([title], column) => {
    const onclick = () => {
      order = { column, direction: column === order.column ? -order.direction : 1 };
      showObjects(result, chosen);
      $("object-header").cells[column].firstChild.focus();
    };
    const ariaSort = column !== order.column ? null : order.direction > 0 ? "ascending" : "descending";
    return element("th", { scope: "col", ariaSort }, element("button", { className: "link", onclick }, title));
  };
  const row = (object) => {
    const own = classes[classIndex(object)];
    const onclick = ({ currentTarget }) => {
      const again = currentTarget.ariaCurrent;
      for (const other of $("object-rows").rows) other.ariaCurrent = null;
      currentTarget.ariaCurrent = again ? null : "true";
      chosen(again ? null : object);
    };
    const button = element("button", { className: "link", ariaLabel: `Show object ${object.object} of ${className(own)}` }, object.object);
    const cells = [[button], [swatch(own.colour), own.name ?? own.key], ...columns.slice(2).map(([, value]) => [figure(value(object))])];
    return element("tr", { onclick }, ...cells.map((content) => element("td", {}, ...content)));
  };

  const value = columns[order.column]?.[1];
  const sorted = objects.toSorted((one, other) => order.direction * (value(one) - value(other)));
  $("object-header").replaceChildren(...columns.map(heading));
  $("object-rows").replaceChildren(...sorted.slice(0, MOST_ROWS).map(row));
  const more = objects.length > MOST_ROWS ? `These are the first ${MOST_ROWS} of ${figure(objects.length)}. The download has them all.` : "";
  $("object-note").textContent = first ? more : "The model found nothing at this threshold.";
}
