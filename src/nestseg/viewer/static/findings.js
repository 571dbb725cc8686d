// What a mask holds, in words and figures: each class's total, and the table of objects.

import { $, className, element, figure, swatch, unitName } from "./page.js";
import { goTo, inPlane, keepPlace, plane, scan, sliceIndex, stage } from "./slices.js";

const MOST_ROWS = 500;

const sizeOf = (object) => object.volume ?? object.area;
const sizeUnit = (object) => unitName(object.unit) + (object.volume === null ? "²" : "³");

/** Each class's count, and its area or volume. */
export const totals = ({ classes, objects }) =>
  classes.map((each) => {
    const own = objects.filter((object) => object.class_value === each.key);
    const total = own.reduce((sum, object) => sum + sizeOf(object), 0);
    const size = own.length && (sizeUnit(own[0]) === "mm³" && total >= 100 ? `${figure(total / 1000)} mL` : `${figure(total)} ${sizeUnit(own[0])}`);
    return own.length ? `${figure(own.length)} object${own.length > 1 ? "s" : ""}, ${size}` : "none found";
  });

let order = { column: 2, direction: -1 };
/** The object whose row was clicked. */
let selected = null;

const centreOf = ({ place }) => inPlane(place.map((index, axis) => (index + 0.5) / scan.shape[axis])).reverse();

export const selectedSlice = () => selected && Math.round(selected.place[plane()]);

export function showRing() {
  stage.look.ring = selectedSlice() === sliceIndex() && { centre: centreOf(selected), diameter: selected.diameter };
}

function select(object) {
  selected = object;
  if (object && stage.zoom > 1) stage.centre = centreOf(object);
  if (object) $("stage").scrollIntoView({ block: "nearest" });
  goTo(selectedSlice() ?? sliceIndex());
  keepPlace();
}

/** `nothing` is what an empty table says. */
export function showObjects(result, nothing = "") {
  const { classes = [], objects = [] } = result ?? {};
  // Numbers change with the mask, so the selection goes to what now lies in its place.
  const isNear = ({ class_value, place }) => class_value === selected.class_value && Math.hypot(...place.map((at, axis) => at - selected.place[axis])) < 2;
  selected &&= objects.find(isNear) ?? null;
  const [first] = objects;
  const classIndex = (object) => classes.findIndex((each) => each.key === object.class_value);
  /** @type {(axis: string) => [string, (object: any) => number]} */
  const position = (axis) => [axis === "frame" ? "Frame (from 0)" : `${axis} (${unitName(first.unit)})`, (object) => object[axis]];
  /** @type {[string, (object: any) => number][]} */
  const columns = !first ? [] : [
    ["Object", (object) => object.object],
    ["Class", classIndex],
    [`${first.volume === null ? "Area" : "Volume"} (${sizeUnit(first)})`, sizeOf],
    [`Diameter (${unitName(first.unit)})`, (object) => object.diameter],
    ["Mean intensity", (object) => object.mean_intensity],
    ...["x", "y", "z", "frame"].filter((axis) => Number.isFinite(first[axis])).map(position),
  ];
  if (first && !columns[order.column]) order = { column: 2, direction: -1 };

  const heading = (title, column) => {
    const onclick = () => {
      order = { column, direction: column === order.column ? -order.direction : 1 };
      showObjects(result, nothing);
      $("object-header").cells[column].querySelector("button").focus();
    };
    const ariaSort = column !== order.column ? null : order.direction > 0 ? "ascending" : "descending";
    return element("th", { scope: "col", ariaSort }, element("button", { className: "link", onclick }, title));
  };
  const row = (object) => {
    const own = classes[classIndex(object)];
    const onclick = () => {
      for (const other of $("object-rows").rows) other.ariaCurrent = null;
      select(object === selected ? null : object);
      made.ariaCurrent = selected && "true";
    };
    const button = element("button", { className: "link", ariaLabel: `Show object ${object.object} of ${className(own)}` }, object.object);
    const cells = [[button], [swatch(own.colour), own.name ?? own.key], ...columns.slice(2).map(([, value]) => [figure(value(object))])];
    const made = element("tr", { onclick, ariaCurrent: object === selected ? "true" : null }, ...cells.map((content) => element("td", {}, ...content)));
    return made;
  };

  const value = columns[order.column]?.[1];
  const sorted = objects.toSorted((one, other) => order.direction * (value(one) - value(other)));
  $("object-header").replaceChildren(...columns.map(([title], column) => heading(title, column)));
  $("object-rows").replaceChildren(...sorted.slice(0, MOST_ROWS).map(row));
  const more = objects.length > MOST_ROWS ? `These are the first ${MOST_ROWS} of ${figure(objects.length)}. objects.csv has them all.` : "";
  $("object-note").textContent = first ? more : nothing;
}
