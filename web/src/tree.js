// A view's stacks as a tree, and the boxes of its flame graph.
import { FRAMES } from "./state.js";

/**
 * @typedef {{ bytes: Float64Array, blocks: Float64Array, base: Float64Array }} Columns For each branch.
 *
 * @typedef {object} Box Its children are made when they are first needed, as an inverted tree may be very large.
 * @property {number} label
 * @property {Box | null} parent
 * @property {number} bytes
 * @property {number} blocks
 * @property {number} base
 * @property {number} variance Of the change since the base.
 * @property {() => Box[]} children
 * @property {[from: number, to: number]} [range] If it stands for these of its parent's children, by their rank.
 */

/**
 * @template T
 * @param {() => T} compute
 */
function once(compute) {
  /** @type {T | undefined} */
  let result;
  return () => (result ??= compute());
}

class Tree {
  /**
   * @param {import("./selection.js").Selection} selection
   * @param {import("./bundle.js").View} view
   * @param {import("./cells.js").Values} [part] In place of the view's values.
   */
  constructor(selection, view, part) {
    const { bundle, stacks } = selection.report;
    // A branch comes after its parent, and branch 0 is the root.
    this.parent = bundle.steps(`tree.${FRAMES[selection.frames]}.parent`);
    this.label = bundle.numbers(`tree.${FRAMES[selection.frames]}.label`);
    const branchOfCell = (this.branchOfCell = stacks.key(selection.frames));
    const count = this.parent.length;

    /** @param {Float64Array} [values] */
    const gather = (values) => {
      const sums = new Float64Array(count);
      for (let cell = 0; values && cell < values.length; cell++) sums[branchOfCell[cell]] += values[cell];
      return sums;
    };
    /** @param {Float64Array} own */
    const accumulate = (own) => {
      const totals = own.slice();
      for (let branch = count - 1; branch > 0; branch--) totals[this.parent[branch]] += totals[branch];
      return totals;
    };
    const values = part ?? selection.values("stacks", view);
    this.compares = !part && selection.compares(view);
    const base = gather(this.compares ? selection.baseValues("stacks", view)?.bytes : undefined);
    /** @type {Columns} */
    this.own = { bytes: gather(values.bytes), blocks: gather(values.blocks), base };
    /** @type {Columns} */
    this.total = { bytes: accumulate(this.own.bytes), blocks: accumulate(this.own.blocks), base: accumulate(base) };

    this.ownVariances = gather(this.compares ? selection.variances("stacks", view) : undefined);
    this.variances = accumulate(this.ownVariances);

    this.firstChild = new Uint32Array(count);
    this.nextSibling = new Uint32Array(count);
    for (let branch = count - 1; branch > 0; branch--) {
      if (!this.total.bytes[branch] && !this.total.base[branch]) continue;
      this.nextSibling[branch] = this.firstChild[this.parent[branch]];
      this.firstChild[this.parent[branch]] = branch;
    }
  }

  /**
   * For each key, the sum of the stacks that pass through a label with that key. Recursion counts once.
   * @template Key
   * @param {(label: number) => Key} keyOf
   * @param {"bytes" | "base"} measure
   */
  totalsBy(keyOf, measure = "bytes") {
    /** @type {Map<Key, number>} */
    const totals = new Map();
    /** @type {Map<Key, number>} The outermost branch with each key, on the way to the one at hand. */
    const entered = new Map();
    for (let branch = this.firstChild[0]; branch;) {
      const key = keyOf(this.label[branch]);
      if (!entered.get(key)) {
        entered.set(key, branch);
        totals.set(key, (totals.get(key) ?? 0) + this.total[measure][branch]);
      }
      let next = this.firstChild[branch];
      for (; branch && !next; branch = this.parent[branch]) {
        const left = keyOf(this.label[branch]);
        if (entered.get(left) === branch) entered.set(left, 0);
        next = this.nextSibling[branch];
      }
      branch = next;
    }
    return totals;
  }

  /**
   * The labels of a cell's stack, the innermost first.
   * @param {number} cell
   */
  labelsOf(cell) {
    const labels = [];
    for (let branch = this.branchOfCell[cell]; branch; branch = this.parent[branch]) labels.push(this.label[branch]);
    return labels;
  }

  /**
   * @param {number} branch
   * @param {Box | null} parent
   * @returns {Box}
   */
  box(branch = 0, parent = null) {
    const { bytes, blocks, base } = this.total;
    const children = once(() => {
      const boxes = [];
      for (let child = this.firstChild[branch]; child; child = this.nextSibling[child])
        boxes.push(this.box(child, box));
      return boxes;
    });
    /** @type {Box} */
    const box = {
      label: this.label[branch],
      parent,
      bytes: bytes[branch],
      blocks: blocks[branch],
      base: base[branch],
      variance: this.variances[branch],
      children,
    };
    return box;
  }

  /** The root of the tree in which stacks start from their innermost frames. */
  invertedBox() {
    const ends = [...this.parent.keys()].filter((branch) => this.own.bytes[branch] || this.own.base[branch]);
    return this.#invertedBox(0, null, ends, ends);
  }

  /**
   * @param {number} label
   * @param {Box | null} parent
   * @param {number[]} ends The stacks in it.
   * @param {number[]} callers For each of them, the next branch on the way out.
   * @returns {Box}
   */
  #invertedBox(label, parent, ends, callers) {
    const children = once(() => {
      /** @type {Map<number, [number[], number[]]>} */
      const parts = new Map();
      callers.forEach((caller, index) => {
        if (!caller) return;
        let part = parts.get(this.label[caller]);
        if (!part) parts.set(this.label[caller], (part = [[], []]));
        part[0].push(ends[index]);
        part[1].push(this.parent[caller]);
      });
      return Array.from(parts, ([key, part]) => this.#invertedBox(key, box, ...part));
    });
    /** @type {Box} */
    const box = { label, parent, bytes: 0, blocks: 0, base: 0, variance: 0, children };
    for (const end of ends) {
      box.bytes += this.own.bytes[end];
      box.blocks += this.own.blocks[end];
      box.base += this.own.base[end];
      box.variance += this.ownVariances[end];
    }
    return box;
  }
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {import("./bundle.js").View} view
 * @param {import("./focus.js").Focus["part"]} [part]
 */
export const treeOf = (selection, view, part) =>
  selection.remember(`tree ${view} ${part?.key}`, () => new Tree(selection, view, part?.values));

/**
 * For each group of places, the sum of the stacks that pass through it. The user's code that only calls other code
 * is given groups too.
 * @param {import("./selection.js").Selection} selection
 * @param {import("./bundle.js").View} view
 * @param {import("./groups.js").Groups} groups
 */
export function totalsOf(selection, view, groups) {
  const totals = selection.remember(`totals ${view} ${groups.by}`, () =>
    treeOf(selection, view).totalsBy((label) => groups.indexOf(label)),
  );
  const own = groups.sums(selection.values("owners", view).bytes);
  // A stack that was folded no longer passes through its owner.
  return own.map((bytes, index) =>
    bytes || groups.all[index].label?.kind === "own" ? Math.max(bytes, totals.get(index) ?? 0) : 0,
  );
}

/** @param {Box} box */
export function pathTo(box) {
  const path = [];
  for (let /** @type {Box | null} */ next = box; next; next = next.parent) path.push(next);
  return path.reverse();
}
