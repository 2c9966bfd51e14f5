// Who holds the memory: a snapshot's holders as a tree that opens, and the links between it and the flame graph.
import { bar, button, byId, fill, html, nothing, slice } from "./dom.js";
import { count, counted, percent, share, size } from "./format.js";
import { groupOfLabel } from "./groups.js";
import { showPanel, WHOLE_RUN } from "./scene.js";
import { lackOf, searchOf } from "./search.js";

/**
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {import("./bundle.js").Holder} Holder
 */

const MOST_HELD_BY = 3;

/**
 * A snapshot is of a whole process at one moment.
 * @param {Scene} scene
 * @param {string} focus
 */
function showStacks(scene, focus) {
  const view = scene.state.view === "end" ? "end" : "peak";
  showPanel(scene, { ...WHOLE_RUN, thread: "", task: "", tags: "", view, tab: "flame", focus });
}

/**
 * @param {Scene} scene
 * @param {Holder} holder
 * @param {string} path
 */
function detailsOf(scene, { types, lines, stacks }, path) {
  const typeItems = types.map((type) =>
    html("li", "", html("b", "", size(type.bytes)), html("span", "", `${count(type.count)} × ${type.name}`)),
  );
  const lineItems = lines.map(([label, bytes], index) => {
    const { title, detail, source } = groupOfLabel(scene.report.labels[label], "line");
    const link = button(
      { id: `held-${path}-${index}` },
      () => showStacks(scene, `line:${label}`),
      `${title} ${detail}`,
    );
    return html("li", "", html("b", "", size(bytes)), html("span", "", link, html("code", "", source)));
  });
  const link = button(
    { id: `stacks-${path}`, class: "link" },
    () => showStacks(scene, `holder:${path}`),
    "Show its stacks",
  );
  return html(
    "div",
    "holder-details",
    html("div", "types", html("h3", "", "What it is"), html("ul", "", ...typeItems)),
    lines.length > 0 &&
      html("div", "lines", html("h3", "", "Allocated at"), html("ul", "", ...lineItems), stacks.length > 0 && link),
  );
}

/**
 * @param {Scene} scene
 * @param {Holder} holder
 * @param {string} path
 * @param {number} total
 * @returns {HTMLElement}
 */
function holderItem(scene, holder, path, total) {
  const opened = scene.state.opened.split(",").filter(Boolean);
  const isOpen = opened.includes(path);
  const toggle = () =>
    scene.change({ opened: (isOpen ? opened.filter((other) => other !== path) : [...opened, path]).join(",") }, true);
  const fraction = share(holder.bytes, total);
  const parts = isOpen ? holder.parts.map((part, index) => holderItem(scene, part, `${path}.${index}`, total)) : [];
  return html(
    "li",
    "",
    button(
      { id: `holder-${path}`, class: "holder", "aria-expanded": isOpen, "data-value": holder.bytes },
      toggle,
      html(
        "span",
        "amount",
        html("b", "", size(holder.bytes)),
        html("span", "", percent(fraction)),
        bar(slice(fraction, "accent")),
      ),
      html("code", "", holder.name),
      html("span", "remark", counted(holder.count, "object")),
    ),
    isOpen && detailsOf(scene, holder, path),
    parts.length > 0 && html("ul", "", ...parts),
  );
}

/** @param {Scene} scene */
export function drawHolders(scene) {
  const { state, selection } = scene;
  const snapshot = selection.snapshot(state.view);
  const panel = byId("holders-panel");
  if (!snapshot) return fill(panel, nothing("The page has no snapshot of this process. Try heaptide objects --pid."));
  const search = searchOf(state.search);
  /** @type {(holder: Holder) => boolean} */
  const isFound = ({ name, types, parts }) =>
    search.matches(name) || types.some((type) => search.matches(type.name)) || parts.some(isFound);
  const items = snapshot.holders.flatMap((holder, index) =>
    isFound(holder) ? [holderItem(scene, holder, String(index), snapshot.bytes)] : [],
  );
  const more = snapshot.count - snapshot.holders.length;
  const notes = [
    ...snapshot.notes,
    (selection.isPartial || !selection.isWholeRun) && "a snapshot is of a whole process, at its own moment",
    more > 0 && `heaptide objects --top lists ${counted(more, "more holder")}`,
  ];
  return fill(
    panel,
    html("div", "tools", html("span", "remark", `Snapshot ${snapshot.headline}`)),
    items.length ? html("ul", { id: "holders" }, ...items) : nothing(lackOf(search)),
    ...notes.map((note) => note && html("p", "remark", `Note: ${note}`)),
  );
}

/**
 * Links to the holders of some of the flame graph's cells.
 * @param {Scene} scene
 * @param {(cell: number) => boolean} isWanted
 */
export function heldBy(scene, isWanted) {
  const holders = scene.selection.snapshot(scene.state.view)?.holders ?? [];
  const held = holders.map(({ name, stacks }, index) => {
    const bytes = stacks.reduce((total, [cell, part]) => total + (isWanted(cell) ? part : 0), 0);
    return { name, index, bytes };
  });
  const links = held
    .filter(({ bytes }) => bytes > 0)
    .sort((a, b) => b.bytes - a.bytes)
    .slice(0, MOST_HELD_BY)
    .map(({ name, index, bytes }) => {
      const show = () => {
        showPanel(scene, { tab: "holders", opened: String(index) });
        byId(`holder-${index}`).focus();
      };
      return button({ id: `held-by-${index}`, class: "link" }, show, `${name} (${size(bytes)})`);
    });
  return links.length > 0 && html("p", { id: "held-by", class: "remark" }, "Held by", ...links);
}

/**
 * The name of the holder that has most of what a line allocated, if the snapshot knows one by name.
 * @param {Scene} scene
 * @param {import("./labels.js").Label | undefined} label
 */
export function holderOfLine({ report, state, selection }, label) {
  let [name, most] = ["", 0];
  for (const holder of selection.snapshot(state.view)?.holders ?? [])
    for (const [line, bytes] of holder.lines)
      if (report.labels[line] === label && bytes > most) [name, most] = [holder.name, bytes];
  return name.startsWith("[") ? "" : name;
}
