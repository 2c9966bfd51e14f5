// The bar that selects a view, a time, a process, a thread and frames; and the tabs.
import { byId, capitalized, chip, fill, html, labelled, menu, switcher } from "./dom.js";
import { exactSpan, exactTime, size } from "./format.js";
import { groupsOf } from "./groups.js";
import { WHOLE_RUN, withTag } from "./scene.js";
import { keyOfTag, tagKeysOf } from "./state.js";
import { OFFERED_VIEWS, VIEWS } from "./views.js";

/** @typedef {import("./scene.js").Scene} Scene */

export const FRAME_CHOICES = [
  { value: "mine", text: "Mine", title: "Your own code" },
  {
    value: "useful",
    text: "Useful",
    title: "All but the insides of the interpreter, the import system and allocators",
  },
  { value: "all", text: "All", title: "Every frame" },
];

const TABS = [
  { value: "flame", text: "Flame graph" },
  { value: "table", text: "Table" },
  { value: "source", text: "Source" },
  { value: "holders", text: "Holders" },
  { value: "sizes", text: "Block sizes" },
];

/** @param {import("./report.js").Report} report */
export const tabsOf = (report) => TABS.filter(({ value }) => value !== "holders" || report.snapshots.length);

const { compare } = new Intl.Collator("en", { numeric: true });

/**
 * @param {string} all What stands for no choice.
 * @param {string[]} names
 */
const choicesOf = (all, names) => [
  { value: "", text: all },
  ...[...names].sort(compare).map((name) => ({ value: name, text: name })),
];

/**
 * The peak and the end are moments themselves, and so replace the one that was picked.
 * @param {Scene} scene
 * @param {import("./bundle.js").View} view
 */
export function chooseView({ report, change }, view) {
  if (!report.facts.run.lacks[view])
    change({ view, sort: "", ...((view === "peak" || view === "end") && { at: null }) });
}

/** @param {Scene} scene */
function viewSwitcher(scene) {
  const { report, state } = scene;
  const choices = OFFERED_VIEWS.map((view) => {
    const lack = report.facts.run.lacks[view];
    return { value: view, text: VIEWS[view].name, title: capitalized(lack ?? VIEWS[view].meaning), isDisabled: !!lack };
  });
  const isMoment = state.at !== null && (state.view === "peak" || state.view === "end");
  return switcher("view", choices, isMoment ? "" : state.view, (view) => chooseView(scene, view));
}

/** @param {Scene} scene */
function timeChip({ state, selection: { at, window }, change }) {
  const moment = at !== null && `${VIEWS[state.view].series.length ? "Until" : "At"} ${exactTime(at)}`;
  const text = window ? exactSpan(window) : moment;
  return text && chip("time", "Back to the whole run", text, () => change(WHOLE_RUN));
}

/** @param {Scene} scene */
function processMenu({ report, state, change }) {
  const { run, scopes } = report.facts;
  const choices = scopes.map(({ pid, command, peakBytes, hasFailed, shortEnding }) => ({
    value: String(pid),
    text: pid
      ? [pid, hasFailed && shortEnding, peakBytes && size(peakBytes), command.slice(0, 60)].filter(Boolean).join(" · ")
      : "All processes",
  }));
  const choose = (/** @type {string} */ pid) => change({ pid: Number(pid), thread: "", focus: "" });
  return (run.processCount > 1 || state.pid > 0) && menu("process", choices, String(state.pid), choose);
}

/** @param {Scene} scene */
function threadMenu({ report, state, selection, change }) {
  const { all, ofCell } = groupsOf(selection, "thread");
  const anyThread = { process: selection.process, thread: 0 };
  const present = new Set(ofCell.filter((_, cell) => report.owners.isChosen(cell, anyThread)));
  const names = new Set([...present].map((index) => all[index].choice?.thread ?? "").concat(state.thread));
  names.delete("");
  const choices = choicesOf("All threads", [...names]);
  return (names.size > 1 || state.thread) && menu("thread", choices, state.thread, (thread) => change({ thread }));
}

/** @param {Scene} scene */
function workMenus({ report: { facts }, state, change }) {
  const tags = tagKeysOf(facts).map((key) => {
    const values = facts.tags.filter((tag) => keyOfTag(tag) === key);
    const chosen = state.tags.split("\n").find((tag) => values.includes(tag)) ?? "";
    return menu(`tag-${key}`, choicesOf(`Any ${key}`, values), chosen, (tag) =>
      change({ tags: withTag(state.tags, key, tag) }),
    );
  });
  const tasks = choicesOf("All tasks", facts.tasks);
  return [facts.tasks.length > 0 && menu("task", tasks, state.task, (task) => change({ task })), ...tags];
}

/** @param {Scene} scene */
export function drawControls(scene) {
  const { report, state, selection, change } = scene;
  const isPaused = report.facts.base && (!selection.isWholeRun || selection.process > 0);
  fill(
    byId("controls"),
    viewSwitcher(scene),
    timeChip(scene),
    isPaused && html("span", "remark", "Only whole runs are compared"),
    html("span", "spring"),
    processMenu(scene),
    threadMenu(scene),
    ...workMenus(scene),
    labelled(
      "Frames",
      switcher("frames", FRAME_CHOICES, state.frames, (frames) => change({ frames, zoom: "" })),
    ),
  );
  fill(
    byId("tabs"),
    switcher("tab", tabsOf(report), state.tab, (tab) => change({ tab })),
  );
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  if (search.value !== state.search) search.value = state.search;
  search.hidden = state.tab === "sizes";
  for (const { value } of TABS) byId(`${value}-panel`).hidden = value !== state.tab;
}
