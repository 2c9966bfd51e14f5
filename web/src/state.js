// All that the user has chosen. The URL's fragment has whatever differs from the first state.
import { OFFERED_VIEWS, VIEWS } from "./views.js";

/**
 * @typedef {string} Grouping As --by takes it, such as "line" or "tag:route".
 *
 * @typedef {object} State
 * @property {import("./bundle.js").View} view
 * @property {number | null} at Like `from` and `to`, in nanoseconds; the fragment has seconds.
 * @property {number | null} from
 * @property {number | null} to
 * @property {number} pid 0 for all.
 * @property {string} thread Empty for all.
 * @property {string} task Empty for all.
 * @property {string} tags Each on a line of its own. Work must have them all.
 * @property {string} frames
 * @property {Grouping} stack What the timeline is stacked by.
 * @property {boolean} magnify Whether the timeline shows the window alone.
 * @property {string} tab
 * @property {string} search
 * @property {string} focus What was clicked: see focus.js.
 * @property {string} opened The paths of the holders that are open, with commas between.
 * @property {boolean} inverted
 * @property {string} zoom The labels on the way to a box, with dots between.
 * @property {string} widths Which capture the flame graph is drawn from.
 * @property {Grouping} by
 * @property {string} sort A column, after a minus if it is reversed. Empty for the view's.
 * @property {string} theme
 */

/** In the order of enum ht_frames. */
export const FRAMES = ["useful", "mine", "all"];

export const PLACE_GROUPINGS = ["line", "function", "file", "package"];

/** @param {string} tag */
export const keyOfTag = (tag) => tag.slice(0, tag.indexOf("="));

/** @param {import("./bundle.js").Facts} facts */
export const tagKeysOf = (facts) => [...new Set(facts.tags.map(keyOfTag))].sort();

/**
 * @param {import("./bundle.js").Facts} facts
 * @param {import("./bundle.js").View} view
 * @returns {Grouping[]}
 */
export const groupingsOf = (facts, view) => [
  ...PLACE_GROUPINGS,
  "thread",
  "process",
  ...(VIEWS[view].isTime ? [] : ["allocator"]),
  ...(facts.tasks.length ? ["task"] : []),
  ...tagKeysOf(facts).map((key) => `tag:${key}`),
];

/**
 * The state, with the groupings that its view has.
 * @param {State} state
 * @param {import("./bundle.js").Facts} facts
 * @returns {State}
 */
export function settled(state, facts) {
  const offered = (/** @type {Grouping} */ by) => (groupingsOf(facts, state.view).includes(by) ? by : "line");
  return { ...state, by: offered(state.by), stack: offered(state.stack) };
}

/** @type {State} */
const USUAL = {
  view: "peak",
  at: null,
  from: null,
  to: null,
  pid: 0,
  thread: "",
  task: "",
  tags: "",
  frames: "useful",
  stack: "line",
  magnify: false,
  tab: "flame",
  search: "",
  focus: "",
  opened: "0",
  inverted: false,
  zoom: "",
  widths: "new",
  by: "line",
  sort: "",
  theme: "auto",
};

/**
 * @param {import("./report.js").Report} report
 * @returns {State}
 */
function firstState({ facts, owners }) {
  const by = facts.first.by === "tag" ? `tag:${tagKeysOf(facts)[0]}` : (facts.first.by ?? USUAL.by);
  const tab = by === USUAL.by ? USUAL.tab : "table";
  return { ...USUAL, ...facts.first, by, tab: owners.count ? tab : "holders", tags: facts.first.tags.join("\n") };
}

/**
 * @param {import("./report.js").Report} report
 * @returns {Record<string, unknown[] | undefined>}
 */
function choicesOf({ facts, snapshots }) {
  return {
    view: OFFERED_VIEWS.filter((view) => !facts.run.lacks[view]),
    pid: facts.scopes.map((scope) => scope.pid),
    thread: ["", ...facts.threads],
    task: ["", ...facts.tasks],
    frames: FRAMES,
    tab: ["flame", "table", "source", "sizes", ...(snapshots.length ? ["holders"] : [])],
    widths: ["new", "base"],
    theme: ["auto", "light", "dark"],
  };
}

/**
 * Undefined if the text is no value of that kind.
 * @param {string} text
 * @param {unknown} usual
 */
function parseLike(text, usual) {
  if (typeof usual === "string") return text;
  if (typeof usual === "boolean") return text === "1";
  if (typeof usual === "number") return Number(text);
  if (!text) return null;
  const ns = Math.round(1e9 * Number(text));
  return ns >= 0 && Number.isFinite(ns) ? ns : undefined;
}

/**
 * Ignores whatever does not fit this capture.
 * @param {string} fragment
 * @param {import("./report.js").Report} report
 */
export function parseState(fragment, report) {
  const given = new URLSearchParams(fragment);
  const choices = choicesOf(report);
  const state = firstState(report);
  if (["at", "from", "to"].some((key) => given.has(key))) state.at = state.from = state.to = null;
  for (const [key, usual] of Object.entries(USUAL)) {
    const text = given.get(key);
    const value = text === null ? undefined : parseLike(text, usual);
    if (value !== undefined && (choices[key]?.includes(value) ?? true)) Object.assign(state, { [key]: value });
  }
  if (state.at !== null || (state.from ?? 0) > (state.to ?? Infinity)) state.from = state.to = null;
  const tags = state.tags.split("\n").filter((tag) => report.facts.tags.includes(tag));
  return { ...state, tags: tags.join("\n") };
}

/**
 * @param {State} state
 * @param {import("./report.js").Report} report
 */
export function fragmentOf(state, report) {
  const first = firstState(report);
  const hasMoved = state.at !== first.at || state.from !== first.from || state.to !== first.to;
  const fragment = new URLSearchParams();
  for (const key of /** @type {(keyof State)[]} */ (Object.keys(USUAL))) {
    const value = state[key];
    if (USUAL[key] !== null) {
      if (value !== first[key]) fragment.set(key, String(typeof value === "boolean" ? Number(value) : value));
    } else if (hasMoved && value !== null) {
      fragment.set(key, String(Number(value) / 1e9));
    } else if (hasMoved && first[key] !== null) {
      fragment.set(key, "");
    }
  }
  return fragment.toString();
}
