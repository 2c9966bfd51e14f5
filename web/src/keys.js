// The keys that work anywhere on the page. body.html lists them for the user.
import { chooseView, FRAME_CHOICES, tabsOf } from "./controls.js";
import { byId } from "./dom.js";
import { WHOLE_RUN } from "./scene.js";
import { OFFERED_VIEWS } from "./views.js";

/** @typedef {import("./scene.js").Scene} Scene */

/**
 * @param {{ value: string }[]} choices
 * @param {string} chosen
 */
const nextOf = (choices, chosen) =>
  choices[(choices.findIndex(({ value }) => value === chosen) + 1) % choices.length].value;

export const helpDialog = () => /** @type {HTMLDialogElement} */ (byId("help"));

/** @param {Scene} scene */
export function switchTheme({ change }) {
  change({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" }, true);
}

/** @param {Scene} scene */
function undoOne({ state, change }) {
  if (state.search) change({ search: "" });
  else if (state.focus && state.tab === "flame") change({ focus: "" });
  else change(state.zoom && state.tab === "flame" ? { zoom: "" } : WHOLE_RUN);
}

/**
 * @param {Scene} scene
 * @param {KeyboardEvent} event
 */
export function obeyKey(scene, event) {
  const { state, change } = scene;
  if (event.altKey || event.ctrlKey || event.metaKey || helpDialog().open) return;
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (isTyping && event.key !== "Escape") return;
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    ...Object.fromEntries(OFFERED_VIEWS.map((view, index) => [index + 1, () => chooseView(scene, view)])),
    "/": () => byId("search").focus(),
    "?": () => helpDialog().showModal(),
    d: () => switchTheme(scene),
    f: () => change({ frames: nextOf(FRAME_CHOICES, state.frames), zoom: "" }),
    i: () => change({ tab: "flame", inverted: !state.inverted, zoom: "" }),
    t: () => change({ tab: nextOf(tabsOf(scene.report), state.tab) }),
    Escape: () => (isTyping && !state.search ? /** @type {HTMLElement} */ (event.target).blur() : undoOne(scene)),
  };
  if (actions[event.key]) event.preventDefault();
  actions[event.key]?.();
}
