// All that the user has chosen. The URL's fragment has whatever differs from the first state.
import { OFFERED_VIEWS } from "./views.js";

/**
 * @typedef {"line" | "function" | "file" | "package" | "thread" | "process" | "allocator" | "task" | "tag"} Grouping
 *
 * @typedef {object} State
 * @property {import("./bundle.js").View} view
 * @property {number | null} at Like `from` and `to`, in nanoseconds; the fragment has seconds.
 * @property {number | null} from
 * @property {number | null} to
 * @property {number} pid 0 for all.
 * @property {string} thread Empty for all.
 * @property {string} frames
 * @property {Grouping} stack What the timeline is stacked by.
 * @property {boolean} magnify Whether the timeline shows the window alone.
 * @property {string} tab
 * @property {string} search
 * @property {boolean} inverted
 * @property {string} zoom The labels on the way to a box, with dots between.
 * @property {string} widths Which capture the flame graph is drawn from.
 * @property {Grouping} by
 * @property {string} sort A column, after a minus if it is reversed. Empty for the view's.
 * @property {string} theme
 */

/** In the order of enum ht_frames. */
export const FRAMES = ["useful", "mine", "all"];

/** @type {Grouping[]} */
const GROUPINGS = ["line", "function", "file", "package", "thread", "process", "allocator", "task", "tag"];

/** @param {import("./bundle.js").Facts} facts */
export const groupingsOf = (facts) =>
  GROUPINGS.filter((by) => (by !== "task" || facts.hasTasks) && (by !== "tag" || facts.hasTags));

/** @type {State} */
const USUAL = {
  view: "peak",
  at: null,
  from: null,
  to: null,
  pid: 0,
  thread: "",
  frames: "useful",
  stack: "line",
  magnify: false,
  tab: "flame",
  search: "",
  inverted: false,
  zoom: "",
  widths: "new",
  by: "line",
  sort: "",
  theme: "auto",
};

/** @param {import("./bundle.js").Facts} facts */
function firstState(facts) {
  const tab = facts.first.by === USUAL.by ? USUAL.tab : "table";
  return { ...USUAL, tab, ...facts.first };
}

/**
 * @param {import("./bundle.js").Facts} facts
 * @returns {Record<string, unknown[] | undefined>}
 */
function choicesOf(facts) {
  return {
    view: OFFERED_VIEWS.filter((view) => !facts.run.lacks[view]),
    pid: facts.scopes.map((scope) => scope.pid),
    thread: ["", ...facts.threads],
    frames: FRAMES,
    stack: groupingsOf(facts),
    tab: ["flame", "table", "source", "sizes"],
    widths: ["new", "base"],
    by: groupingsOf(facts),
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
 * @param {import("./bundle.js").Facts} facts
 */
export function parseState(fragment, facts) {
  const given = new URLSearchParams(fragment);
  const choices = choicesOf(facts);
  const state = firstState(facts);
  if (["at", "from", "to"].some((key) => given.has(key))) state.at = state.from = state.to = null;
  for (const [key, usual] of Object.entries(USUAL)) {
    const text = given.get(key);
    const value = text === null ? undefined : parseLike(text, usual);
    if (value !== undefined && (choices[key]?.includes(value) ?? true)) Object.assign(state, { [key]: value });
  }
  if (state.at !== null || (state.from ?? 0) > (state.to ?? Infinity)) state.from = state.to = null;
  return state;
}

/**
 * @param {State} state
 * @param {import("./bundle.js").Facts} facts
 */
export function fragmentOf(state, facts) {
  const first = firstState(facts);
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
