// The timeline's legend, and picking a moment or a window with the pointer or the keys.
import { Chart } from "./chart.js";
import { button, byId, fill, html, menu, swatch } from "./dom.js";
import { exactSpan, exactTime, percent, size } from "./format.js";
import { nameOf } from "./groups.js";
import { WHOLE_RUN } from "./scene.js";
import { groupingsOf } from "./state.js";
import { hideTooltip, showTooltip, tooltipRow } from "./tooltip.js";
import { VIEWS } from "./views.js";

/** @typedef {import("./scene.js").Scene} Scene */

const LEAST_DRAG = 4;

/** @param {Scene} scene */
function drawHeading({ state, selection, change }) {
  const subject = VIEWS[state.view].isTime ? "Time" : "Heap";
  const choices = groupingsOf(selection.report.facts, state.view).map((value) => ({
    value,
    text: `${subject} by ${value}`,
  }));
  const attributes = { id: "magnify", class: "plain", "aria-pressed": state.magnify };
  fill(
    byId("timeline-heading"),
    html("h2", "", "Timeline", html("span", "", "click a moment, or drag a window")),
    html("span", "spring"),
    selection.window && button(attributes, () => change({ magnify: !state.magnify }), "Zoom to window"),
    menu("stack", choices, state.stack, (stack) => change({ stack })),
  );
}

/**
 * @param {Scene} scene
 * @param {Chart} chart
 */
function drawLegend({ selection }, { stacked: { layers, total }, isOfTime, heap, highs }) {
  /** @type {(colour: string, text: string, title?: string) => HTMLElement} */
  const item = (colour, text, title) => html("li", { title, class: colour }, swatch(colour), html("span", "", text));
  const hasRest = total.some((all, moment) => layers.reduce((left, { values }) => left - values[moment], all) > 0);
  fill(
    byId("timeline-legend"),
    ...layers.map(({ group, colour }) => item(colour, nameOf(group), group.source)),
    hasRest && item("other", isOfTime ? "other time" : "other heap"),
    isOfTime && heap.some(Boolean) && item("heap", "heap"),
    highs.some((high, moment) => high > heap[moment]) && item("brief", "highest between ticks"),
    !selection.isPartial && item("resident-line", "resident"),
  );
}

/**
 * @param {Scene} scene
 * @param {Chart} chart
 * @param {number} moment
 */
function describeMoment({ report, state, selection }, { stacked, isOfTime, heap, loads }, moment) {
  const time = report.times[moment];
  const load = loads.find(({ to }) => to >= time);
  const layers = stacked.layers.map(({ group, colour, values }, index) => {
    const value = isOfTime ? (load?.parts[index] ?? 0) : values[moment];
    return value > 0 && tooltipRow(isOfTime ? percent(value) : size(value), swatch(colour), nameOf(group));
  });
  layers.reverse();
  return [
    html("h3", "", `At ${exactTime(report.namedTimes[moment])}`),
    !selection.isPartial &&
      selection.usage.resident[moment] > 0 &&
      tooltipRow(size(selection.usage.resident[moment]), "Resident"),
    !report.facts.run.lacks.peak && tooltipRow(size(heap[moment]), "Heap"),
    ...(isOfTime ? [] : layers),
    load && tooltipRow(percent(load.total), state.view === "wall" ? "Wall" : "CPU"),
    ...(isOfTime ? layers : []),
  ];
}

/**
 * To three digits, which stays within the times that may be selected.
 * @param {number} ns
 * @param {(value: number) => number} round
 */
function shortened(ns, round) {
  const unit = 10 ** Math.max(Math.floor(Math.log10(ns || 1)) - 2, 0);
  return round(ns / unit) * unit;
}

/**
 * @param {Scene} scene
 * @param {Chart} chart
 * @param {HTMLElement} host
 */
function listenToPointer(scene, chart, host) {
  const { report, state, change } = scene;
  const times = report.namedTimes;
  const isMagnified = state.magnify && scene.selection.window;
  /** @type {number | null} */
  let startX = null;
  /** @param {PointerEvent} event */
  const xOf = (event) => event.clientX - host.getBoundingClientRect().left;
  /** @param {number} x */
  const snap = (x) => {
    const time = chart.timeAt(x);
    if (time > chart.from && time < chart.to) return times[chart.momentAt(x)];
    if (isMagnified) return time;
    return time <= chart.from
      ? shortened(time, Math.floor)
      : Math.max(shortened(time, Math.ceil), times[chart.momentAt(x)]);
  };
  /** @param {number} x */
  const windowTo = (x) => {
    if (startX === null || Math.abs(x - startX) < LEAST_DRAG || snap(x) === snap(startX)) return null;
    return { from: snap(Math.min(x, startX)), to: snap(Math.max(x, startX)) };
  };
  host.onpointerdown = (event) => {
    if (event.button) return;
    startX = xOf(event);
    host.setPointerCapture(event.pointerId);
  };
  host.onpointermove = (event) => {
    const window = windowTo(xOf(event));
    const moment = chart.momentAt(xOf(event));
    const { from, to } = window ?? { from: times[moment], to: times[moment] };
    if (window) fill(byId("chosen"));
    fill(byId("pointed"), ...chart.marks(from, to, window ? "chosen" : "pointed"));
    const text = window ? [html("h3", "", exactSpan(window))] : describeMoment(scene, chart, moment);
    showTooltip(event.clientX, event.clientY, ...text);
  };
  host.onpointerup = (event) => {
    if (startX === null) return;
    const window = windowTo(xOf(event));
    const at = times[chart.momentAt(xOf(event))];
    change(window ? { ...window, at: null, magnify: state.magnify } : { ...WHOLE_RUN, at });
  };
  host.onpointerleave = host.onpointercancel = () => {
    startX = null;
    fill(byId("pointed"));
    hideTooltip();
  };
}

/**
 * The arrows move the moment. With Shift they move the end of a window, which starts from there.
 * @param {Scene} scene
 * @param {HTMLElement} host
 */
function listenToKeys({ report, selection, change }, host) {
  const times = report.namedTimes;
  const momentAt = (/** @type {number} */ time) => Math.max(report.momentsBy(time) - 1, 0);
  const [first, last] = selection.process
    ? [report.momentsBy(selection.scope.startNs - 1), momentAt(selection.scope.endNs)]
    : [0, times.length - 1];
  const stride = Math.ceil(times.length / 10);
  /** @type {Record<string, number | undefined>} */
  const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -stride, PageUp: stride, Home: -Infinity, End: Infinity };
  host.onkeydown = (event) => {
    const step = steps[event.key];
    if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const { window, at, peakNs } = selection;
    const here = momentAt(at ?? peakNs);
    const ends = window ? [window.from, window.to].map(momentAt) : [here, here];
    const movesStart = window ? host.dataset.moving === "from" : step < 0;
    const fixed = times[ends[Number(movesStart)]];
    const moved = times[Math.min(Math.max(ends[Number(!movesStart)] + step, first), last)];
    host.dataset.moving = moved < fixed ? "from" : "to";
    const span = { at: null, from: Math.min(fixed, moved), to: Math.max(fixed, moved) };
    change({ ...WHOLE_RUN, ...(event.shiftKey && moved !== fixed ? span : { at: moved }) }, !selection.isWholeRun);
  };
}

/** @param {Scene} scene */
export function drawTimeline(scene) {
  const { state, selection } = scene;
  const host = byId("timeline");
  byId("timeline-card").hidden = false;
  const chart = new Chart(scene, Math.max(host.clientWidth, 200));
  byId("timeline-card").hidden = !chart.hasShape;
  if (!chart.hasShape) return;
  drawHeading(scene);
  drawLegend(scene, chart);
  fill(host, chart.draw());
  const { at, window } = selection;
  const span = at === null ? window : { from: VIEWS[state.view].series.length ? 0 : at, to: at };
  if (span) fill(byId("chosen"), ...chart.marks(span.from, span.to, "chosen"));
  host.ariaValueMax = String(chart.to / 1e9);
  host.ariaValueNow = String((span?.to ?? selection.peakNs) / 1e9);
  host.ariaValueText = selection.describe(state.view);
  listenToPointer(scene, chart, host);
  listenToKeys(scene, host);
}
