// Figures, written as src/base/units.c writes them.

/** @typedef {[name: string, scale: number, shownBelow: number]} Unit */

/** @type {Unit[]} */
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].map((name, index) => [name, 1024 ** index, 1000]);
/** @type {Unit[]} */
const DURATIONS = [
  ["ms", 1e6, 1000],
  ["s", 1e9, 120],
  ["min", 60e9, 120],
  ["h", 3600e9, 48],
  ["d", 86400e9, Infinity],
];
/** @type {Unit[]} */
const COUNTS = [
  ["million", 1e6, 1000],
  ["billion", 1e9, 1000],
  ["trillion", 1e12, Infinity],
];

/**
 * Like printf, and unlike toFixed, this rounds an exact half to the even digit.
 * @param {number} number
 * @param {number} decimals
 */
function fixed(number, decimals) {
  const isHalf = Math.abs(number * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  return (isHalf ? (2 * Math.round((number * scale) / 2)) / scale : number).toFixed(decimals);
}

/**
 * @param {Unit[]} units
 * @param {number} quantity
 */
function unitFor(units, quantity) {
  return units.find(([, scale, below]) => Math.abs(quantity) / scale < below - 0.5) ?? units[units.length - 1];
}

/**
 * @param {Unit[]} units
 * @param {number} quantity
 */
function figure(units, quantity) {
  const [name, scale] = unitFor(units, quantity);
  const number = quantity / scale;
  const decimals = scale === 1 ? 0 : Number(Math.abs(number) < 9.995) + Number(Math.abs(number) < 99.95);
  return `${fixed(number, decimals)} ${name}`;
}

/** @param {number} bytes */
export const size = (bytes) => figure(SIZES, bytes);

/** @param {number} ns */
export const duration = (ns) => (ns ? figure(DURATIONS, ns) : "0 s");

/**
 * A time that can be typed as it is shown, so with as many digits as it has.
 * @param {number} ns
 */
export function exactTime(ns) {
  const isExact = Math.round(parseFloat(duration(ns)) * unitFor(DURATIONS, ns)[1]) === ns;
  if (isExact) return duration(ns);
  return ns < 1e9 ? `${ns / 1e6} ms` : `${ns / 1e9} s`;
}

/** @param {{ from: number, to: number }} window */
export const exactSpan = ({ from, to }) => `${exactTime(from)} to ${exactTime(to)}`;

/** @param {number} number */
export const count = (number) => (number < 1e6 ? number.toLocaleString("en-US") : figure(COUNTS, number));

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) =>
  `${count(number)} ${noun}${number === 1 ? "" : /[sx]$/.test(noun) ? "es" : "s"}`;

/**
 * @param {number} part
 * @param {number} whole
 */
export const share = (part, whole) => (whole > 0 ? part / whole : 0);

/** @param {number} fraction */
export function percent(fraction) {
  if (fraction < 0.0005) return fraction > 0 ? "<0.1%" : "0%";
  return `${fixed(100 * fraction, Number(fraction < 0.0095))}%`;
}

/**
 * @param {number} change
 * @param {(value: number) => string} format
 */
export const signed = (change, format) =>
  change ? `${change > 0 ? "+" : "−"}${format(Math.abs(change))}` : "no change";

/** @typedef {{ value: number, text: string }} Tick */

/**
 * @param {number} from
 * @param {number} to
 * @param {number} step
 * @param {Unit} unit
 * @returns {Tick[]}
 */
function ticksEvery(from, to, step, [name, scale]) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.min(Math.floor(to / step) - first + 1, 100) }, (_, index) => {
    const value = (first + index) * step;
    return { value, text: value ? `${Number((value / scale).toPrecision(10))} ${name}` : "0" };
  });
}

/**
 * The least of 1, 2, 5, 10, 20 and so on that is no less than this.
 * @param {number} least
 */
function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * @param {number} most
 * @param {number} wanted About how many.
 */
export function sizeTicks(most, wanted) {
  const unit = unitFor(SIZES, most);
  return ticksEvery(0, most, Math.max(roundUp(most / wanted / unit[1]) * unit[1], 1), unit);
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} wanted About how many.
 */
export function timeTicks(from, to, wanted) {
  const unit = unitFor(DURATIONS, to);
  return ticksEvery(from, to, roundUp((to - from) / wanted / unit[1]) * unit[1], unit);
}
