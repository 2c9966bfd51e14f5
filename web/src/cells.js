// Sums the cells of src/report/page/cells.h for a selection.

/**
 * @typedef {{ bytes: Float64Array, blocks: Float64Array }} Values For each cell. Blocks are in 1024ths.
 * @typedef {{ process: number, thread: number, task?: number, tagSets?: boolean[] }} Choice Indices, or 0 for all.
 * @typedef {{ series: string, from: number, to: number }} Span Moments, without the one at `to`.
 */

/** As in enum ht_cell_kind. */
const [BASE, ESTIMATED, SAMPLED, BALANCING] = [1, 2, 3, 4];

/** @param {ArrayLike<number>} values */
export function sum(values) {
  let total = 0;
  for (let index = 0; index < values.length; index++) total += values[index];
  return total;
}

/** @param {number} blocks */
export const wholeBlocks = (blocks) => Math.round(blocks / 1024);

export class Cells {
  #bundle;
  #name;
  #kind;

  /**
   * @param {import("./bundle.js").Bundle} bundle
   * @param {string} name
   */
  constructor(bundle, name) {
    this.#bundle = bundle;
    this.#name = name;
    this.#kind = bundle.numbers(`${name}.kind`);
    this.process = bundle.numbers(`${name}.process`);
    this.thread = bundle.numbers(`${name}.thread`);
    this.task = bundle.numbers(`${name}.task`);
    this.tags = bundle.numbers(`${name}.tags`);
    this.count = this.#kind.length;
  }

  get allocator() {
    return this.#bundle.numbers(`${this.#name}.allocator`);
  }

  /** Whether each is of a pool's thread that waits for work. */
  get idle() {
    return this.#bundle.numbers(`${this.#name}.idle`);
  }

  /** @param {number} index */
  key(index) {
    return this.#bundle.steps(`${this.#name}.key${index}`);
  }

  /**
   * In order of their moments.
   * @param {string} series
   */
  changes(series) {
    const name = `${this.#name}.changes.${series}`;
    return {
      moment: this.#bundle.steps(`${name}.moment`),
      cell: this.#bundle.steps(`${name}.cell`),
      bytes: this.#bundle.numbers(`${name}.bytes`),
      blocks: this.#bundle.numbers(`${name}.blocks`),
    };
  }

  /**
   * @param {number} cell
   * @param {Choice} choice
   */
  isChosen(cell, { process, thread, task, tagSets }) {
    const isOfWork = (!task || this.task[cell] === task) && (!tagSets || tagSets[this.tags[cell]]);
    return isOfWork && (!process || this.process[cell] === process) && (!thread || this.thread[cell] === thread);
  }

  /** @param {number} cell */
  isBase(cell) {
    return this.#kind[cell] === BASE;
  }

  /** @param {number} cell */
  isSampled(cell) {
    return this.#kind[cell] === ESTIMATED || this.#kind[cell] === SAMPLED;
  }

  /** @param {number} cell */
  isBalancing(cell) {
    return this.#kind[cell] === BALANCING;
  }

  /**
   * A view of the whole run.
   * @param {string} view
   * @param {Choice} choice
   * @param {boolean} isOfBase
   * @returns {Values}
   */
  whole(view, choice, isOfBase) {
    const [process, thread] = [choice.process ? ".process" : "", choice.thread ? ".thread" : ""];
    const names = [process + thread, process, thread, ""].map((ending) => `${this.#name}.${view}${ending}`);
    const name = names.find((candidate) => this.#bundle.has(`${candidate}.bytes`));
    const values = this.#zeros();
    if (!name) return values;
    values.bytes.set(this.#bundle.numbers(`${name}.bytes`));
    values.blocks.set(this.#bundle.numbers(`${name}.blocks`));
    for (let cell = 0; cell < this.count; cell++)
      if (this.isBase(cell) !== isOfBase || !this.isChosen(cell, choice)) values.bytes[cell] = values.blocks[cell] = 0;
    return values;
  }

  /**
   * @param {Span[]} spans
   * @param {Choice} choice
   * @param {boolean} isMemory If so, samples of the count level are scaled to their exact total.
   * @returns {Values}
   */
  summed(spans, choice, isMemory) {
    const values = this.#zeros();
    // Exact sums have no task and no tags, so they are shared out before any are chosen.
    const anyWork = { process: choice.process, thread: choice.thread };
    for (const { series, from, to } of spans) {
      const { moment, cell, bytes, blocks } = this.changes(series);
      for (let index = 0; index < moment.length && moment[index] < to; index++) {
        if (moment[index] < from || !this.isChosen(cell[index], anyWork)) continue;
        values.bytes[cell[index]] += bytes[index];
        values.blocks[cell[index]] += blocks[index];
      }
    }
    if (isMemory) this.#balance(values);
    for (const column of [values.bytes, values.blocks])
      for (let cell = 0; cell < this.count; cell++)
        if (column[cell] < 0 || !this.isChosen(cell, choice)) column[cell] = 0;
    return values;
  }

  /**
   * For each cell in a view of the whole run, the square of the largest change that is noise, which adds up as a
   * variance does. Only a page with a base has them.
   * @param {string} view
   * @param {Choice} choice
   */
  variances(view, choice) {
    const margins = this.#bundle.numbers(`${this.#name}.${view}.margin`);
    return margins.map((margin, cell) => (this.isChosen(cell, choice) ? margin * margin : 0));
  }

  #zeros() {
    return { bytes: new Float64Array(this.count), blocks: new Float64Array(this.count) };
  }

  /**
   * As ht_balance_samples does: each stratum's exact sum is shared out among its samples.
   * @param {Values} values
   */
  #balance({ bytes, blocks }) {
    const strata = this.#bundle.numbers(`${this.#name}.stratum`);
    const cells = [...this.#kind.keys()].filter((cell) => this.#kind[cell] >= SAMPLED && (bytes[cell] || blocks[cell]));
    const samples = new Set(cells.filter((cell) => !this.isBalancing(cell) && bytes[cell] > 0 && blocks[cell] > 0));
    for (const column of [bytes, blocks]) {
      /** @type {{ exact: number, sampled: number, spare: number }[]} */
      const left = [];
      for (const cell of cells) {
        const stratum = (left[strata[cell]] ??= { exact: 0, sampled: 0, spare: -1 });
        stratum.exact += column[cell];
        if (this.isBalancing(cell)) stratum.spare = cell;
        if (samples.has(cell)) stratum.sampled += column[cell];
        else column[cell] = 0;
      }
      for (const cell of samples) {
        const stratum = left[strata[cell]];
        const part = Number((BigInt(stratum.exact) * BigInt(column[cell])) / BigInt(stratum.sampled || 1));
        stratum.sampled -= column[cell];
        stratum.exact -= column[cell] = part;
      }
      left.forEach(({ exact, spare }) => spare >= 0 && (column[spare] = exact));
    }
  }
}
