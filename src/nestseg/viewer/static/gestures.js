// What the mouse, fingers and keys do on the canvas.

import { $ } from "./page.js";

const WHEEL_PER_SLICE = 40;
const KEY_MOVE = 40;
const ZOOM_STEP = 1.4;

/** `actions` has hasSlices(), step(slices), dragWindow(right, down) and probe(shares or null).
 *  Its `tool`, if it has one, is offered each press, and takes the drag by returning true. */
export function listen(stage, actions) {
  const { canvas } = stage;
  let wheeled = 0;
  let last = null;

  const onWheel = (event) => {
    if (!stage.slice) return;
    event.preventDefault();
    const distance = event.deltaY * (event.deltaMode ? WHEEL_PER_SLICE : 1);
    if (event.ctrlKey || !actions.hasSlices()) {
      stage.zoomBy(ZOOM_STEP ** -Math.max(-1, Math.min(distance / 50, 1)), event.offsetX, event.offsetY);
    } else if (Math.abs((wheeled += distance)) >= WHEEL_PER_SLICE) {
      actions.step(Math.sign(wheeled));
      wheeled = 0;
    }
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });

  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    if (!actions.tool?.(event)) last = event;
  };
  canvas.onlostpointercapture = () => (last = null);
  canvas.onpointerleave = () => actions.probe(null);
  canvas.onpointermove = (event) => {
    if (!stage.slice) return;
    if (last?.pointerId === event.pointerId) {
      const moved = [event.clientX - last.clientX, event.clientY - last.clientY];
      last = event;
      if (event.buttons & 2) actions.dragWindow(...moved);
      else stage.moveBy(...moved);
    }
    actions.probe(stage.sharesAt(event.offsetX, event.offsetY));
  };

  $("zoom-in").onclick = () => stage.slice && stage.zoomBy(ZOOM_STEP);
  $("zoom-out").onclick = () => stage.slice && stage.zoomBy(1 / ZOOM_STEP);
  $("fit").onclick = () => stage.fit();

  const steps = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10 };
  const moves = { ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [1, 0], ArrowRight: [-1, 0] };
  document.onkeydown = (event) => {
    const [key, target] = [event.key, /** @type {HTMLElement} */ (event.target)];
    if (event.altKey || target.matches("[type=text]")) return;
    const isCommand = event.ctrlKey || event.metaKey;
    const chord = (isCommand ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "") + key.toLowerCase();
    // The last wins, so that a mode can take over a key.
    const controls = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-keys]")]);
    const control = controls.findLast(({ dataset }) => dataset.keys.split(" ").includes(chord));
    // A letter that is typed into a menu, or held down, accepts nothing.
    if (control?.matches("[data-deliberate]") && (event.repeat || target.matches("select"))) return;
    if (target === $("plane") && !isCommand && [...$("plane").options].some(({ text }) => text[0].toLowerCase() === chord)) return;
    const onScan = stage.slice && !isCommand && !target.matches("[type=range], select");
    if (control) control.click();
    else if (onScan && event.shiftKey && moves[key]) stage.moveBy(...moves[key].map((way) => way * KEY_MOVE));
    else if (onScan && steps[key] && actions.hasSlices()) actions.step(steps[key]);
    else return;
    event.preventDefault();
  };
}
