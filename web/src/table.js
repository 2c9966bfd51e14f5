// The sortable table, by line, function, file, package, thread, process or allocator.
import { wholeBlocks } from "./cells.js";
import { changesOf, trendOf } from "./comparison.js";
import { bar, button, byId, capitalized, fill, html, labelled, nothing, slice, swatch, switcher } from "./dom.js";
import { count, counted, percent, share, signed } from "./format.js";
import { groupMatches, groupsOf, nameOf } from "./groups.js";
import { matcherOf } from "./labels.js";
import { follow } from "./scene.js";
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
 * @property {(value: number) => string} format
 */

const FIRST_ROWS = 30;
const MORE_ROWS = 500;

/**
 * The view's own column comes first.
 * @param {Scene} scene
 * @param {import("./groups.js").Groups} groups
 * @returns {Column[]}
 */
function columnsOf({ state: { view }, selection }, groups) {
  // This adds groups, so it comes before the sums.
  const totals = groups.isOfPlaces && totalsOf(selection, view, groups);
  const [own, ...others] = selection.distinct([view, "peak", "end", "allocated", "cpu"]).map((id) => ({
    id,
    heading: selection.heading(id),
    title: capitalized(selection.describe(id).replace(/^of /, "")),
    values: groups.sums(selection.values("owners", id).bytes),
    format: formatOf(id),
  }));
  const comparison = changesOf(selection, groups, view);
  const blocks = groups.sums(selection.values("owners", view).blocks).map(wholeBlocks);
  const columns = [
    own,
    comparison && {
      id: "change",
      heading: "Change",
      title: "Since the base. Grey changes are within sampling noise.",
      values: comparison.changes,
      variances: comparison.variances,
      format: (/** @type {number} */ change) => signed(change, own.format),
    },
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
  const value = values[index];
  const trend = variances ? trendOf(value, variances[index]) : "";
  return html(
    "td",
    { class: `figure ${value ? trend : "zero"}`, "data-column": id, "data-value": value },
    value ? format(value) : "–",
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
function orderOf({ state }, groups, columns) {
  const wanted = state.sort.replace(/^-/, "");
  const usual = columns.find(({ id }) => id === "change") ?? columns[0];
  const chosen = columns.find(({ id }) => id === wanted);
  const sort = chosen || wanted === "name" ? state.sort : usual.id;
  const { values } = chosen ?? usual;
  const matches = matcherOf(state.search);
  const indices = [...groups.all.keys()].filter(
    (index) => columns.some((column) => column.values[index]) && groupMatches(groups.all[index], groups.by, matches),
  );
  const { compare } = new Intl.Collator("en", { numeric: true });
  const sign = sort.startsWith("-") ? -1 : 1;
  // Whichever way it is sorted, rows without a value come last. A change counts by its size, and the columns
  // in turn settle ties.
  for (const column of columns.slice().reverse()) indices.sort((a, b) => column.values[b] - column.values[a]);
  indices.sort((a, b) =>
    wanted === "name"
      ? sign * compare(nameOf(groups.all[a]), nameOf(groups.all[b]))
      : Number(!values[a]) - Number(!values[b]) || sign * (Math.abs(values[b]) - Math.abs(values[a])),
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
    const name = [html("b", "", group.title), " ", group.detail];
    const canFollow = group.label || group.pid || group.thread;
    const fraction = share(own.values[index], total);
    return html(
      "tr",
      "",
      html(
        "td",
        { class: "name", title: [group.label?.path, group.source].filter(Boolean).join("\n") },
        group.label && swatch(group.label.kind),
        canFollow ? button({ id: `row-${index}` }, () => follow(scene, group), ...name) : html("span", "", ...name),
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
    headingCell(scene, { id: "name", heading: capitalized(state.by), title: "" }, sort),
    headingCell(scene, own, sort),
    html("th", "share", "Share"),
    ...others.map((column) => headingCell(scene, column, sort)),
    hasOrigins && html("th", "origin", groups.isOfOwners ? leafHeading : "Mostly from"),
  );
  /** @param {number[]} some */
  const amountIn = (some) => own.format(some.reduce((bytes, index) => bytes + own.values[index], 0));
  const rest = indices.slice(mostRows);
  const choices = groupingsOf(selection.report.facts).map((value) => ({ value, text: capitalized(value) }));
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
      ? html("div", "scroller", html("table", { id: "table" }, html("thead", "", headings), html("tbody", "", ...rows)))
      : nothing(state.search ? "Nothing matches." : undefined),
    rest.length > 0 &&
      button(
        { id: "more-rows", class: "link" },
        () => drawTable(scene, mostRows + MORE_ROWS),
        `Show more: ${counted(rest.length, "row")}${rest.some((index) => own.values[index]) ? ` with ${amountIn(rest)}` : ""}`,
      ),
  );
}
