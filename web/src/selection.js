// The part of the capture that the state selects, and its values in each view. It follows src/profile/profile.c.
import { sum } from "./cells.js";
import { duration, exactSpan, exactTime } from "./format.js";
import { FRAMES } from "./state.js";
import { VIEWS } from "./views.js";

/** @typedef {import("./bundle.js").View} View */

export class Selection {
  /** @type {Map<string, unknown>} */
  #remembered = new Map();

  /**
   * @param {import("./report.js").Report} report
   * @param {import("./state.js").State} state
   */
  constructor(report, state) {
    this.report = report;
    this.key = Selection.keyOf(state);
    this.process = report.facts.scopes.findIndex((scope) => scope.pid === state.pid);
    this.scope = report.facts.scopes[this.process];
    this.thread = report.facts.threads.indexOf(state.thread) + 1;
    this.task = report.facts.tasks.indexOf(state.task) + 1;
    const tags = state.tags ? state.tags.split("\n") : [];
    this.tagSets = state.tags ? report.tagSets.map((set) => tags.every((tag) => set.includes(tag))) : undefined;
    /** Whether it has only some of a process's work, so that resident memory and the heap's highs are not its own. */
    this.isPartial = Boolean(this.thread || this.task || this.tagSets);
    this.frames = FRAMES.indexOf(state.frames);
    const [at, from, to] = [state.at, state.from, state.to].map((time) => report.keptTime(time));
    this.at = at;
    const endNs = Math.max(report.facts.scopes[0].endNs, report.namedTimes.at(-1) ?? 0);
    this.window = from !== null || to !== null ? { from: from ?? 0, to: to ?? endNs } : null;
    this.usage = report.usageOf(this.process);
    this.isWholeRun = this.at === null && !this.window;
  }

  /** @param {import("./state.js").State} state */
  static keyOf({ pid, thread, task, tags, frames, at, from, to }) {
    return JSON.stringify([pid, thread, task, tags, frames, at, from, to]);
  }

  /**
   * Why the selected time has no figures, or nothing if it has some.
   * @param {View} view
   */
  refusal(view) {
    const { report, scope, at, window, usage } = this;
    const [from, to] = [at ?? window?.from, at ?? window?.to];
    if (from === undefined || to === undefined) return "";
    if (from > report.facts.run.latestNs)
      return `${exactTime(from)} is after the end of the capture, which lasts ${duration(report.facts.scopes[0].endNs)}.`;
    const moment = report.momentsBy(from) - 1;
    const addsUpTo = at !== null && VIEWS[view].series.length > 0;
    const hasEnded = !addsUpTo && report.times[moment] > scope.endNs && !(usage.heap[moment] > 0);
    return this.process && (to < scope.startNs || hasEnded)
      ? `Process ${scope.pid} ran only from ${duration(scope.startNs)} to ${duration(scope.endNs)}.`
      : "";
  }

  /**
   * The snapshot for a view, if there is one.
   * @param {View} view
   */
  snapshot(view) {
    const wanted = view === "end" ? view : "peak";
    return this.report.snapshots.find((snapshot) => snapshot.pid === this.scope.pid && snapshot.view === wanted);
  }

  /**
   * Works something out once for as long as the selection lasts.
   * @template T
   * @param {string} key
   * @param {() => T} compute
   */
  remember(key, compute) {
    if (!this.#remembered.has(key)) this.#remembered.set(key, compute());
    return /** @type {T} */ (this.#remembered.get(key));
  }

  /**
   * The first moment of the window at which there was most.
   * @param {Float64Array} values
   * @param {{ from: number, to: number }} window
   */
  #fullest(values, { from, to }) {
    const first = from ? this.report.momentsBy(from) : 0;
    let [time, most] = [from, values[first - 1] || 0];
    for (let moment = first, end = this.report.momentsBy(to); moment < end; moment++)
      if (values[moment] > most) [time, most] = [this.report.times[moment], values[moment]];
    return time;
  }

  get peakNs() {
    return this.window ? this.#fullest(this.usage.heap, this.window) : this.scope.peakNs;
  }

  get peakResidentBytes() {
    if (!this.window) return this.scope.peakResidentBytes;
    const first = this.window.from ? this.report.momentsBy(this.window.from) : 0;
    const highs = this.usage.residentHigh.subarray(first, this.report.momentsBy(this.window.to));
    return highs.reduce((most, bytes) => Math.max(most, bytes || 0), this.usage.resident[first - 1] || 0);
  }

  /** Of resident memory: the last by the moment, or the fullest. */
  get explanation() {
    const { at, window, scope } = this;
    if (!window) return at === null ? scope.fullest : scope.explanations.findLast(({ timeNs }) => timeNs <= at);
    const within = scope.explanations.filter(({ timeNs }) => timeNs >= window.from && timeNs <= window.to);
    const inherited = scope.explanations.findLast(({ timeNs }) => timeNs <= window.from);
    if (!within.length) return inherited;
    return within.reduce((best, next) => (next.fullness >= best.fullness ? next : best));
  }

  /**
   * When the blocks of a view were live, or null if it is the whole run's own.
   * @param {View} view
   */
  momentOf(view) {
    if (view === "resident" && this.window) return this.explanation?.timeNs ?? this.window.to;
    if (!this.window) return this.at;
    if (view === "peak") return this.peakNs;
    return this.window.to < this.scope.endNs ? this.window.to : null;
  }

  /**
   * @param {View} view
   * @returns {import("./cells.js").Span[]} None if the view is the whole run's own.
   */
  #spansOf(view) {
    const { series } = VIEWS[view];
    const timeNs = series.length ? (this.window?.to ?? this.at) : this.momentOf(view);
    if (timeNs === null) return [];
    const to = this.report.momentsBy(timeNs);
    const from = this.window?.from ? this.report.momentsBy(this.window.from) : 0;
    if (series.length) return series.map((name) => ({ series: name, from, to }));
    return [{ series: view === "resident" && this.explanation ? "resident" : "live", from: 0, to }];
  }

  /**
   * @param {"stacks" | "owners"} cells
   * @param {View} view
   */
  values(cells, view) {
    return this.remember(`values ${cells} ${view}`, () => {
      const spans = this.#spansOf(view);
      return spans.length
        ? this.report[cells].summed(spans, this, !VIEWS[view].isTime)
        : this.report[cells].whole(view, this, false);
    });
  }

  /**
   * Another run has other processes and another clock, so only whole runs are compared.
   * @param {View} view
   */
  compares(view) {
    const { base } = this.report.facts;
    return base !== undefined && !base.lacks[view] && this.isWholeRun && !this.process;
  }

  /**
   * @param {"stacks" | "owners"} cells
   * @param {View} view
   */
  baseValues(cells, view) {
    if (!this.compares(view)) return null;
    return this.remember(`base ${cells} ${view}`, () => this.report[cells].whole(view, this, true));
  }

  /**
   * For each cell of either capture, if they are compared.
   * @param {"stacks" | "owners"} cells
   * @param {View} view
   */
  variances(cells, view) {
    return this.remember(`variances ${cells} ${view}`, () => this.report[cells].variances(view, this));
  }

  /** @param {View} view */
  total(view) {
    return this.remember(`total ${view}`, () => sum(this.values("owners", view).bytes));
  }

  /**
   * The standard error of a view's total of memory.
   * @param {View} view
   */
  error(view) {
    const { owners, facts } = this.report;
    const known = this.isWholeRun && !this.isPartial ? this.scope.errors?.[view] : undefined;
    const isCounted = facts.run.level === "count" && !this.task && !this.tagSets;
    if (known !== undefined || isCounted || VIEWS[view].isTime) return known ?? 0;
    const { bytes, blocks } = this.values("owners", view);
    const allocated = owners.whole("allocated", this, false).bytes;
    let [variance, sampled, turnedOver] = [0, 0, 0];
    for (let cell = 0; cell < owners.count; cell++) {
      if (!owners.isSampled(cell)) continue;
      const ratio = blocks[cell] ? (1024 * bytes[cell]) / (blocks[cell] * facts.run.sampleBytes) : 0;
      variance += bytes[cell] * facts.run.sampleBytes * (ratio ? ratio / Math.expm1(ratio) : 1);
      sampled += bytes[cell];
      turnedOver += allocated[cell];
    }
    return Math.sqrt(variance * (view === "peak" && sampled ? 1 + 2 * Math.log(Math.max(turnedOver / sampled, 1)) : 1));
  }

  /**
   * Such as "at the peak" or "allocated from 1.20 s to 3.00 s".
   * @param {View} view
   */
  describe(view) {
    const { at, window } = this;
    if (VIEWS[view].series.length) {
      const subject = { allocated: "allocated", temporary: "in temporary blocks", wall: "of wall time" }[String(view)];
      const until = at === null ? "" : ` until ${exactTime(at)}`;
      return `${subject ?? "of CPU time"}${window ? ` from ${exactSpan(window)}` : until}`;
    }
    const { residentNs, fullest } = this.scope;
    const moment = this.momentOf(view) ?? (view === "resident" ? (residentNs ?? fullest?.timeNs) : undefined);
    const scanned = at === null ? moment : this.explanation?.timeNs;
    if (view === "resident") return `resident${scanned === undefined ? "" : ` at ${duration(scanned)}`}`;
    if (moment === undefined) return `at the ${view}`;
    // Only the whole run's peak is caught between ticks.
    return window
      ? `at the window's ${view === "peak" ? "fullest tick" : view} (${duration(moment)})`
      : `live at ${exactTime(moment)}`;
  }

  /**
   * What to call a view in a column's heading.
   * @param {View} view
   */
  heading(view) {
    return this.at !== null && (view === "peak" || view === "end") ? `At ${exactTime(this.at)}` : VIEWS[view].name;
  }

  /**
   * Those of these views that the capture has. At one moment the peak and the end are the same.
   * @param {View[]} views
   */
  distinct(views) {
    const headings = views.map((view) => this.heading(view));
    return views.filter(
      (view, index) => !this.report.facts.run.lacks[view] && headings.indexOf(headings[index]) === index,
    );
  }
}
