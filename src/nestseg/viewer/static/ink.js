// The tools. A gesture is drawn here, over the scan, until the slice comes back with it.

import { BACKGROUND, STROKE_OPACITY } from "./layers.js";
import { $ } from "./page.js";

const PEN_ERASER = 32;
const KEY_MOVES = { i: [0, -1], j: [-1, 0], k: [0, 1], l: [1, 0] };
const KEY_STEP = 8;
/** In CSS pixels. A press that moves further is a drag. */
const CLICK_SLACK = 6;
const HINTS = {
  click: "Click an object to outline it. Right-click or Alt+click what does not belong. Dragging paints.",
  box: "Drag a box around one object. With Background, it clears the objects inside.",
  brush: "Paint the chosen class. Short strokes are enough.",
  outline: "Draw around a region to fill it with the chosen class.",
  eraser: "Rub out labels, so that the model decides there. To remove a false find, paint Background.",
  cut: "Draw a line right across touching objects.",
  join: "Draw a line from one object into another.",
  delete: "Click an object, or draw through several.",
  move: "Drag the scan. With any tool, hold Space or use the middle button.",
};

const chosenTool = () => $("tools").querySelector(":checked").id.replace("tool-", "");
export const isPrompt = (tool) => tool === "click" || tool === "box";
const paints = (tool) => isPrompt(tool) || tool === "brush" || tool === "outline";
const isRound = (tool) => tool === "brush" || tool === "eraser";

export class Ink {
  isReady = false;
  /** Whether anything has been drawn since the last `reset`. */
  hasBegun = false;
  /** { value, name, colour, classes } of the class to paint. */
  #paint = null;
  #drawn = [];
  #drawing = null;
  /** In CSS pixels. */
  #pointer = null;
  #isMoving = false;
  #hasPen = false;
  /** Where the right button went down. It sets the window if it moves, and clicks on the background if not. */
  #rightPress = null;

  /** `made` is given each finished gesture. Its points are (down, across), as shares of the slice. */
  constructor(canvas, stage, made, toolChanged) {
    this.canvas = canvas;
    this.stage = stage;
    this.made = made;
    stage.drawn = () => this.draw();
    const on = (name, listener) => stage.canvas.addEventListener(name, listener);
    const isDrawing = (event) => this.#drawing?.pointer === event.pointerId;
    on("pointermove", (event) => {
      if (this.#drawing && !isDrawing(event)) return;
      const { left, top } = stage.canvas.getBoundingClientRect();
      for (const each of [...(event.getCoalescedEvents?.() ?? []), event]) this.#moveTo(each.clientX - left, each.clientY - top);
      this.draw();
    });
    on("lostpointercapture", (event) => isDrawing(event) && this.#finish());
    on("pointerup", (event) => {
      if (event.button !== 2 || !this.#rightPress || this.#drawing) return;
      this.#begin("click", event.pointerId, this.#rightPress[0], this.#rightPress[1], true);
      this.#rightPress = null;
      if (this.#drawing) this.#finish();
    });
    on("pointerleave", () => {
      this.#pointer = null;
      this.draw();
    });
    document.addEventListener("keydown", (event) => this.#key(event));
    document.addEventListener("keyup", ({ key }) => key === " " && (this.#isMoving = false));
    addEventListener("blur", () => (this.#isMoving = false));
    $("size").oninput = () => this.draw();
    $("thinner").onclick = () => this.#resize(-1);
    $("thicker").onclick = () => this.#resize(1);
    $(`tool-${localStorage.getItem("tool")}`)?.click();
    $("tools").onchange = () => {
      localStorage.setItem("tool", chosenTool());
      this.#showTool();
      toolChanged();
    };
    this.#showTool();
  }

  get tool() {
    return chosenTool();
  }

  /** To the brush, until the page is next opened. */
  fallBack() {
    Object.assign($("tool-brush"), { checked: true });
    this.#showTool();
  }

  /** Whoever picks a class means to paint it. */
  choose(paint) {
    if (this.#paint && this.#paint.value !== paint.value && !paints(chosenTool())) $("tool-brush").click();
    this.#paint = paint;
    this.draw();
  }

  /** Returns whether the press is a tool's, and not the stage's to drag. */
  press(event) {
    this.#hasPen ||= event.pointerType === "pen";
    if (this.#drawing) return true; // a hand that rests beside the pen
    this.#rightPress = event.button === 2 && isPrompt(chosenTool()) ? [event.offsetX, event.offsetY] : null;
    const tool = event.buttons & PEN_ERASER ? "eraser" : event.button === 0 && chosenTool();
    if (!tool || tool === "move" || this.#isMoving || (this.#hasPen && event.pointerType === "touch")) return false;
    this.#begin(tool, event.pointerId, event.offsetX, event.offsetY, event.altKey && isPrompt(tool));
    return true;
  }

  reset() {
    this.hasBegun = false;
    this.#drawing = null;
    this.draw();
  }

  saved() {
    return this.#drawn.filter(({ gesture }) => gesture.isSaved);
  }

  forget(saved) {
    this.#drawn = this.#drawn.filter((each) => !saved.includes(each));
  }

  draw() {
    const { canvas, stage } = this;
    if (canvas.width !== stage.canvas.width || canvas.height !== stage.canvas.height) {
      Object.assign(canvas, { width: stage.canvas.width, height: stage.canvas.height });
    }
    const context = canvas.getContext("2d");
    context.reset();
    if (!stage.slice) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { lineCap: "round", lineJoin: "round", globalAlpha: STROKE_OPACITY });
    for (const each of [...this.#drawn, this.#drawing]) if (each?.slice === this.#slice()) this.#trace(context, each);
    if (!this.#pointer || chosenTool() === "move") return;
    context.beginPath();
    context.arc(this.#pointer[0], this.#pointer[1], isRound(chosenTool()) ? $("size").valueAsNumber / 2 : 2, 0, 2 * Math.PI);
    Object.assign(context, { globalAlpha: 1, lineWidth: 3, strokeStyle: "black" }).stroke();
    Object.assign(context, { lineWidth: 1.5, strokeStyle: `rgb(${this.#colour(chosenTool())})` }).stroke();
  }

  #trace(context, { gesture: { tool, points, radii }, colour }) {
    const { x, y, width, height } = this.stage.box;
    context.beginPath();
    context.moveTo(x + points[0][1] * width + 0.01, y + points[0][0] * height); // a line of no length has no ends
    const [[top, left], [bottom, right]] = [points[0], points.at(-1)];
    const path = tool === "box" ? [[top, right], [bottom, right], [bottom, left], [top, left]] : tool === "click" ? [points[0]] : points;
    for (const [down, across] of path) context.lineTo(x + across * width, y + down * height);
    context.strokeStyle = context.fillStyle = `rgb(${colour})`;
    context.lineWidth = isRound(tool) ? 2 * radii[1] * width : tool === "click" ? 8 : 2;
    context.stroke();
    if (tool === "outline") context.fill("evenodd");
  }

  #colour(tool) {
    return paints(tool) ? (this.#paint?.colour ?? BACKGROUND) : [255, 255, 255];
  }

  #slice() {
    const { path, place } = this.stage.slice;
    return `${path} ${place.plane} ${place.slice}`;
  }

  #begin(tool, pointer, x, y, isBackground = false) {
    if (!this.isReady || !this.stage.slice) return;
    this.hasBegun = true;
    const [{ width, height }, radius] = [this.stage.box, $("size").valueAsNumber / 2];
    const { value, name, classes } = this.#paint;
    const gesture = { tool, value: isBackground ? 0 : value, name, classes, points: [], radii: [radius / height, radius / width] };
    this.#drawing = { gesture, pointer, from: [x, y], colour: isBackground ? BACKGROUND : this.#colour(tool), slice: this.#slice(), place: this.stage.slice.place };
    this.#moveTo(x, y);
    this.draw();
  }

  #moveTo(x, y) {
    const isNew = !this.#drawing?.gesture.points.length || x !== this.#pointer?.[0] || y !== this.#pointer[1];
    const hasLeft = (from) => Math.hypot(x - from[0], y - from[1]) > CLICK_SLACK;
    if (this.#rightPress && hasLeft(this.#rightPress)) this.#rightPress = null;
    if (this.#drawing && hasLeft(this.#drawing.from)) this.#drawing.hasMoved = true;
    if (this.#drawing?.hasMoved && this.#drawing.gesture.tool === "click") this.#drawing.gesture.tool = "brush";
    this.#pointer = [x, y];
    if (isNew) this.#drawing?.gesture.points.push(this.stage.sharesAt(x, y).reverse());
  }

  #finish() {
    const finished = this.#drawing;
    this.#drawing = null;
    if (finished.gesture.tool === "box" && !finished.hasMoved) finished.gesture.tool = "click";
    this.#drawn.push(finished);
    this.made(finished.gesture, finished.place);
  }

  /** I, J, K and L move the brush, and Enter puts it down or lifts it. */
  #key(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches("[type=text], select")) return;
    const [move, step, { canvas }] = [KEY_MOVES[key.toLowerCase()], event.shiftKey ? 1 : KEY_STEP, this.stage];
    const [x, y] = this.#pointer ?? [canvas.clientWidth / 2, canvas.clientHeight / 2];
    if (key === " " && canvas.matches(":hover")) this.#isMoving = true;
    else if (key === "Escape") this.#drawing = null;
    else if (key === "Enter" && target === canvas && this.#drawing) this.#finish();
    else if (key === "Enter" && target === canvas && chosenTool() !== "move") this.#begin(chosenTool(), "keys", x, y);
    else if (move) this.#moveTo(x + move[0] * step, y + move[1] * step);
    else return;
    if (move) canvas.focus();
    event.preventDefault();
    this.draw();
  }

  #resize(way) {
    $("size").valueAsNumber += way * Math.ceil($("size").valueAsNumber / 5);
    $("size").dispatchEvent(new Event("change"));
    this.draw();
  }

  #showTool() {
    $("tool-hint").textContent = HINTS[chosenTool()];
    $("stage").dataset.tool = chosenTool();
    $("size").disabled = !isRound(chosenTool()) && chosenTool() !== "click";
    this.draw();
  }
}
