// How the run ended, its headline figures, and what the reader should know before trusting them.
import { sum, wholeBlocks } from "./cells.js";
import { trendOf } from "./comparison.js";
import { button, byId, capitalized, fill, html } from "./dom.js";
import { count, counted, duration, percent, share, signed, size } from "./format.js";
import { layersOf } from "./history.js";
import { showPanel } from "./scene.js";
import { Selection } from "./selection.js";
import { formatOf, VIEWS } from "./views.js";

/** @typedef {import("./scene.js").Scene} Scene */

const REMARKS_SHOWN = 3;

/** @param {Scene} scene */
function drawTitle(scene) {
  const { report, selection } = scene;
  const { run, base, version } = report.facts;
  const { scope } = selection;
  const command = report.isOfNotebook ? "%%heaptide" : scope.command || "the program";
  document.title = `${command} · heaptide`;
  fill(byId("command"), command);
  byId("command").title = command;
  const sampling = run.sampleBytes ? `one sample per ${size(run.sampleBytes)}` : "nothing recorded yet";
  const method = { sample: sampling, count: `exact totals, ${sampling}`, exact: "every block counted" }[run.level];
  const ending = `${capitalized(scope.ending)} ${duration(scope.endNs - scope.startNs)}`;
  const details = [
    scope.pid ? `process ${scope.pid}` : run.processCount > 1 && counted(run.processCount, "process"),
    run.lacks.peak ? "time only" : method,
    run.wasAttached && `attached${scope.earlierBytes ? `, when it held ${size(scope.earlierBytes)} already` : ""}`,
    base && `compared with ${base.name}`,
  ];
  const showEndings = () => showPanel(scene, { tab: "table", by: "process", sort: "ending" });
  const killings = !scope.pid && run.killings;
  fill(
    byId("ending"),
    html("strong", scope.hasFailed ? "failed" : "", ending),
    killings && html("span", "", button({ id: "killings", class: "failed" }, showEndings, killings)),
    ...details.map((detail) => detail && html("span", "", detail)),
  );
  const start = new Date(run.startUnixMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  fill(byId("footer"), `${run.name}${run.startUnixMs ? `, recorded ${start}` : ""} · heaptide ${version}`);
}

/**
 * @param {number} now
 * @param {number} before
 * @param {(value: number) => string} format
 */
function changeOf(now, before, format, variance = 0) {
  const change = now - before;
  const trend = trendOf(change, variance);
  const part = change && before ? ` (${signed(change / before, percent)})` : "";
  return html("span", trend, signed(change, format) + (change && trend === "unsure" ? ", within noise" : part));
}

/**
 * @param {string} id
 * @param {string} name
 * @param {string} value
 * @param {string} error
 * @param {import("./dom.js").Child} remark
 */
function figure(id, name, value, error, remark) {
  return html(
    "div",
    { id: `figure-${id}` },
    html("dt", "", name),
    html("dd", "value", html("b", "", value), error && html("small", { title: "Standard error" }, error)),
    html("dd", "remark", remark),
  );
}

/**
 * Of the change since the base. A total of time, or at the count level, is no estimate though its parts are.
 * @param {Selection} selection
 * @param {import("./bundle.js").View} view
 */
function totalVariance(selection, view) {
  const { run, base } = selection.report.facts;
  const isSampled = !VIEWS[view].isTime && (run.level === "sample" || base?.level === "sample");
  return isSampled ? sum(selection.variances("owners", view)) : 0;
}

/**
 * @param {Selection} selection
 * @param {import("./bundle.js").View} view
 * @param {string} name
 * @param {string} remark
 */
function viewFigure(selection, view, name, remark) {
  if (selection.report.facts.run.lacks[view]) return null;
  const total = selection.total(view);
  const error = selection.error(view);
  const base = selection.baseValues("owners", view);
  const element = figure(
    view,
    name,
    formatOf(view)(total),
    error ? `±${percent(Math.max(share(error, total), 0.001))}` : "",
    base ? changeOf(total, sum(base.bytes), formatOf(view), totalVariance(selection, view)) : remark,
  );
  Object.assign(element.dataset, { value: total, error });
  return element;
}

/** @param {Selection} selection */
function residentFigure(selection) {
  const { run, base } = selection.report.facts;
  const bytes = selection.peakResidentBytes;
  const limit = run.limitBytes > 0 && `${percent(share(bytes, run.limitBytes))} of the ${size(run.limitBytes)} limit`;
  const compares = base?.peakResidentBytes && selection.isWholeRun && !selection.process;
  const remark = compares ? changeOf(bytes, base.peakResidentBytes, size) : limit || "as the kernel counts it";
  return bytes > 0 && figure("resident", "Peak resident", size(bytes), "", remark);
}

/**
 * A thread, a task or a tag may have held much, and none of it at the peak.
 * @param {Selection} selection
 */
function heightFigure(selection) {
  const { report, window } = selection;
  const heap = layersOf(selection, "thread", "peak").total;
  const [first, end] = window
    ? [Math.max(report.momentsBy(window.from) - 1, 0), report.momentsBy(window.to)]
    : [0, heap.length];
  let highest = first;
  for (let moment = first; moment < end; moment++) if (heap[moment] > heap[highest]) highest = moment;
  const remark = `at the tick of ${duration(report.times[highest])}`;
  return heap[highest] > 0 && figure("height", "The most that it held", size(heap[highest]), "", remark);
}

/** @param {Scene} scene */
function drawFigures({ report, state, selection: shown }) {
  // As in the summary, a moment leaves these as they are.
  const selection = shown.at === null ? shown : new Selection(report, { ...state, at: null });
  const { window, scope } = selection;
  /** @param {import("./bundle.js").View} view */
  const blocks = (view) => `in ${counted(wholeBlocks(sum(selection.values("owners", view).blocks)), "block")}`;
  const span = window ? window.to - window.from : scope.endNs - scope.startNs;
  const native = percent(share(selection.total("native-cpu"), selection.total("cpu")));
  fill(
    byId("figures"),
    viewFigure(
      selection,
      "peak",
      selection.isPartial ? "Its part of the peak" : "Peak heap",
      selection.total("peak") ? `at ${window ? "the fullest tick, " : ""}${duration(selection.peakNs)}` : "",
    ),
    selection.isPartial ? heightFigure(selection) : residentFigure(selection),
    viewFigure(selection, "end", window ? "At the window's end" : "At the end", blocks("end")),
    viewFigure(selection, "allocated", "Allocated", blocks("allocated")),
    viewFigure(selection, "cpu", "CPU time", `${native} in native code`),
    viewFigure(selection, "wall", "Wall time", `of all threads, over ${duration(span)}`),
  );
}

/** @param {Scene} scene */
function drawRemarks({ report, state, selection }) {
  const { run, base } = report.facts;
  const unlisted = run.warningCount - run.warnings.length;
  const warnings = [
    run.oomKills > 0 && `${counted(run.oomKills, "OOM kill")} during the run`,
    ...run.warnings,
    unlisted > 0 && `and ${count(unlisted)} more, which heaptide summary --json lists`,
  ];
  const scope = selection.scope.notes ? selection.scope : report.facts.scopes[0];
  const notes = [
    ...((state.view === "end" ? scope.endNotes : scope.notes) ?? []),
    base && !base.isComplete && `${base.name} is incomplete`,
    base?.lacks[state.view] && `nothing is compared in this view; of ${base.name}: ${base.lacks[state.view]}`,
  ];
  /** @type {(kind: string, texts: (string | false | undefined)[]) => HTMLElement[]} */
  const remarks = (kind, texts) =>
    texts.flatMap((text) => (text ? [html("p", kind, html("b", "", capitalized(kind)), html("span", "", text))] : []));
  const all = [...remarks("warning", warnings), ...remarks("note", notes)];
  const rest = all.length > REMARKS_SHOWN + 1 ? all.splice(REMARKS_SHOWN) : [];
  const more = rest.length > 0 && html("details", "", html("summary", "", `${rest.length} more`), ...rest);
  fill(byId("remarks"), ...all, more);
}

/** @param {Scene} scene */
export function drawHeader(scene) {
  drawTitle(scene);
  drawFigures(scene);
  drawRemarks(scene);
}
