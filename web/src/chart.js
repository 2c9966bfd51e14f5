// Draws the timeline: the heap under resident memory, and below them the use of the processors. One is in layers.
import { sum } from "./cells.js";
import { svg } from "./dom.js";
import { counted, duration, size, sizeTicks, timeTicks } from "./format.js";
import { layersOf, loadsOf } from "./history.js";
import { VIEWS } from "./views.js";

/**
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {import("./dom.js").Child} Child
 */

const [LEFT, RIGHT, TOP, GAP, AXIS_HEIGHT] = [62, 10, 26, 18, 22];

const [STAGE_NAME_LENGTH, LETTER_WIDTH] = [24, 6.5];

/** The view decides which of the two gets the room. Shorter spans than these would show only the noise of counting. */
const OF_MEMORY = { memoryHeight: 150, loadHeight: 30, leastLoadNs: 40e6, loadCount: 150 };
const OF_TIME = { memoryHeight: 56, loadHeight: 124, leastLoadNs: 100e6, loadCount: 100 };

/** @param {ArrayLike<number>} values */
function highest(values) {
  return Array.from(values).reduce((most, value) => Math.max(most, value || 0), 0);
}

export class Chart {
  #scene;
  #shape;
  #moments;
  #most;

  /**
   * @param {Scene} scene
   * @param {number} width
   */
  constructor(scene, width) {
    const { report, state, selection } = scene;
    const { scope, usage } = selection;
    this.#scene = scene;
    this.width = width;
    this.isOfTime = Boolean(VIEWS[state.view].isTime);
    this.#shape = this.isOfTime ? OF_TIME : OF_MEMORY;
    this.stacked = layersOf(selection, state.stack, state.view);
    this.heap = layersOf(selection, state.stack, "peak").total;
    const span = state.magnify && selection.window ? selection.window : { from: scope.startNs, to: scope.endNs };
    this.from = span.from;
    this.to = Math.max(span.to, span.from + 1000);
    // With one more on either side, so that the lines run to the edges.
    const [first, end] = [Math.max(report.momentsBy(this.from) - 1, 0), report.momentsBy(this.to) + 1];
    this.#moments = [...report.times.keys()].slice(first, end).filter((moment) => !Number.isNaN(usage.heap[moment]));
    this.hasShape = this.#moments.length > 1;
    const { memoryHeight, loadHeight, leastLoadNs, loadCount } = this.#shape;
    const used = this.isOfTime ? this.stacked : { layers: [], total: usage.cpu };
    this.loads = loadsOf(selection, used, Math.max((this.to - this.from) / loadCount, leastLoadNs));
    this.bottom = TOP + memoryHeight + (this.loads.length ? GAP + loadHeight : 0);

    // Only a high above the ticks on both sides of it says more than they do.
    this.highs = usage.heapHigh.map((high, moment) => {
      const known = Math.max(usage.heap[moment], usage.heap[moment - 1] || 0);
      return !selection.isPartial && high - known > scope.peakBytes / 50 ? high : this.heap[moment];
    });
    const drawn = selection.isPartial ? [this.heap] : [this.highs, usage.resident];
    const highs = drawn.map((values) => highest(values.subarray(first, end)));
    const most = Math.max(...highs, this.#hasPeak() ? scope.peakBytes : 0, 1024);
    const { limitBytes } = report.facts.run;
    this.#most = 1.04 * (limitBytes < 1.5 * most ? Math.max(most, limitBytes) : most);
  }

  /** @param {number} timeNs */
  x(timeNs) {
    return LEFT + ((timeNs - this.from) / (this.to - this.from)) * (this.width - LEFT - RIGHT);
  }

  /** @param {number} x */
  timeAt(x) {
    const progress = Math.min(Math.max((x - LEFT) / (this.width - LEFT - RIGHT), 0), 1);
    return Math.round(this.from + progress * (this.to - this.from));
  }

  /**
   * Pointing snaps to moments, since only they have stacks. A process has those of its life.
   * @param {number} x
   */
  momentAt(x) {
    const { report, selection } = this.#scene;
    const isOver = (/** @type {number} */ moment) =>
      selection.process > 0 && report.times[moment] > selection.scope.endNs;
    const distance = (/** @type {number} */ moment) => Math.abs(report.times[moment] - this.timeAt(x));
    return this.#moments.reduce((best, moment) =>
      !isOver(moment) && distance(moment) < distance(best) ? moment : best,
    );
  }

  /** @param {number} bytes */
  #y(bytes) {
    return TOP + this.#shape.memoryHeight * (1 - Math.max(bytes, 0) / this.#most);
  }

  #hasPeak() {
    const { scope, isPartial } = this.#scene.selection;
    return !isPartial && scope.peakBytes > 0 && scope.peakNs >= this.from && scope.peakNs <= this.to;
  }

  /** @param {(moment: number) => number} bytesAt */
  #points(bytesAt) {
    const { times } = this.#scene.report;
    return this.#moments.map((moment) => `${this.x(times[moment]).toFixed(1)},${this.#y(bytesAt(moment)).toFixed(1)}`);
  }

  /**
   * @param {(moment: number) => number} bytesAt
   * @param {string} colour
   */
  #area(bytesAt, colour) {
    const { report, selection } = this.#scene;
    const [start, end] = [selection.scope.startNs, report.times[this.#moments[this.#moments.length - 1]]];
    const points = [`${this.x(start)},${this.#y(0)}`, ...this.#points(bytesAt), `${this.x(end)},${this.#y(0)}`];
    return svg("polygon", { class: "layer", points: points.join(" "), style: `fill:var(--${colour})` });
  }

  /** Each layer is filled from the axis up, and the lower ones are drawn over it. That leaves no seams. */
  #memory() {
    const { usage, isPartial } = this.#scene.selection;
    const { heap, highs } = this;
    const tops = new Float64Array(heap.length);
    const areas = (this.isOfTime ? [] : this.stacked.layers).map(({ values, colour }) =>
      this.#area((moment) => Math.min((tops[moment] += values[moment]), heap[moment]), colour),
    );
    const resident = this.#points((moment) => usage.resident[moment]).join(" ");
    return [
      this.#area((moment) => highs[moment], "brief"),
      this.#area((moment) => heap[moment], this.isOfTime ? "heap" : "other"),
      ...areas.reverse(),
      !isPartial && svg("polyline", { class: "resident", points: resident }),
    ];
  }

  /**
   * @param {number} y
   * @param {string} text
   * @param {string} kind
   */
  #rule(y, text, kind = "grid") {
    return [
      svg("line", { class: kind, x1: LEFT, x2: this.width - RIGHT, y1: y, y2: y }),
      svg("text", { class: "y", x: LEFT - 8, y }, text),
    ];
  }

  #axes() {
    const sizes = sizeTicks(this.#most, this.#shape.memoryHeight / 25).flatMap(({ value, text }) =>
      this.#rule(this.#y(value), text),
    );
    const times = timeTicks(this.from, this.to, this.width / 90).flatMap(({ value, text }) => {
      const x = this.x(value);
      return [
        svg("line", { class: "tick", x1: x, x2: x, y1: this.bottom, y2: this.bottom + 4 }),
        svg("text", { class: x > this.width - 28 ? "x last" : "x", x, y: this.bottom + 17 }, text),
      ];
    });
    return [...sizes, ...times];
  }

  /** @returns {{ rules: Child[], areas: Child[] }} */
  #load() {
    const { loads } = this;
    if (!loads.length) return { rules: [], areas: [] };
    // Counting is coarse, so a busy thread may seem to be a little over 100%.
    const most = Math.ceil(Math.max(0.85 * highest(loads.map((load) => load.total)), 1));
    const y = (/** @type {number} */ busy) => this.bottom - this.#shape.loadHeight * Math.min(busy / most, 1);
    /** @type {(busyIn: (load: import("./history.js").Load) => number, colour: string) => Child} */
    const area = (busyIn, colour) => {
      const steps = loads.map((load) => `V${y(busyIn(load)).toFixed(1)}H${this.x(load.to).toFixed(1)}`);
      const outline = `M${this.x(loads[0].from)},${y(0)}${steps.join("")}V${y(0)}`;
      return svg("path", { class: "load", d: outline, style: `fill:var(--${colour})` });
    };
    const layers = this.isOfTime ? this.stacked.layers : [];
    const parts = layers.map(({ colour }, index) => area((load) => sum(load.parts.slice(0, index + 1)), colour));
    const isWall = this.#scene.state.view === "wall";
    return {
      rules: [
        ...this.#rule(y(0), isWall ? "Wall" : "CPU"),
        ...this.#rule(y(most), isWall ? counted(most, "thread") : `${100 * most}%`),
      ],
      areas: [area((load) => load.total, "other"), ...parts.reverse()],
    };
  }

  #peak() {
    if (!this.#hasPeak()) return [];
    const { peakNs, peakBytes } = this.#scene.selection.scope;
    const [x, y] = [this.x(peakNs), this.#y(peakBytes)];
    const anchor = x > this.width - 110 ? "end" : x < LEFT + 70 ? "start" : "middle";
    return [
      svg("line", { class: "peak", x1: x, x2: x, y1: TOP - 5, y2: y }),
      svg("circle", { class: "peak", cx: x, cy: y, r: 4 }),
      svg(
        "text",
        { class: "peak", x, y: TOP - 10, "text-anchor": anchor },
        `Peak ${size(peakBytes)} at ${duration(peakNs)}`,
      ),
    ];
  }

  /** A label gives way to that of a higher stage. */
  #stages() {
    const { scope, isPartial } = this.#scene.selection;
    const stages = (scope.stages ?? []).filter(({ timeNs }) => !isPartial && timeNs >= this.from && timeNs <= this.to);
    /** @type {{ left: number, right: number, y: number }[]} */
    const labelled = [];
    stages.sort((a, b) => b.bytes - a.bytes);
    return stages.flatMap(({ name, timeNs, bytes }) => {
      const [x, y] = [this.x(timeNs), this.#y(bytes)];
      const text = `${name.length > STAGE_NAME_LENGTH ? `${name.slice(0, STAGE_NAME_LENGTH)}…` : name} ${size(bytes)}`;
      const width = text.length * LETTER_WIDTH;
      const left = Math.max(Math.min(x - width / 2, this.width - RIGHT - width), LEFT);
      const label = { left, right: left + width, y: y + (y > TOP + 24 ? -8 : 17) };
      const hasRoom = labelled.every(
        (other) => other.right < left || other.left > label.right || Math.abs(other.y - label.y) > 14,
      );
      if (hasRoom) labelled.push(label);
      return [
        svg("circle", { class: "stage", cx: x, cy: y, r: 3 }),
        hasRoom && svg("text", { class: "stage", x: left + width / 2, y: label.y, "text-anchor": "middle" }, text),
      ];
    });
  }

  #limit() {
    const { limitBytes } = this.#scene.report.facts.run;
    if (limitBytes <= 0 || limitBytes > this.#most) return [];
    const y = this.#y(limitBytes);
    return [
      ...this.#rule(y, "", "limit"),
      svg("text", { class: "limit", x: LEFT + 6, y: y + 14 }, `Limit ${size(limitBytes)}`),
    ];
  }

  /**
   * Marks a moment, or veils all but a window.
   * @param {number} from
   * @param {number} to
   * @param {string} kind
   */
  marks(from, to, kind) {
    const [left, right] = [from, to].map((time) => Math.min(Math.max(this.x(time), LEFT), this.width - RIGHT));
    const band = { class: "veil", y: TOP, height: this.bottom - TOP };
    const veils = [
      svg("rect", { ...band, x: LEFT, width: left - LEFT }),
      svg("rect", { ...band, x: right, width: this.width - RIGHT - right }),
    ];
    const lines = [left, right].map((x) => svg("line", { class: kind, x1: x, x2: x, y1: TOP, y2: this.bottom }));
    return from === to ? lines.slice(1) : [...veils, ...lines];
  }

  draw() {
    const { rules, areas } = this.#load();
    const clip = { x: LEFT, width: this.width - LEFT - RIGHT, height: this.bottom };
    return svg(
      "svg",
      { width: this.width, height: this.bottom + AXIS_HEIGHT, "aria-hidden": true },
      svg("clipPath", { id: "plot" }, svg("rect", clip)),
      ...this.#axes(),
      ...rules,
      svg("g", { "clip-path": "url(#plot)" }, ...this.#memory(), ...areas),
      ...this.#limit(),
      svg("g", { id: "chosen" }),
      ...this.#peak(),
      ...this.#stages(),
      svg("g", { id: "pointed" }),
    );
  }
}
