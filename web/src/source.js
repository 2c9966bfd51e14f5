// The user's source lines, with memory and time beside them. A capture has the lines that its stacks name.
import { changesOf, trendOf } from "./comparison.js";
import { bar, button, byId, fill, focusRow, html, nothing, slice, sparkline, swatch } from "./dom.js";
import { counted, duration, share, signed } from "./format.js";
import { groupMatches, groupsOf } from "./groups.js";
import { highsOf, historiesOf } from "./history.js";
import { follow } from "./scene.js";
import { lackOf, searchOf } from "./search.js";
import { totalsOf, treeOf } from "./tree.js";
import { formatOf } from "./views.js";

/**
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {import("./bundle.js").View} View
 *
 * @typedef {object} Line
 * @property {import("./labels.js").Label} label
 * @property {number[]} groups A line may be in several functions, such as a generator and the one around it.
 * @property {boolean} [isGone] Only the base has it.
 * @property {Float64Array} [history]
 *
 * @typedef {{ heading: string, kind: string, cell: (line: Line) => HTMLElement }} Column
 */

const FIRST_LINES = 150;
const MORE_LINES = 1000;
const MOST_SPARKLINES = 100;

/** In pixels. A listing that does not fit scrolls sideways. */
const [CODE_WIDTH, COLUMN_WIDTH] = [520, 96];

/**
 * @param {Float64Array} values
 * @param {Line} line
 */
const valueOf = (values, line) => line.groups.reduce((total, index) => total + (values[index] ?? 0), 0);

/** @param {import("./labels.js").Label} label */
const keyOf = (label) => `${label.fileGroup} ${label.line} ${label.source}`;

/**
 * A line stands for all the instances of its template.
 * @param {import("./labels.js").Label} label
 */
const functionOf = (label) => label.name.replace(/(?<=\w)(::)?<.*>/, "");

/**
 * The user's lines, those that matter most in any of the views first.
 * @param {Scene} scene
 * @param {View[]} views
 */
function linesOf({ state, selection }, views) {
  const groups = groupsOf(selection, "line");
  const changes = changesOf(selection, groups, state.view)?.changes ?? [];
  const totals = totalsOf(selection, state.view, groups);
  const search = searchOf(state.search);
  const weights = totals.map(
    (total, index) => (total / 2 + Math.abs(changes[index] ?? 0)) / (selection.total(state.view) || 1),
  );
  for (const view of views)
    groups
      .sums(selection.values("owners", view).bytes)
      .forEach((value, index) => (weights[index] += share(value, selection.total(view))));
  /** @type {Map<string, Line & { weight: number }>} */
  const lines = new Map();
  groups.all.forEach((group, index) => {
    const { label, isGone } = group;
    if (label?.kind !== "own" || !label.line || !weights[index] || !groupMatches(group, "line", search)) return;
    // Code from <string> has nothing to list.
    if (!label.source && label.path.startsWith("<")) return;
    const key = `${keyOf(label)} ${Boolean(isGone)}`;
    const line = lines.get(key) ?? { label, isGone, groups: [], weight: 0 };
    line.groups.push(index);
    line.weight += weights[index];
    lines.set(key, line);
  });
  return [...lines.values()].sort((a, b) => b.weight - a.weight);
}

/**
 * @param {Scene} scene
 * @param {Line[]} lines
 */
function addHistories({ selection }, lines) {
  const groups = groupsOf(selection, "line");
  const highs = highsOf(selection, groups);
  const large = lines
    .filter((line) => valueOf(highs, line) > selection.scope.peakBytes / 200)
    .slice(0, MOST_SPARKLINES);
  const histories = historiesOf(
    selection,
    groups,
    large.map((line) => line.groups),
  );
  large.forEach((line, index) => (line.history = histories[index]));
}

/**
 * @param {Scene} scene
 * @param {View} view
 * @returns {Column}
 */
function viewColumn({ selection }, view) {
  /** @param {View} id */
  const sumsOf = (id) => groupsOf(selection, "line").sums(selection.values("owners", id).bytes);
  const [own, total] = [sumsOf(view), selection.total(view)];
  const [cpu, native] = view === "cpu" || view === "wall" ? [sumsOf("cpu"), sumsOf("native-cpu")] : [];
  /** @param {Line} line */
  const cell = (line) => {
    const value = valueOf(own, line);
    const attributes = { class: value ? "figure" : "figure zero", "data-column": view, "data-value": value };
    if (!value) return html("td", attributes, "–");
    if (!cpu || !native)
      return html("td", attributes, formatOf(view)(value), bar(slice(share(value, total), "accent")));
    const [running, outside] = [valueOf(cpu, line), valueOf(native, line)];
    const parts = Object.entries({ python: running - outside, native: outside, waiting: value - running }).filter(
      ([, ns]) => ns > 0,
    );
    const title = parts.map(([name, ns]) => `${name} ${duration(ns)}`).join(", ");
    const slices = parts.map(([name, ns]) => slice(share(ns, total), `${name}-time`));
    return html("td", { ...attributes, title }, duration(value), bar(...slices));
  };
  return { heading: selection.heading(view), kind: "figure", cell };
}

/**
 * @param {Scene} scene
 * @param {View[]} views
 * @returns {Column[]}
 */
function columnsOf(scene, views) {
  const { report, state, selection } = scene;
  const format = formatOf(state.view);
  const groups = groupsOf(selection, "line");
  const [own, ...others] = views.map((view) => viewColumn(scene, view));
  const columns = [own];
  const comparison = changesOf(selection, groups, state.view);
  if (comparison) {
    /** @param {Line} line */
    const changeCell = (line) => {
      const change = valueOf(comparison.changes, line);
      const trend = trendOf(change, valueOf(comparison.variances, line));
      const attributes = { class: `figure ${trend}`, "data-column": "change", "data-value": change };
      return change ? html("td", attributes, signed(change, format)) : html("td", "figure zero", "–");
    };
    columns.push({ heading: "Change", kind: "figure", cell: changeCell });
  }
  const keys = report.labels.map(keyOf);
  const totals = treeOf(selection, state.view).totalsBy((label) => keys[label]);
  const owned = groups.sums(selection.values("owners", state.view).bytes);
  /** @param {Line} line */
  const totalCell = (line) => {
    // A stack that was folded no longer passes through its owner.
    const total = line.isGone ? 0 : Math.max(totals.get(keyOf(line.label)) ?? 0, valueOf(owned, line));
    const attributes = { class: "figure remark", "data-column": "total", "data-value": total };
    return total ? html("td", attributes, format(total)) : html("td", "figure zero", "–");
  };
  columns.push({ heading: "With callees", kind: "figure", cell: totalCell }, ...others);
  if (report.facts.run.lacks.peak) return columns;
  const { startNs, endNs } = selection.scope;
  const xs = Array.from(report.times, (time) => Math.min(Math.max(share(time - startNs, endNs - startNs), 0), 1));
  /** @param {Line} line */
  const cell = ({ history }) => html("td", "history", history && sparkline(xs, history, "accent"));
  return [...columns, { heading: "Heap over time", kind: "history", cell }];
}

/**
 * @param {Scene} scene
 * @param {Line[]} lines Of one file.
 * @param {Column[]} columns
 */
function fileTable(scene, lines, columns) {
  const { all } = groupsOf(scene.selection, "line");
  const { file, path } = lines[0].label;
  lines.sort((a, b) => a.label.line - b.label.line);
  const rows = lines.map((line, index) => {
    const { label } = line;
    const isFirst = !index || functionOf(label) !== functionOf(lines[index - 1].label);
    const code = html("code", { title: label.source }, label.source || "(no source was stored)");
    return html(
      "tr",
      { class: `${isFirst ? "first" : ""} ${line.isGone ? "gone" : ""}`.trim(), "data-line": label.line },
      html("th", { class: "function", scope: "row", title: label.function }, isFirst && functionOf(label)),
      html("td", { class: "number", title: line.isGone ? "Its line in the base" : "" }, String(label.line)),
      html(
        "td",
        "code",
        button({ id: `line-${line.groups[0]}` }, () => follow(scene, all[line.groups[0]]), code),
      ),
      ...columns.map(({ cell }) => cell(line)),
    );
  });
  const widths = ["function", "number", "code", ...columns.map(({ kind }) => kind)].map((kind) => html("col", kind));
  const headings = columns.map(({ heading, kind }) => html("th", kind, heading));
  return html(
    "table",
    { class: "listing", style: `min-width:${CODE_WIDTH + COLUMN_WIDTH * columns.length}px` },
    html("colgroup", "", ...widths),
    html("thead", "", html("tr", "", html("th", { class: "file", colspan: 3, title: path }, file), ...headings)),
    html("tbody", "", ...rows),
  );
}

/**
 * @param {Scene} scene
 * @param {number} mostLines
 */
export function drawSource(scene, mostLines = FIRST_LINES) {
  const { report, state, selection } = scene;
  const views = selection.distinct([state.view, "peak", "end", "allocated", "cpu", "wall"]);
  const lines = linesOf(scene, views);
  const rest = lines.splice(mostLines);
  const showMore = () => {
    drawSource(scene, mostLines + MORE_LINES);
    focusRow(byId(`line-${rest[0].groups[0]}`).closest("tr"));
  };
  addHistories(scene, lines);
  const columns = columnsOf(scene, views);
  /** @type {Map<number, Line[]>} */
  const files = new Map();
  for (const line of lines) files.set(line.label.fileGroup, [...(files.get(line.label.fileGroup) ?? []), line]);

  const { lacks } = report.facts.run;
  const times = lacks.cpu ? [] : ["python", "native", ...(lacks.wall ? [] : ["waiting"])];
  const legend = times.map((name) => html("li", "", swatch(`${name}-time`), name === "python" ? "Python" : name));
  const lack = "None of your own lines is in these stacks. Native code needs -g, and --mine names code as yours.";
  fill(
    byId("source-panel"),
    lines.length > 0 &&
      html(
        "div",
        "tools",
        html(
          "span",
          "remark",
          "Those of your lines that were on a recorded stack. What a library uses counts for the line that called it.",
        ),
        html("span", "spring"),
        html("ul", "legend", ...legend),
      ),
    html("div", "scroller", ...[...files.values()].map((file) => fileTable(scene, file, columns))),
    !lines.length && nothing(state.search ? lackOf(searchOf(state.search)) : lack),
    rest.length > 0 &&
      button({ id: "more-lines", class: "link" }, showMore, `Show more: ${counted(rest.length, "smaller line")}`),
  );
}
