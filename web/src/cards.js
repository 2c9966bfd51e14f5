// The answer: the lines that own the most, those that keep growing, and what resident memory is made of.
import { sum } from "./cells.js";
import { changesOf, trendOf } from "./comparison.js";
import { bar, button, byId, capitalized, fill, html, nothing, slice, sparkline, swatch } from "./dom.js";
import { heightOfLeak } from "./focus.js";
import { counted, duration, percent, share, signed, size } from "./format.js";
import { groupOfLabel, groupsOf, largestFirst } from "./groups.js";
import { layersOf } from "./history.js";
import { holderOfLine } from "./holders.js";
import { follow, showPanel, WHOLE_RUN } from "./scene.js";
import { Selection } from "./selection.js";
import { FRAMES } from "./state.js";
import { formatOf, VIEWS } from "./views.js";

/** @typedef {import("./scene.js").Scene} Scene */

const MOST_LINES = 5;

/** Smaller lines would only bury the answer. */
const LEAST_SHARE = 0.001;

/**
 * @param {string} title
 * @param {string} detail
 */
const heading = (title, detail) => html("h2", "", title, html("span", "", detail));

/**
 * @param {import("./groups.js").Group} group
 * @param {(string | false | undefined)[]} asides
 * @param {(string | false | undefined)[]} remarks They get a line of their own.
 */
function placeOf({ title, detail, source }, asides, remarks) {
  const more = remarks.filter(Boolean).join(" · ");
  return html(
    "span",
    "place",
    html(
      "span",
      "where",
      html("b", "", title),
      " ",
      detail,
      ...asides.map((aside) => aside && html("span", "aside", aside)),
    ),
    source && html("code", { title: source }, source),
    more && html("span", { class: "more", title: more }, more),
  );
}

/**
 * What the summary says of a line. It is known for the whole run, with the frames that the page was made for.
 * @param {Scene} scene
 * @param {import("./groups.js").Group} group
 */
function detailsOf({ report, state, selection }, { label }) {
  const isKnown =
    selection.isWholeRun && !selection.isPartial && FRAMES[selection.frames] === report.facts.first.frames;
  return selection.scope.details?.[state.view]?.find((row) => isKnown && report.labels[row.label] === label);
}

/**
 * @param {Scene} scene
 * @param {number} index Of the line's group.
 * @param {string} origin
 * @param {number} value Of the line, or 0 for a change.
 * @param {HTMLElement[]} amount
 */
function lineRow(scene, index, origin, value, ...amount) {
  const group = groupsOf(scene.selection, "line").all[index];
  const { blocks = "", remark = "", saving = "" } = (value && detailsOf(scene, group)) || {};
  const isLive = !VIEWS[scene.state.view].series.length && scene.selection.isWholeRun;
  const holder = value > 0 && isLive && holderOfLine(scene, group.label);
  const place = placeOf(
    group,
    [origin && `in ${origin}`, !blocks.startsWith("1 ") && blocks],
    [saving, remark, holder && `held by ${holder}`],
  );
  return button(
    { id: `top-${index}`, class: "owner" },
    () => follow(scene, group),
    html("span", "amount", ...amount),
    place,
  );
}

/**
 * @param {Scene} scene
 * @param {string} text
 */
function tableLink(scene, text) {
  return button(
    { id: "top-rest", class: "link" },
    () => showPanel(scene, { tab: "table", by: "line", sort: "" }),
    text,
  );
}

/**
 * For each cell, the time in which a pool's threads waited for work.
 * @param {Scene} scene
 */
function idleTimes({ report, state, selection }) {
  const { idle } = report.owners;
  if (state.view !== "wall") return new Float64Array(idle.length);
  const cpu = selection.values("owners", "cpu").bytes;
  return selection.values("owners", "wall").bytes.map((ns, cell) => idle[cell] * (ns - cpu[cell]));
}

/** @param {Scene} scene */
function topLines(scene) {
  const { state, selection } = scene;
  const format = formatOf(state.view);
  const groups = groupsOf(selection, "line");
  const idle = idleTimes(scene);
  const values = selection.values("owners", state.view).bytes.map((value, cell) => value - idle[cell]);
  const [sums, total, originOf] = [
    groups.sums(values),
    selection.total(state.view),
    groups.origins(values, state.view),
  ];
  const shown = largestFirst(sums);
  const notable = shown.filter((index) => sums[index] >= LEAST_SHARE * total).length;
  const others = shown.splice(Math.min(Math.max(notable, 1), MOST_LINES)).map((index) => sums[index]);
  const { series, isTime } = VIEWS[state.view];
  const isInTimeline = state.stack === "line" && (isTime || !series.length);
  /** @param {number} index */
  const colourOf = (index) =>
    isInTimeline
      ? (layersOf(selection, "line", state.view).layers.find((layer) => layer.index === index)?.colour ?? "other")
      : "accent";
  const rows = shown.map((index) => {
    const fraction = share(sums[index], total);
    const amount = [html("b", "", format(sums[index])), html("span", "", percent(fraction))];
    return lineRow(scene, index, originOf(index), sums[index], ...amount, bar(slice(fraction, colourOf(index))));
  });
  const hasOwn = shown.some((index) => groups.all[index].label?.kind === "own");
  return [
    heading(hasOwn ? "Your top lines" : "Top lines", `${format(total)} ${selection.describe(state.view)}`),
    ...(rows.length ? rows : [nothing()]),
    others.length > 0 && tableLink(scene, `${format(sum(others))} in ${counted(others.length, "more line")}`),
    idle.some(Boolean) && html("p", "remark", `${format(sum(idle))} idle in pools`),
  ];
}

/**
 * @param {Scene} scene
 * @param {NonNullable<ReturnType<typeof changesOf>>} comparison
 */
function changedLines(scene, { before, changes, variances }) {
  const { state, selection } = scene;
  const format = formatOf(state.view);
  const originOf = groupsOf(selection, "line").origins(selection.values("owners", state.view).bytes, state.view);
  const changed = largestFirst(changes.map(Math.abs));
  const real = changed.filter((index) => trendOf(changes[index], variances[index]) !== "unsure");
  const rows = real.slice(0, MOST_LINES).map((index) => {
    const trend = trendOf(changes[index], variances[index]);
    return lineRow(
      scene,
      index,
      originOf(index),
      0,
      html("b", trend, signed(changes[index], format)),
      html("span", "", `${format(before[index])} → ${format(before[index] + changes[index])}`),
      bar(slice(Math.abs(changes[index] / changes[real[0]]), trend)),
    );
  });
  const [more, unsure] = [real.length - rows.length, changed.length - real.length];
  const rest = [
    more && `${counted(more, "more line")} changed`,
    unsure && `${counted(unsure, "line")} within sampling noise`,
  ];
  return [
    heading("What changed", `${signed(sum(changes), format)} ${selection.describe(state.view)}`),
    ...(rows.length
      ? rows
      : [nothing(unsure ? "No line has changed by more than sampling noise." : "No line has changed.")]),
    more + unsure > 0 && tableLink(scene, rest.filter(Boolean).join(", and ")),
  ];
}

/** @param {Scene} scene */
function drawLines(scene) {
  const comparison = changesOf(scene.selection, groupsOf(scene.selection, "line"), scene.state.view);
  byId("top-lines").classList.toggle("compared", comparison !== null);
  fill(byId("top-lines"), ...(comparison ? changedLines(scene, comparison) : topLines(scene)));
}

/**
 * @param {Scene} scene
 * @param {number} pid Of the scope that has the leak.
 * @param {number} rank
 */
function showLeak(scene, pid, rank) {
  const whole = { ...WHOLE_RUN, pid, thread: "", task: "", tags: "" };
  const height = heightOfLeak(new Selection(scene.report, { ...scene.state, ...whole }), rank);
  showPanel(scene, { ...whole, ...height, tab: "flame", focus: `leak:${rank}` });
}

/** @param {Scene} scene */
function drawLeaks(scene) {
  const { report, selection } = scene;
  const scope = selection.scope.leaks ? selection.scope : report.facts.scopes[0];
  if (!scope.leaks) return;
  const { verdicts, notes, isAlarming, count, sites } = scope.leaks;
  const rows = sites.map((site, rank) => {
    const xs = site.history.map((_, point) => point / (site.history.length - 1));
    const caller = site.caller > 0 && `from ${report.labels[site.caller].position}`;
    return button(
      { id: `leak-${rank}`, class: "leak" },
      () => showLeak(scene, scope.pid, rank),
      sparkline(xs, site.history, "grew"),
      placeOf(groupOfLabel(report.labels[site.label], "line"), [caller], [site.tag]),
      html("span", "rate", html("b", "grew", `+${site.rate}`), html("span", "", size(site.bytes))),
    );
  });
  const isOwn = selection.isWholeRun && !selection.isPartial && scope === selection.scope;
  const card = byId("leaks");
  card.hidden = Boolean(report.facts.run.lacks.peak);
  card.classList.toggle("alarm", isAlarming);
  fill(
    card,
    heading(isOwn ? "Leaks" : "Leaks in the whole run", verdicts[0]),
    ...rows,
    count > sites.length && html("p", "remark", `${count - sites.length} more: heaptide leaks lists them all`),
    ...[...verdicts.slice(1), ...notes].map((note) => html("p", "remark", capitalized(note))),
  );
}

/** @param {Scene} scene */
function drawResident({ report, selection }) {
  const { explanation } = selection;
  const card = byId("resident");
  if (!explanation) {
    const reason = selection.scope.fullest ? "It had not been examined yet." : "It was not examined in this run.";
    fill(card, heading("Resident memory", ""), nothing(reason));
    return;
  }
  const { bytes, timeNs, untouchedBytes } = explanation;
  const parts = explanation.parts.flatMap((part, index) => (part > 0 ? [{ part, index }] : []));
  parts.sort((a, b) => b.part - a.part);
  const items = parts.map(({ part, index }) =>
    html(
      "li",
      "",
      swatch(`part-${index}`),
      html("span", "", report.facts.parts[index]),
      html("b", "", size(part)),
      html("small", "", percent(share(part, bytes))),
    ),
  );
  fill(
    card,
    heading("Resident memory", `${size(bytes)} at ${duration(timeNs)}`),
    bar(...parts.map(({ part, index }) => slice(share(part, bytes), `part-${index}`))),
    html("ul", "parts", ...items),
    untouchedBytes >= bytes / 20 &&
      html("p", "remark", `Another ${size(untouchedBytes)} of heap was allocated but not in memory.`),
  );
}

/** @param {Scene} scene */
export function drawCards(scene) {
  drawLines(scene);
  drawLeaks(scene);
  drawResident(scene);
}
