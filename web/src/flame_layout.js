// Places the flame graph's boxes, with the root at the top.
import { pathTo } from "./tree.js";

/**
 * @typedef {import("./tree.js").Box} Box
 * @typedef {object} Tile
 * @property {Box} box
 * @property {number} x
 * @property {number} width
 * @property {number} row
 * @property {boolean} [isAbove] Whether it is a caller of the box that is zoomed into.
 * @property {boolean} [isNarrow] Whether its box stands for several, each too narrow to draw.
 */

export const ROW_HEIGHT = 22;

/** A canvas cannot be of any height. Zooming in shows the rest. */
const MOST_ROWS = 100;
const MOST_CALLERS = 4;
const LEAST_WIDTH = 2;

/** Where all the boxes under the top one are too narrow, they make so many lots. */
const LOTS = 20;

/**
 * @param {Box} box
 * @param {"bytes" | "base"} measure
 */
const widestFirst = (box, measure) =>
  box
    .children()
    .filter((child) => child[measure] > 0)
    .sort((a, b) => b[measure] - a[measure]);

/**
 * A box that stands for some of another's children.
 * @param {Box} box
 * @param {Box[]} children Its own, the widest first.
 * @param {number} from
 * @param {number} to
 * @returns {Box}
 */
function lotOf(box, children, from, to) {
  const some = children.slice(from, to);
  const total = (/** @type {"bytes" | "blocks" | "base" | "variance"} */ field) =>
    some.reduce((sum, child) => sum + child[field], 0);
  const first = from + (box.range?.[0] ?? 0);
  const figures = { bytes: total("bytes"), blocks: total("blocks"), base: total("base"), variance: total("variance") };
  return {
    ...figures,
    label: 0,
    parent: box.range ? box.parent : box,
    children: () => some,
    range: [first, first + some.length],
  };
}

/**
 * The box at the end of a path of labels, or the last on the way to it that this view has. A last step such as 7-510 is
 * a lot.
 * @param {Box} root
 * @param {string} zoom
 * @param {"bytes" | "base"} measure
 */
export function boxAt(root, zoom, measure) {
  let box = root;
  for (const step of zoom.split(".")) {
    const children = widestFirst(box, measure);
    const [label, to] = step.split("-").map(Number);
    if (to > label && children[label]) return lotOf(box, children, label, to);
    const child = children.find((candidate) => candidate.label === label);
    if (!child) break;
    box = child;
  }
  return box;
}

/** @param {Box} box */
export const zoomOf = (box) =>
  pathTo(box)
    .slice(1)
    .map(({ label, range }) => range?.join("-") ?? label)
    .join(".");

/**
 * @param {Tile} parent
 * @param {"bytes" | "base"} measure
 * @param {number} scale
 * @param {boolean} isTop
 */
function tilesUnder(parent, measure, scale, isTop) {
  const children = parent.isNarrow ? [] : widestFirst(parent.box, measure);
  const boxes = children.filter((child) => child[measure] * scale >= LEAST_WIDTH);
  const step = isTop && !boxes.length ? Math.ceil(children.length / LOTS) : children.length;
  for (let from = boxes.length; from < children.length; from += step)
    boxes.push(lotOf(parent.box, children, from, from + step));
  let { x } = parent;
  /** @type {Tile[]} */
  const tiles = boxes.map((box) => {
    const tile = { box, x, width: box[measure] * scale, row: parent.row + 1, isNarrow: Boolean(box.range) };
    x += tile.width;
    return tile;
  });
  return tiles.filter(({ width }) => width >= LEAST_WIDTH);
}

/**
 * @param {Box} top The box that fills the width.
 * @param {"bytes" | "base"} measure
 * @param {number} width
 */
export function layOut(top, measure, width) {
  const callers = pathTo(top).slice(0, -1);
  const skipped = callers.splice(1, Math.max(callers.length - MOST_CALLERS, 0)).length;
  /** @type {Tile[][]} */
  const rows = callers.map((box, row) => [{ box, x: 0, width, row, isAbove: true }]);
  /** @type {Tile[]} */
  let tiles = [{ box: top, x: 0, width, row: rows.length }];
  while (tiles.length && rows.length < MOST_ROWS) {
    rows.push(tiles);
    tiles = tiles.flatMap((parent) => tilesUnder(parent, measure, width / top[measure], parent.box === top));
  }
  return { rows, skipped, isCut: tiles.length > 0 };
}
