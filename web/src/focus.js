// What was clicked to come to the flame graph. It is known by its identity, and never by its text:
//   line:7, function:7, file:7, package:7   The group that has this label. Its boxes are lit.
//   leak:0                                  A growing site of the scope. Only its stacks are drawn.
//   holder:2.0                              A holder, by its path in the snapshot. Only its stacks are drawn.
import { groupOfLabel, groupsOf, keyOfLabel, nameOf } from "./groups.js";
import { FRAMES, PLACE_GROUPINGS } from "./state.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {object} Focus
 * @property {string} title
 * @property {(label: number) => boolean} [matches]
 * @property {number} [own] The figure of its row in the table.
 * @property {{ key: string, values: import("./cells.js").Values }} [part] For the flame graph's cells.
 */

/**
 * For each of the flame graph's cells, 1 more than the rank of its leak.
 * @param {Selection} selection
 */
const leaksOfCells = ({ report, process }) => report.stacks.key(FRAMES.length + Number(process > 0));

/**
 * The view and the time at which a leak was largest. Its process may be gone by the end, or have freed it.
 * @param {Selection} selection
 * @param {number} rank
 * @returns {{ view: "peak" | "resident", at: number }}
 */
export function heightOfLeak(selection, rank) {
  const { report, process } = selection;
  const leaks = leaksOfCells(selection);
  const [live, resident] = ["live", "resident"].map((series) => {
    const { moment, cell, bytes } = report.stacks.changes(series);
    let [level, most, when] = [0, 0, 0];
    for (let index = 0; index < moment.length; index++) {
      const isOwn = leaks[cell[index]] === rank + 1 && report.stacks.isChosen(cell[index], { process, thread: 0 });
      if (isOwn) level += bytes[index];
      if (moment[index + 1] !== moment[index] && level > most) [most, when] = [level, moment[index]];
    }
    return { most, at: report.namedTimes[when] };
  });
  return live.most ? { view: "peak", at: live.at } : { view: "resident", at: resident.at };
}

/**
 * @param {import("./bundle.js").Snapshot | undefined} snapshot
 * @param {string} path
 */
function holderAt(snapshot, path) {
  const [first, ...rest] = path.split(".").map(Number);
  return rest.reduce((holder, index) => holder?.parts[index], snapshot?.holders[first]);
}

/**
 * Null if there is none, or it does not fit this capture.
 * @param {import("./scene.js").Scene} scene
 * @returns {Focus | null}
 */
export function focusOf({ report, state, selection }) {
  const [kind, name = ""] = state.focus.split(":");
  const { labels, stacks } = report;
  const number = /^\d+$/.test(name) ? Number(name) : -1;
  if (PLACE_GROUPINGS.includes(kind) && number > 0 && labels[number]) {
    const key = keyOfLabel(labels, number, kind);
    const groups = groupsOf(selection, kind);
    const index = groups.indexOf(number);
    return {
      title: nameOf(groups.all[index]),
      matches: (label) => label > 0 && keyOfLabel(labels, label, kind) === key,
      own: groups.sums(selection.values("owners", state.view).bytes)[index],
    };
  }
  const site = kind === "leak" && selection.scope.leaks?.sites[number];
  if (site) {
    const leaks = leaksOfCells(selection);
    const { bytes, blocks } = selection.values("stacks", state.view);
    const only = (/** @type {Float64Array} */ all) =>
      all.map((value, cell) => (leaks[cell] === number + 1 ? value : 0));
    const title = `the leak at ${nameOf(groupOfLabel(labels[site.label], "line"))}`;
    return { title, part: { key: state.focus, values: { bytes: only(bytes), blocks: only(blocks) } } };
  }
  const holder = kind === "holder" && holderAt(selection.snapshot(state.view), name);
  if (!holder) return null;
  const values = { bytes: new Float64Array(stacks.count), blocks: new Float64Array(stacks.count) };
  for (const [cell, bytes] of holder.stacks) values.bytes[cell] += bytes;
  return { title: `what ${holder.name} holds`, part: { key: state.focus, values } };
}
