// The capture, as far as the page has it.
import { Cells } from "./cells.js";
import { readLabels } from "./labels.js";

/**
 * @typedef {object} Usage For each moment. It is NaN while the process was not there.
 * @property {Float64Array} heap
 * @property {Float64Array} heapHigh The most since the moment before.
 * @property {Float64Array} resident
 * @property {Float64Array} residentHigh
 * @property {Float64Array} cpu Used so far.
 */

export class Report {
  /**
   * @param {import("./bundle.js").Bundle} bundle
   * @param {import("./labels.js").Notebook} notebook
   */
  constructor(bundle, notebook) {
    this.bundle = bundle;
    /** @type {import("./bundle.js").Facts} */
    this.facts = JSON.parse(bundle.text("facts"));
    this.labels = readLabels(bundle, notebook);
    this.isOfNotebook = Object.keys(notebook).length > 0;
    this.times = bundle.steps("moments");
    /** For each moment, the shortest time that names it, here and on the command line. */
    this.namedTimes = bundle.steps("namedMoments");
    this.tagSets = ["", ...this.facts.tagSets].map((set) =>
      set ? set.split(",").map((number) => this.facts.tags[Number(number) - 1]) : [],
    );
    /** @type {import("./bundle.js").Snapshot[]} */
    this.snapshots = JSON.parse(bundle.text("snapshots") || "[]");
    /** Its keys are, for each choice of frames, a branch of that tree; then its leak in the tree, and in its process. */
    this.stacks = new Cells(bundle, "stacks");
    /** Its keys are, for each choice of frames, the owner's label, then likewise the leaf's, and last the callee's. */
    this.owners = new Cells(bundle, "owners");
  }

  /**
   * How many moments there had been by then.
   * @param {number} timeNs
   */
  momentsBy(timeNs) {
    const later = this.times.findIndex((time) => time > timeNs);
    return later < 0 ? this.times.length : later;
  }

  /**
   * Where ticks were left out, a time stands for the last that was kept.
   * @param {number | null} timeNs
   */
  keptTime(timeNs) {
    const count = this.momentsBy(timeNs ?? 0);
    const isKnown = this.times.length === this.facts.run.tickCount || !count || count === this.times.length;
    return timeNs === null || isKnown ? timeNs : this.namedTimes[count - 1];
  }

  /**
   * @param {number} process
   * @returns {Usage}
   */
  usageOf(process) {
    const [processes, moments] = [this.bundle.steps("usage.process"), this.bundle.steps("usage.moment")];
    const [first, last] = [processes.indexOf(process), processes.lastIndexOf(process)];
    const end = Math.max(this.momentsBy(this.facts.scopes[process].endNs), moments[last] + 1);
    /** @type {(field: string, lastingField?: string) => Float64Array} */
    const column = (field, lastingField = field) => {
      const [stored, lasting] = [this.bundle.steps(`usage.${field}`), this.bundle.steps(`usage.${lastingField}`)];
      const values = new Float64Array(this.times.length).fill(NaN);
      for (let index = first; index >= 0 && index <= last; index++) {
        values.fill(lasting[index], moments[index], index < last ? moments[index + 1] : end);
        values[moments[index]] = stored[index];
      }
      return values;
    };
    return {
      heap: column("heap"),
      heapHigh: column("heapHigh", "heap"),
      resident: column("resident"),
      residentHigh: column("residentHigh", "resident"),
      cpu: column("cpu"),
    };
  }
}
