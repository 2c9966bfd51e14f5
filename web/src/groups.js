// The owners' cells, summed by line, function, file, package, thread, process, allocator, task or tag.
import { FOLDED, searchedTexts } from "./labels.js";
import { FRAMES } from "./state.js";
import { VIEWS } from "./views.js";

/**
 * @typedef {import("./state.js").Grouping} Grouping
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./labels.js").Label} Label
 *
 * @typedef {object} Group
 * @property {string} title
 * @property {string} detail
 * @property {string} source
 * @property {Label} [label]
 * @property {number} [pid]
 * @property {string} [thread]
 */

/**
 * The key of the group that a place is in. One that was folded too far to tell is in the group FOLDED.
 * @param {Label[]} labels
 * @param {number} id
 * @param {Grouping} by
 */
function keyOfLabel(labels, id, by) {
  const label = labels[id];
  if (by === "line" || id === FOLDED) return id;
  if (by === "package") return label.package;
  if (by === "file") return -label.fileGroup;
  return label.unit === "file" ? id : -label.functionGroup;
}

/**
 * @param {Label} label
 * @param {Grouping} by
 * @returns {Group}
 */
function groupOfLabel(label, by) {
  const plain = { detail: "", source: "", label };
  if (label.kind === "folded") return { ...plain, title: label.name, detail: "too small to keep apart" };
  if (by === "package") return { ...plain, title: label.package };
  if (by === "file") return { ...plain, title: label.file };
  if (label.unit === "file") return { ...plain, title: label.file, detail: "[folded functions]" };
  if (by === "function" || !label.line) {
    const rest = by === "line" && label.unit === "function" ? " [folded lines]" : "";
    return {
      ...plain,
      title: label.name,
      detail: `${label.inner} ${label.position.replace(/:\d+$/, "")}${rest}`.trim(),
    };
  }
  const detail = label.name === "<module>" ? "" : label.name + label.inner;
  return { title: label.position, detail, source: label.source, label };
}

/** @param {Group} group */
export const nameOf = (group) => `${group.title} ${group.detail}`.trim();

/**
 * @param {Group} group
 * @param {Grouping} by
 * @param {(text: string) => boolean} matches
 */
export function groupMatches(group, by, matches) {
  const texts = group.label && by === "line" ? searchedTexts(group.label) : [group.title, group.detail];
  return texts.some(matches);
}

export class Groups {
  /** @type {Group[]} */
  all = [];
  /** @type {Map<string | number, number>} */
  #indices = new Map();
  #selection;

  /**
   * @param {Selection} selection
   * @param {Grouping} by
   */
  constructor(selection, by) {
    this.#selection = selection;
    this.by = by;
    const { owners } = selection.report;
    this.isOfPlaces = by === "line" || by === "function" || by === "file" || by === "package";
    /** A package has what was allocated in it, whoever owns that. */
    this.isOfOwners = this.isOfPlaces && by !== "package";
    this.owner = owners.key(selection.frames);
    this.leaf = owners.key(FRAMES.length + selection.frames);
    const work = ["task", "tag"].indexOf(by);
    const places = work >= 0 ? owners.key(2 * FRAMES.length + 1 + work) : by === "package" ? this.leaf : this.owner;
    const members = by === "thread" || by === "process" || by === "allocator" ? owners[by] : places;
    /** @type {number[]} */
    const known = [];
    this.ofCell = Uint32Array.from(members, (member) => (known[member] ??= this.indexOf(member)));
  }

  /**
   * Adds the group if it is new.
   * @param {number} member A label, or the index of a thread, process or allocator.
   */
  indexOf(member) {
    const key = this.isOfPlaces ? keyOfLabel(this.#selection.report.labels, member, this.by) : member;
    let index = this.#indices.get(key);
    if (index === undefined) this.#indices.set(key, (index = this.all.push(this.#describe(member)) - 1));
    return index;
  }

  /**
   * @param {number} member
   * @returns {Group}
   */
  #describe(member) {
    const { labels, facts } = this.#selection.report;
    const plain = { detail: "", source: "" };
    if (this.isOfPlaces) return groupOfLabel(labels[member], this.by);
    if (!member && (this.by === "task" || this.by === "tag")) return { ...plain, title: `[no ${this.by}]` };
    if (this.by === "task" || (this.by === "tag" && member === FOLDED)) return groupOfLabel(labels[member], "function");
    if (this.by === "tag") return { ...plain, title: labels[member].function.slice(1, -1) };
    if (this.by === "allocator") return { ...plain, title: facts.allocators[member] };
    if (!member && this.by === "process" && facts.run.processCount === 1)
      return { ...plain, title: String(facts.run.pid), detail: facts.scopes[0].command };
    if (!member) return { ...plain, title: this.by === "thread" ? "[other threads]" : "[folded processes]" };
    if (this.by === "thread") return { ...plain, title: facts.threads[member - 1], thread: facts.threads[member - 1] };
    const { pid, command } = facts.scopes[member];
    return { ...plain, title: String(pid), detail: command, pid };
  }

  /** @param {Float64Array} values For each cell. */
  sums(values) {
    const sums = new Float64Array(this.all.length);
    for (let cell = 0; cell < values.length; cell++) sums[this.ofCell[cell]] += values[cell];
    return sums;
  }

  /**
   * For each group, where most of it came from: by line, function or file the code that it called, and otherwise its
   * owner.
   * @param {Float64Array} values
   * @param {import("./bundle.js").View} view
   */
  origins(values, view) {
    const { labels } = this.#selection.report;
    const { isOfOwners } = this;
    // As in src/profile/groups.c.
    const hasCallees = !VIEWS[view].isTime && FRAMES[this.#selection.frames] === "useful";
    const leaves = hasCallees ? this.#selection.report.owners.key(2 * FRAMES.length) : this.leaf;
    /** @type {Map<number, number>} */
    const sums = new Map();
    const [most, origins] = [new Float64Array(this.all.length), new Uint32Array(this.all.length)];
    for (let cell = 0; cell < values.length; cell++) {
      if (!values[cell]) continue;
      const [group, owner, leaf] = [this.ofCell[cell], this.owner[cell], leaves[cell]];
      const origin = isOfOwners ? (leaf === owner ? 0 : leaf) : owner;
      const key = group * labels.length + origin;
      const total = (sums.get(key) ?? 0) + values[cell];
      sums.set(key, total);
      if (total > most[group]) [most[group], origins[group]] = [total, origin];
    }
    return (/** @type {number} */ group) => {
      if (!origins[group]) return "";
      const label = labels[origins[group]];
      return isOfOwners ? label.leaf : nameOf(groupOfLabel(label, "line"));
    };
  }
}

/**
 * @param {Selection} selection
 * @param {Grouping} by
 */
export const groupsOf = (selection, by) => selection.remember(`groups ${by}`, () => new Groups(selection, by));

/**
 * The indices of the values that are not 0, the largest first.
 * @param {Float64Array} values
 */
export function largestFirst(values) {
  return [...values.keys()].filter((index) => values[index]).sort((a, b) => values[b] - values[a]);
}
