// The answer: the lines that own the most, those that keep growing, and what resident memory is made of.
import { sum } from "./cells.js";
import { changesOf, trendOf } from "./comparison.js";
import { bar, button, byId, fill, html, nothing, slice, sparkline, swatch } from "./dom.js";
import { counted, duration, percent, share, signed, size } from "./format.js";
import { groupsOf, largestFirst } from "./groups.js";
import { layersOf } from "./history.js";
import { follow } from "./scene.js";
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
 * @param {string} aside
 */
function placeOf({ title, detail, source }, aside) {
  return html(
    "span",
    "place",
    html("span", "where", html("b", "", title), " ", detail, aside && html("span", "aside", aside)),
    source && html("code", { title: source }, source),
  );
}

/**
 * @param {Scene} scene
 * @param {number} index Of the line's group.
 * @param {string} origin
 * @param {HTMLElement[]} amount
 */
function lineRow(scene, index, origin, ...amount) {
  const group = groupsOf(scene.selection, "line").all[index];
  const place = placeOf(group, origin && `in ${origin}`);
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
function tableLink({ change }, text) {
  const showTable = () => {
    change({ tab: "table", by: "line", search: "", sort: "" });
    byId("detail").scrollIntoView({ block: "start" });
  };
  return button({ id: "top-rest", class: "link" }, showTable, text);
}

/** @param {Scene} scene */
function topLines(scene) {
  const { state, selection } = scene;
  const format = formatOf(state.view);
  const groups = groupsOf(selection, "line");
  const values = selection.values("owners", state.view).bytes;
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
    return lineRow(scene, index, originOf(index), ...amount, bar(slice(fraction, colourOf(index))));
  });
  const hasOwn = shown.some((index) => groups.all[index].label?.kind === "own");
  return [
    heading(hasOwn ? "Your top lines" : "Top lines", `${format(total)} ${selection.describe(state.view)}`),
    ...(rows.length ? rows : [nothing()]),
    others.length > 0 && tableLink(scene, `${format(sum(others))} in ${counted(others.length, "more line")}`),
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

/** @param {Scene} scene */
function drawLeaks(scene) {
  const { report, selection } = scene;
  const leaks = selection.scope.leaks ?? report.facts.scopes[0].leaks;
  if (!leaks) return;
  const { isJudged, isBrief, count, bytesPerMinute, unexplainedBytesPerMinute, unsureCount, sites } = leaks;
  const groups = groupsOf(selection, "line");
  const rows = sites.map((site, rank) => {
    const group = groups.all[groups.indexOf(site.label)];
    const xs = site.history.map((_, point) => point / (site.history.length - 1));
    return button(
      { id: `leak-${rank}`, class: "leak" },
      () => {
        scene.change({ view: "end", at: null }, true);
        follow(scene, group);
      },
      sparkline(xs, site.history, "grew"),
      placeOf(group, site.caller ? `from ${report.labels[site.caller].position}` : ""),
      html("span", "rate", html("b", "grew", `+${size(site.bytesPerMinute)}/min`), html("span", "", size(site.bytes))),
    );
  });
  const scope = selection.isWholeRun && !selection.thread && selection.scope.leaks ? "" : ", in the whole run";
  const finding = unsureCount ? `${counted(unsureCount, "line")} may be growing` : "no line keeps growing";
  const verdict = isJudged ? finding : "the run is too short to tell";
  const card = byId("leaks");
  card.hidden = Boolean(report.facts.run.lacks.peak);
  card.classList.toggle("alarm", count > 0 || unexplainedBytesPerMinute > 0);
  fill(
    card,
    count
      ? heading("Growing leaks", `${counted(count, "line")}, +${size(bytesPerMinute)}/min${scope}`)
      : heading("Leaks", verdict + (isJudged ? scope : "")),
    ...rows,
    count > sites.length && html("p", "remark", `${count - sites.length} more: heaptide leaks lists them all`),
    unexplainedBytesPerMinute > 0 &&
      html("p", "remark", `Resident memory grows by ${size(unexplainedBytesPerMinute)}/min that no line explains.`),
    count > 0 && isBrief && html("p", "remark", "In so short a run, a batch job's growth looks the same."),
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
