// What changed since the base, and whether sampling could explain it.
import { FRAMES } from "./state.js";

/**
 * "grew", "shrank", or "unsure" if there is no change that is more than noise. Each is a class of layout.css.
 * @param {number} change
 * @param {number} variance The square of the largest change that is noise.
 */
export function trendOf(change, variance) {
  if (Math.abs(change) <= Math.sqrt(variance)) return "unsure";
  return change > 0 ? "grew" : "shrank";
}

/**
 * For each group, as heaptide diff pairs them. Null if nothing is compared. It adds the groups that have gone, so it
 * comes before any sums.
 * @param {import("./selection.js").Selection} selection
 * @param {import("./groups.js").Groups} groups
 * @param {import("./bundle.js").View} view
 */
export function changesOf(selection, groups, view) {
  const base = selection.baseValues("owners", view);
  if (!base || groups.by === "process") return null;
  const leaders = selection.report.bundle.steps(`comparison.${FRAMES[selection.frames]}.${groups.by}.${view}`);
  const rows = groups.isOfPlaces ? Uint32Array.from(leaders, (leader) => groups.indexOf(leader)) : groups.ofCell;
  const before = groups.sums(base.bytes, rows);
  const changes = groups.sums(selection.values("owners", view).bytes, rows).map((now, index) => now - before[index]);
  return { before, changes, variances: groups.sums(selection.variances("owners", view), rows) };
}
