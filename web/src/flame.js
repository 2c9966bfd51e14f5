// The flame graph: its tools, and what the pointer and the keys do in it.
import { wholeBlocks } from "./cells.js";
import { trendOf } from "./comparison.js";
import { button, byId, capitalized, chip, fill, html, labelled, nothing, swatch, switcher } from "./dom.js";
import { boxAt, layOut, ROW_HEIGHT, zoomOf } from "./flame_layout.js";
import { nameOfLot, paint } from "./flame_paint.js";
import { focusOf } from "./focus.js";
import { count, counted, percent, share, signed } from "./format.js";
import { heldBy } from "./holders.js";
import { FOLDED } from "./labels.js";
import { finds, lackOf, searchOf } from "./search.js";
import { hideTooltip, showTooltip, tooltipRow } from "./tooltip.js";
import { pathTo, treeOf } from "./tree.js";
import { formatOf, unitOf } from "./views.js";

/**
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {import("./flame_layout.js").Tile} Tile
 * @typedef {import("./flame_paint.js").Look & { tree: ReturnType<typeof treeOf>, focus: ReturnType<typeof focusOf> }} Look
 */

const KIND_NAMES = {
  own: "your code",
  library: "libraries",
  native: "native code",
  runtime: "runtime",
  folded: "folded",
};

/** Puts the keyboard's cursor on the top box of the graph that was drawn last. */
let pointAtTop = () => {};

const TREND_NAMES = { "grew-box": "grew", "shrank-box": "shrank", marker: "no clear change", folded: "folded" };

/**
 * @param {Scene} scene
 * @returns {Look}
 */
function lookOf(scene) {
  const { report, state, selection } = scene;
  const focus = focusOf(scene);
  const tree = treeOf(selection, state.view, focus?.part);
  const search = searchOf(state.search);
  /** @type {boolean[]} */
  const known = [false];
  const isFound = (/** @type {number} */ label) => (known[label] ??= finds(search, report.labels[label], "line"));
  return {
    tree,
    focus,
    labels: report.labels,
    measure: tree.compares && state.widths === "base" ? "base" : "bytes",
    format: formatOf(state.view),
    matches: state.search.trim() ? isFound : (focus?.matches ?? null),
    fullChange: tree.compares ? Math.max(tree.total.bytes[0], tree.total.base[0], 1) / 4 : 0,
  };
}

/**
 * @param {Scene} scene
 * @param {Look} look
 * @param {Tile} tile
 */
function describe({ state, selection }, { tree, focus, labels, measure, format, fullChange }, { box }) {
  const whole = tree.total[measure][0];
  /** @param {number} value */
  const withShare = (value) => `${format(value)} · ${percent(share(value, whole))}`;
  /** @param {import("./tree.js").Box[]} boxes */
  const totalOf = (boxes) => boxes.reduce((total, child) => total + child[measure], 0);
  if (box.range) return [html("h3", "", nameOfLot(box)), tooltipRow(withShare(box[measure]), "Total")];
  const label = labels[box.label];
  const change = box.bytes - box.base;
  const isNoise = change && trendOf(change, box.variance) === "unsure";
  const own = box[measure] - totalOf(box.children());
  return [
    html(
      "h3",
      "",
      box.parent ? label.function : `All ${focus?.part ? `of ${focus.title}` : selection.describe(state.view)}`,
    ),
    label.path && html("p", "remark", label.line ? `${label.path}:${label.line}` : label.path),
    label.source && html("code", "", label.source),
    box.label === FOLDED && html("p", "remark", "Stacks that are small in every view, merged to keep the page light."),
    tooltipRow(withShare(box[measure]), "Total"),
    !state.inverted && own > 0 && own < box[measure] && tooltipRow(withShare(own), "In itself"),
    measure === "bytes" &&
      box.blocks > 0 &&
      tooltipRow(count(wholeBlocks(box.blocks)), `${capitalized(unitOf(state.view))}s`),
    fullChange > 0 && tooltipRow(`${format(box.base)} → ${format(box.bytes)}`, "From the base"),
    fullChange > 0 && tooltipRow(signed(change, format), isNoise ? "Within sampling noise" : "Change"),
  ];
}

/**
 * What the lit boxes come to.
 * @param {Scene} scene
 * @param {Look} look
 */
function matchedWords({ state }, { tree, focus, format, matches, measure }) {
  const matched = matches ? (tree.totalsBy(matches, measure).get(true) ?? 0) : 0;
  if (state.search.trim())
    return matched
      ? `${format(matched)} matches, ${percent(share(matched, tree.total[measure][0]))}`
      : lackOf(searchOf(state.search));
  const own = focus?.own ?? 0;
  if (measure === "base") return `${format(matched)} with callees, in the base`;
  return matched > own ? `${format(own)}, and ${format(matched)} with callees` : format(own);
}

/**
 * @param {Scene} scene
 * @param {Look} look
 * @param {Tile[]} tiles
 */
function drawTools(scene, look, tiles) {
  const { state, change } = scene;
  const { focus, labels, matches, fullChange } = look;
  const kinds = new Set(tiles.filter(({ box }) => !box.range).map(({ box }) => labels[box.label].kind));
  const names = fullChange ? TREND_NAMES : KIND_NAMES;
  const legend = Object.entries(names)
    .filter(([colour]) => kinds.has(colour) || (fullChange && colour !== "folded"))
    .map(([colour, text]) => html("li", colour, swatch(colour), text));
  const widths = [
    { value: "new", text: "New", title: "Size the boxes by the new capture" },
    { value: "base", text: "Base", title: "Size the boxes by the base, which shows what has gone" },
  ];
  const inversion = {
    id: "invert",
    class: "plain",
    "aria-pressed": state.inverted,
    title: "Start from the innermost frames",
  };
  fill(
    byId("flame-tools"),
    html("ul", "legend", ...legend),
    focus &&
      chip("focus", "Back to all stacks", focus.part ? `Only ${focus.title}` : focus.title, () =>
        change({ focus: "", zoom: "" }),
      ),
    matches && html("span", { id: "matched", role: "status" }, swatch("match"), matchedWords(scene, look)),
    html("span", "spring"),
    state.zoom && button({ id: "unzoom", class: "plain" }, () => change({ zoom: "" }), "Reset zoom"),
    fullChange > 0 &&
      labelled(
        "Widths",
        switcher("widths", widths, state.widths, (value) => change({ widths: value })),
      ),
    button(inversion, () => change({ inverted: !state.inverted, zoom: "" }), "Invert"),
  );
}

/**
 * @param {Scene} scene
 * @param {Look} look
 * @param {Tile[][]} rows
 */
function listen(scene, look, rows) {
  const [canvas, cursor] = [byId("flame"), byId("flame-cursor")];
  const top = rows.flat().find((tile) => !tile.isAbove);
  /** @type {Tile | undefined} */
  let current;
  /**
   * @param {Tile | undefined} tile
   * @param {MouseEvent} [event]
   */
  const point = (tile, event) => {
    current = tile;
    cursor.hidden = !tile;
    canvas.style.cursor = tile ? "pointer" : "";
    if (!tile) return hideTooltip();
    cursor.style.cssText = `left:${Math.round(tile.x)}px;top:${tile.row * ROW_HEIGHT}px;width:${tile.width - 1}px`;
    if (!event) cursor.scrollIntoView({ block: "nearest" });
    const { left, bottom } = cursor.getBoundingClientRect();
    byId("tooltip").ariaLive = event ? "off" : "polite";
    return showTooltip(event?.clientX ?? left, event?.clientY ?? bottom - 8, ...describe(scene, look, tile));
  };
  /** @param {MouseEvent} event */
  const tileAt = ({ offsetX, offsetY }) =>
    rows[Math.floor(offsetY / ROW_HEIGHT)]?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
  /**
   * The box moves to the top of the graph, which may be out of sight.
   * @param {import("./tree.js").Box | null | undefined} box
   * @param {boolean} isByKey
   */
  const zoomTo = (box, isByKey) => {
    if (!box) return;
    scene.change({ zoom: zoomOf(box) });
    if (canvas.getBoundingClientRect().top < byId("controls").getBoundingClientRect().bottom)
      byId("detail").scrollIntoView({ block: "start" });
    if (isByKey) pointAtTop();
  };
  pointAtTop = () => point(top);

  canvas.onmousemove = (event) => point(tileAt(event), event);
  canvas.onmouseleave = canvas.onblur = () => point(undefined);
  canvas.onclick = (event) => zoomTo(tileAt(event)?.box, false);
  canvas.onkeydown = (event) => {
    const tile = current ?? top;
    if (!tile || event.altKey || event.ctrlKey || event.metaKey) return;
    const row = rows[tile.row];
    /** @type {Record<string, (() => unknown) | undefined>} */
    const actions = {
      ArrowLeft: () => point(row[row.indexOf(tile) - 1] ?? tile),
      ArrowRight: () => point(row[row.indexOf(tile) + 1] ?? tile),
      ArrowUp: () => point(rows[tile.row - 1]?.findLast(({ x }) => x <= tile.x) ?? tile),
      ArrowDown: () => point(rows[tile.row + 1]?.find(({ x }) => x === tile.x) ?? tile),
      Enter: () => zoomTo(tile.box, true),
      Backspace: () => zoomTo(top?.box.parent, true),
    };
    if (actions[event.key]) event.preventDefault();
    actions[event.key]?.();
  };
  point(undefined);
}

/**
 * Who holds what is lit, or else what is drawn.
 * @param {Scene} scene
 * @param {Look} look
 * @param {import("./tree.js").Box} top
 */
function holdersOfShown(scene, { tree, focus, matches }, top) {
  const path = pathTo(top)
    .slice(1)
    .filter((box) => !box.range);
  const drawn = new Set(focus?.part && tree.branchOfCell.filter((_, cell) => focus.part?.values.bytes[cell]));
  /** @param {number} cell */
  const isShown = (cell) => {
    const labels = scene.state.inverted ? tree.labelsOf(cell) : tree.labelsOf(cell).reverse();
    const isDrawn = !focus?.part || drawn.has(tree.branchOfCell[cell]);
    return isDrawn && path.every((box, depth) => box.label === labels[depth]) && (!matches || labels.some(matches));
  };
  return (path.length > 0 || Boolean(matches || focus)) && heldBy(scene, isShown);
}

/** @param {Scene} scene */
export function drawFlame(scene) {
  const { state, selection } = scene;
  const canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
  const look = lookOf(scene);
  const { tree, focus } = look;
  const root = selection.remember(`root ${state.view} ${state.inverted} ${focus?.part?.key}`, () =>
    state.inverted ? tree.invertedBox() : tree.box(),
  );
  const width = canvas.clientWidth;
  const isEmpty = !root[look.measure];
  const top = boxAt(root, state.zoom, look.measure);
  const { rows, skipped, isCut } = layOut(top, look.measure, width);
  const shown = isEmpty ? [] : rows;
  paint(canvas, shown, width, look);
  drawTools(scene, look, shown.flat());
  listen(scene, look, shown);
  fill(byId("flame-holders"), holdersOfShown(scene, look, top));
  const folded = tree.totalsBy((label) => label === FOLDED).get(true);
  const remarks = [
    skipped > 0 &&
      `${counted(skipped, "caller")} below the root ${skipped === 1 ? "is" : "are"} not drawn while zoomed in.`,
    isCut && "The stacks go deeper: click a box in the last row.",
    folded &&
      `Small stacks, of ${look.format(folded)} in all, are cut short at a [folded] box. heaptide export has them in full.`,
  ];
  fill(
    byId("flame-remarks"),
    isEmpty && nothing(),
    ...remarks.map((text) => (text ? html("p", "remark", text) : null)),
  );
}
