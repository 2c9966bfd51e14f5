// The sortable table, by line, function, file, package, thread, process, allocator, task or tag.
import { wholeBlocks } from "./cells.js";
import { changesOf, trendOf } from "./comparison.js";
import {
  bar,
  button,
  byId,
  capitalized,
  fill,
  focusRow,
  html,
  labelled,
  nothing,
  slice,
  swatch,
  switcher,
} from "./dom.js";
import { count, counted, percent, share, signed, size } from "./format.js";
import { groupMatches, groupsOf, nameOf } from "./groups.js";
import { follow } from "./scene.js";
import { lackOf, searchOf } from "./search.js";
import { groupingsOf } from "./state.js";
import { totalsOf } from "./tree.js";
import { formatOf, unitOf, VIEWS } from "./views.js";

/**
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {object} Column
 * @property {string} id
 * @property {string} heading
 * @property {string} title
 * @property {Float64Array} values For each group.
 * @property {Float64Array} [variances] If the values are changes.
 * @property {(value: number, index: number) => string} format
 */

/** @param {import("./state.js").Grouping} by */
const groupingName = (by) => (by.startsWith("tag:") ? by : capitalized(by));

const FIRST_ROWS = 30;
const MORE_ROWS = 500;

/** In pixels. A table that does not fit scrolls sideways, past its names. */
const [NAME_WIDTH, COLUMN_WIDTH, OTHER_WIDTH] = [300, 92, 260];

/**
 * @param {import("./groups.js").Groups} groups
 * @returns {Column[]}
 */
function processColumns({ all }) {
  /** @param {(scope: import("./bundle.js").Scope) => number} figure */
  const valuesOf = (figure) => Float64Array.from(all, ({ scope }) => (scope ? figure(scope) : 0));
  return [
    {
      id: "own-peak",
      heading: "Own peak",
      title: "The most heap that it ever had",
      values: valuesOf((scope) => scope.peakBytes),
      format: size,
    },
    {
      id: "own-resident",
      heading: "Own resident",
      title: "The most that it ever had resident",
      values: valuesOf((scope) => scope.peakResidentBytes),
      format: size,
    },
    {
      id: "ending",
      heading: "Ending",
      title: "",
      values: valuesOf((scope) => 1 + Number(scope.hasFailed)),
      format: (_, index) => all[index].scope?.shortEnding ?? "",
    },
  ];
}

/**
 * The view's own column comes first.
 * @param {Scene} scene
 * @param {import("./groups.js").Groups} groups
 * @returns {Column[]}
 */
function columnsOf({ report, state: { view }, selection }, groups) {
  // These add groups, so they come before the sums. A process may have no cell at all.
  if (groups.by === "process" && !selection.process)
    report.facts.scopes.forEach((_, index) => index && groups.indexOf(index));
  const comparison = changesOf(selection, groups, view);
  const totals = groups.isOfPlaces && totalsOf(selection, view, groups);
  const [own, ...others] = selection
    .distinct([view, "peak", "end", "allocated", groups.by === "allocator" ? view : "cpu"])
    .map((id) => ({
      id,
      heading: selection.heading(id),
      title: capitalized(selection.describe(id).replace(/^of /, "")),
      values: groups.sums(selection.values("owners", id).bytes),
      format: formatOf(id),
    }));
  const blocks = groups.sums(selection.values("owners", view).blocks).map(wholeBlocks);
  const columns = [
    own,
    comparison && {
      id: "change",
      heading: "Change",
      title: "Since the base. Grey changes are within sampling noise.",
      values: comparison.changes,
      variances: comparison.variances,
      format: (/** @type {number} */ change) => signed(change, formatOf(view)),
    },
    ...(groups.by === "process" ? processColumns(groups) : []),
    totals && {
      ...own,
      id: "total",
      heading: "With callees",
      title: "All the stacks that pass through it",
      values: totals,
    },
    { id: "count", heading: `${capitalized(unitOf(view))}s`, title: "", values: blocks, format: count },
    ...others,
  ];
  return columns.flatMap((column) => (column ? [column] : []));
}

/**
 * @param {Column} column
 * @param {number} index
 */
function figureCell({ id, format, values, variances }, index) {
  const value = values[index] ?? 0;
  const failure = id === "ending" && value > 1 ? "grew" : "";
  const trend = variances ? trendOf(value, variances[index]) : failure;
  return html(
    "td",
    { class: `figure ${value ? trend : "zero"}`, "data-column": id, "data-value": value },
    value ? format(value, index) : "–",
  );
}

/**
 * @param {Scene} scene
 * @param {Pick<Column, "id" | "heading" | "title">} column
 * @param {string} sort
 */
function headingCell({ change }, { id, heading, title }, sort) {
  const isFalling = (sort === id) !== (id === "name");
  const order = sort.replace(/^-/, "") === id ? (isFalling ? "descending" : "ascending") : undefined;
  return html(
    "th",
    { class: id === "name" ? "" : "figure", "aria-sort": order, "data-column": id },
    button({ id: `sort-${id}`, title }, () => change({ sort: sort === id ? `-${id}` : id }), heading),
  );
}

/**
 * @param {Scene} scene
 * @param {import("./groups.js").Groups} groups
 * @param {Column[]} columns
 */
function orderOf({ state, selection }, groups, columns) {
  const wanted = state.sort.replace(/^-/, "");
  const usual = columns.find(({ id }) => id === "change") ?? columns[0];
  const chosen = columns.find(({ id }) => id === wanted);
  const sort = chosen || wanted === "name" ? state.sort : usual.id;
  const { values } = chosen ?? usual;
  const search = searchOf(state.search);
  const isSelected = (/** @type {import("./groups.js").Group} */ { scope }) =>
    !scope || !selection.process || scope === selection.scope;
  const indices = [...groups.all.keys()].filter(
    (index) =>
      columns.some((column) => column.values[index]) &&
      isSelected(groups.all[index]) &&
      groupMatches(groups.all[index], groups.by, search),
  );
  const { compare } = new Intl.Collator("en", { numeric: true });
  const sign = sort.startsWith("-") ? -1 : 1;
  // Whichever way it is sorted, rows without a value come last. A change counts by its size, and the columns
  // in turn settle ties.
  for (const column of columns.slice().reverse())
    indices.sort((a, b) => (column.values[b] ?? 0) - (column.values[a] ?? 0));
  indices.sort((a, b) =>
    wanted === "name"
      ? sign * compare(nameOf(groups.all[a]), nameOf(groups.all[b]))
      : Number(!values[a]) - Number(!values[b]) || sign * (Math.abs(values[b] ?? 0) - Math.abs(values[a] ?? 0)),
  );
  return { sort, indices };
}

/**
 * @param {Scene} scene
 * @param {number} mostRows
 */
export function drawTable(scene, mostRows = FIRST_ROWS) {
  const { state, selection, change } = scene;
  const groups = groupsOf(selection, state.by);
  const columns = columnsOf(scene, groups);
  const [own, ...others] = columns;
  const { sort, indices } = orderOf(scene, groups, columns);
  const total = selection.total(state.view);
  const originOf = groups.origins(selection.values("owners", state.view).bytes, state.view);

  const hasOrigins = indices.slice(0, mostRows).some(originOf);
  const rows = indices.slice(0, mostRows).map((index) => {
    const group = groups.all[index];
    const name = [html("b", "", group.title), " ", group.detail, group.isGone && " (gone)"];
    const fraction = share(own.values[index], total);
    return html(
      "tr",
      "",
      html(
        "td",
        { class: "name", title: [group.label?.path, group.source].filter(Boolean).join("\n") },
        group.label && swatch(group.label.kind),
        group.choice ? button({ id: `row-${index}` }, () => follow(scene, group), ...name) : html("span", "", ...name),
        group.source && html("code", "", group.source),
      ),
      figureCell(own, index),
      html("td", "share", ...(fraction ? [bar(slice(fraction, "accent")), percent(fraction)] : [])),
      ...others.map((column) => figureCell(column, index)),
      hasOrigins && html("td", { class: "origin", title: originOf(index) }, originOf(index)),
    );
  });
  const leafHeading = VIEWS[state.view].isTime ? "Spent in" : "Allocated in";
  const headings = html(
    "tr",
    "",
    headingCell(scene, { id: "name", heading: groupingName(state.by), title: "" }, sort),
    headingCell(scene, own, sort),
    html("th", "share", "Share"),
    ...others.map((column) => headingCell(scene, column, sort)),
    hasOrigins && html("th", "origin", groups.isOfOwners ? leafHeading : "Mostly from"),
  );
  /** @param {number[]} some */
  const amountIn = (some) => formatOf(state.view)(some.reduce((bytes, index) => bytes + own.values[index], 0));
  const rest = indices.slice(mostRows);
  const choices = groupingsOf(selection.report.facts, state.view).map((value) => ({
    value,
    text: groupingName(value),
  }));
  const style = `min-width:${NAME_WIDTH + OTHER_WIDTH + COLUMN_WIDTH * columns.length}px`;
  const showMore = () => {
    drawTable(scene, mostRows + MORE_ROWS);
    focusRow(byId("table").querySelectorAll("tbody tr")[mostRows]);
  };
  fill(
    byId("table-panel"),
    html(
      "div",
      "tools",
      labelled(
        "By",
        switcher("by", choices, state.by, (by) => change({ by })),
      ),
      html("span", "spring"),
      html(
        "span",
        { class: "remark", id: "table-total" },
        `${amountIn(indices)} ${selection.describe(state.view)}${state.search ? " matches" : ""}`,
      ),
    ),
    rows.length
      ? html(
          "div",
          "scroller",
          html("table", { id: "table", style }, html("thead", "", headings), html("tbody", "", ...rows)),
        )
      : nothing(state.search ? lackOf(searchOf(state.search)) : undefined),
    rest.length > 0 &&
      button(
        { id: "more-rows", class: "link" },
        showMore,
        `Show more: ${counted(rest.length, "row")}${rest.some((index) => own.values[index]) ? ` with ${amountIn(rest)}` : ""}`,
      ),
  );
}
