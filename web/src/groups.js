// The owners' cells, summed by line, function, file, package, thread, process, allocator, task or tag.
import { FOLDED } from "./labels.js";
import { finds } from "./search.js";
import { FRAMES, keyOfTag, PLACE_GROUPINGS } from "./state.js";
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
 * @property {Partial<import("./state.js").State>} [choice] What shows it alone, or lights its boxes.
 * @property {import("./bundle.js").Scope} [scope] Of a process.
 * @property {boolean} [isGone] Only the base has it.
 */

/**
 * The key of the group that a place is in. One that was folded too far to tell is in the group FOLDED.
 * @param {Label[]} labels
 * @param {number} id
 * @param {Grouping} by
 */
export function keyOfLabel(labels, id, by) {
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
export function groupOfLabel(label, by) {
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
 * @param {import("./search.js").Search} search
 */
export function groupMatches(group, by, search) {
  return (
    [group.title, group.detail].some(search.matches) || (group.label !== undefined && finds(search, group.label, by))
  );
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
    this.isOfPlaces = PLACE_GROUPINGS.includes(by);
    /** A package has what was allocated in it, whoever owns that. */
    this.isOfOwners = this.isOfPlaces && by !== "package";
    this.owner = owners.key(selection.frames);
    this.leaf = owners.key(FRAMES.length + selection.frames);
    const members = this.#membersOfCells();
    /** @type {number[]} */
    const known = [];
    this.ofCell = Uint32Array.from(members, (member) => (known[member] ??= this.indexOf(member)));
  }

  #membersOfCells() {
    const { by } = this;
    const { owners, tagSets, facts } = this.#selection.report;
    if (this.isOfPlaces) return by === "package" ? this.leaf : this.owner;
    if (by === "thread" || by === "process" || by === "allocator" || by === "task") return owners[by];
    const tags = tagSets.map(
      (set) => facts.tags.indexOf(set.findLast((tag) => `tag:${keyOfTag(tag)}` === by) ?? "") + 1,
    );
    return owners.tags.map((set) => tags[set]);
  }

  /**
   * Adds the group if it is new.
   * @param {number} member A label, or minus one that only the base has; or the index of a thread or the like.
   */
  indexOf(member) {
    const isShared = this.isOfPlaces && member >= 0;
    const key = isShared ? keyOfLabel(this.#selection.report.labels, member, this.by) : ` ${member}`;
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
    if (this.isOfPlaces) {
      const label = Math.abs(member);
      const choice = { focus: `${this.by}:${label}`, ...(member < 0 && { widths: "base" }) };
      return { ...groupOfLabel(labels[label], this.by), choice, isGone: member < 0 };
    }
    if (this.by === "allocator") return { ...plain, title: facts.allocators[member] };
    if (this.by === "process") {
      if (!member && facts.run.processCount > 1) return { ...plain, title: "[folded processes]" };
      const scope = facts.scopes[member];
      const choice = member ? { pid: scope.pid, thread: "" } : undefined;
      return { ...plain, title: String(scope.pid || facts.run.pid), detail: scope.command, scope, choice };
    }
    if (!member && this.by === "thread" && facts.foldsThreads) return { ...plain, title: "[other threads]" };
    if (!member) return { ...plain, title: `[no ${this.by.split(":")[0]}]` };
    if (this.by === "thread")
      return { ...plain, title: facts.threads[member - 1], choice: { thread: facts.threads[member - 1] } };
    if (this.by === "task")
      return { ...plain, title: facts.tasks[member - 1], choice: { task: facts.tasks[member - 1] } };
    return { ...plain, title: facts.tags[member - 1], choice: { tags: facts.tags[member - 1] } };
  }

  /** @param {Float64Array} values For each cell. */
  sums(values, ofCell = this.ofCell) {
    const sums = new Float64Array(this.all.length);
    for (let cell = 0; cell < values.length; cell++) sums[ofCell[cell]] += values[cell];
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
