// What each part of the page is drawn from, and the ways in which several of them change it.
import { byId } from "./dom.js";
import { keyOfTag } from "./state.js";

/**
 * @typedef {object} Scene
 * @property {import("./report.js").Report} report
 * @property {import("./state.js").State} state
 * @property {import("./selection.js").Selection} selection
 * @property {(changes: Partial<import("./state.js").State>, isPassing?: boolean) => void} change Draws the page again.
 *   The browser's Back button undoes it, unless it is a passing step, such as a letter typed.
 */

export const WHOLE_RUN = { at: null, from: null, to: null, magnify: false };

/**
 * Changes the page in one step of its history, and brings the panels into sight.
 * @param {Scene} scene
 * @param {Partial<import("./state.js").State>} changes
 */
export function showPanel({ change }, changes) {
  change({ search: "", zoom: "", ...changes });
  if (changes.tab === "flame") byId("flame").focus({ preventScroll: true });
  byId("detail").scrollIntoView({ block: "start" });
}

/**
 * The chosen tags, with this one in place of any of its key. One without a value only removes that.
 * @param {string} tags
 * @param {string} key
 * @param {string} tag
 */
export const withTag = (tags, key, tag) =>
  [...tags.split("\n").filter((other) => keyOfTag(other) !== key), tag].filter(Boolean).join("\n");

/**
 * Shows the stacks of a row of a table.
 * @param {Scene} scene
 * @param {import("./groups.js").Group} group
 */
export function follow(scene, { choice = {} }) {
  const tags = choice.tags ? withTag(scene.state.tags, keyOfTag(choice.tags), choice.tags) : scene.state.tags;
  if (choice.focus) showPanel(scene, { ...choice, tab: "flame" });
  else scene.change({ ...choice, tags, by: "line", search: "", focus: "" });
}
