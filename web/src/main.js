// Reads the data, and draws the page whenever its state changes.
import { unpack } from "./bundle.js";
import { drawCards } from "./cards.js";
import { drawControls } from "./controls.js";
import { button, byId, fill, html } from "./dom.js";
import { drawFlame } from "./flame.js";
import { drawHeader } from "./header.js";
import { drawHolders } from "./holders.js";
import { helpDialog, obeyKey, switchTheme } from "./keys.js";
import { Report } from "./report.js";
import { WHOLE_RUN } from "./scene.js";
import { Selection } from "./selection.js";
import { drawSizes } from "./sizes.js";
import { drawSource } from "./source.js";
import { fragmentOf, parseState, settled } from "./state.js";
import { drawTable } from "./table.js";
import { drawTimeline } from "./timeline.js";
import { hideTooltip } from "./tooltip.js";

/** @typedef {import("./scene.js").Scene} Scene */

/** @type {Record<string, (scene: Scene) => void>} */
const PANELS = { flame: drawFlame, table: drawTable, source: drawSource, holders: drawHolders, sizes: drawSizes };

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/**
 * What stands in place of all figures, if there are none.
 * @param {Scene} scene
 */
function lackOfFigures({ report, state, selection, change }) {
  const refusal = selection.refusal(state.view);
  if (refusal)
    return [
      html("h2", "", refusal),
      button({ id: "whole-run", class: "link" }, () => change(WHOLE_RUN), "Show the whole run"),
    ];
  if (report.owners.count || report.snapshots.length) return [];
  const reason = report.facts.run.warnings.length
    ? "The warning above says why."
    : "The program allocated nothing, or too little to be sampled, in the time that this capture covers.";
  return [html("h2", "", "No stacks were recorded"), html("p", "", reason)];
}

/** @param {Scene} scene */
function draw(scene) {
  const { theme, tab } = scene.state;
  const focused = document.activeElement?.id;
  // The cards change in height, which must not move what the user is pointing at below them.
  const anchorTop = () => byId("anchor").getBoundingClientRect().top;
  const top = anchorTop();
  hideTooltip();
  document.documentElement.dataset.theme = theme === "auto" ? (prefersDark.matches ? "dark" : "light") : theme;
  drawHeader(scene);
  const lack = lackOfFigures(scene);
  fill(byId("empty"), ...lack);
  byId("empty").hidden = !lack.length;
  byId("findings").hidden = lack.length > 0;
  byId("figures").hidden = lack.length > 0 || !scene.report.owners.count;
  byId("cards").hidden = !scene.report.owners.count;
  if (lack.length) return;
  drawCards(scene);
  drawControls(scene);
  drawTimeline(scene);
  PANELS[tab](scene);
  if (scrollY > 0) scrollBy(0, anchorTop() - top);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/**
 * @param {string} fragment
 * @param {boolean} isPassing
 */
function record(fragment, isPassing) {
  // In a notebook the page has no address of its own.
  if (location.protocol === "about:" || fragment === location.hash.slice(1)) return;
  const address = `${location.href.split("#")[0]}${fragment && "#"}${fragment}`;
  try {
    history[isPassing ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A sandbox forbids it, and some browsers limit how often it is done. The page works on regardless.
  }
}

/** @param {Report} report */
function start(report) {
  /** @type {Scene} */
  let scene;
  /** @param {import("./state.js").State} state */
  const show = (state) => {
    const selection = scene?.selection.key === Selection.keyOf(state) ? scene.selection : new Selection(report, state);
    draw((scene = { report, state: settled(state, report.facts), selection, change }));
  };
  /** @type {Scene["change"]} */
  const change = (changes, isPassing = false) => {
    show({ ...scene.state, ...changes });
    record(fragmentOf(scene.state, report), isPassing);
  };
  const followAddress = () => show(parseState(location.hash.slice(1), report));

  byId("page").hidden = false;
  followAddress();
  addEventListener("hashchange", followAddress);
  addEventListener("keydown", (event) => obeyKey(scene, event));
  prefersDark.addEventListener("change", () => draw(scene));
  let width = byId("page").clientWidth;
  new ResizeObserver(() => {
    if (width !== byId("page").clientWidth) requestAnimationFrame(() => draw(scene));
    width = byId("page").clientWidth;
  }).observe(byId("page"));
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  search.oninput = () => change({ search: search.value }, scene.state.search !== "");
  byId("switch-theme").onclick = () => switchTheme(scene);
  byId("show-help").onclick = () => helpDialog().showModal();
  helpDialog().onclick = () => helpDialog().close();
}

async function load() {
  const notebook = JSON.parse(document.getElementById("notebook")?.textContent ?? "{}");
  start(new Report(await unpack(byId("data").textContent ?? ""), notebook));
  byId("waiting").remove();
  document.documentElement.dataset.state = "drawn";
  performance.mark("drawn");
}

load().catch((error) => {
  fill(byId("waiting"), `This page cannot be shown, because it is damaged or the browser is too old: ${error}`);
  document.documentElement.dataset.state = "failed";
  throw error;
});
