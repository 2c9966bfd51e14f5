// Paints the flame graph's tiles on its canvas.
import { trendOf } from "./comparison.js";
import { ROW_HEIGHT } from "./flame_layout.js";
import { counted, signed } from "./format.js";

/**
 * @typedef {import("./flame_layout.js").Tile} Tile
 * @typedef {object} Look
 * @property {import("./labels.js").Label[]} labels
 * @property {"bytes" | "base"} measure
 * @property {(value: number) => string} format
 * @property {((label: number) => boolean) | null} matches
 * @property {number} fullChange The change that gets the strongest colour, or 0 if nothing is compared.
 */

const [PADDING, SPACE] = [6, 9];
const [WIDTH_FOR_TEXT, WIDTH_FOR_FIGURE, WIDTH_FOR_POSITION] = [28, 150, 260];

/**
 * Neighbours of one kind are told apart by a shade that follows from their package.
 * @param {string} text
 */
function shadeOf(text) {
  let hash = 0;
  for (let index = 0; index < text.length; index++) hash = (hash * 31 + text.charCodeAt(index)) % 1009;
  return 1 - 0.11 * (hash % 4);
}

/** @param {import("./tree.js").Box} lot */
export const nameOfLot = (lot) => counted(lot.children().length, "narrow box");

/**
 * @param {import("./tree.js").Box} box
 * @param {(label: number) => boolean} matches
 */
function hasMatchWithin(box, matches) {
  const unseen = [box];
  for (const next of unseen) {
    if (matches(next.label)) return true;
    for (const child of next.children()) unseen.push(child);
  }
  return false;
}

class Painter {
  #context;
  #look;
  #font = "";
  #style = getComputedStyle(document.documentElement);
  /** @type {Map<string, string>} */
  #variables = new Map();

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Look} look
   */
  constructor(context, look) {
    this.#context = context;
    this.#look = look;
  }

  /** @param {string} name */
  #variable(name) {
    if (!this.#variables.has(name)) this.#variables.set(name, this.#style.getPropertyValue(`--${name}`));
    return this.#variables.get(name) ?? "";
  }

  /**
   * @param {Tile} tile
   * @param {string} colour
   * @param {number} opacity
   */
  #fill({ x, width, row }, colour, opacity) {
    const context = this.#context;
    const left = Math.round(x);
    context.fillStyle = this.#variable(colour);
    context.globalAlpha = opacity;
    context.beginPath();
    context.roundRect(left, row * ROW_HEIGHT, Math.round(x + width) - left - 1, ROW_HEIGHT - 1, width > 8 ? 3 : 0);
    context.fill();
  }

  /** @param {Tile} tile */
  #hatch({ x, width, row }) {
    const context = this.#context;
    const top = row * ROW_HEIGHT;
    context.save();
    context.clip();
    context.strokeStyle = this.#variable("hatch");
    context.beginPath();
    for (let left = x - ROW_HEIGHT; left < x + width; left += 6) {
      context.moveTo(left, top + ROW_HEIGHT);
      context.lineTo(left + ROW_HEIGHT, top);
    }
    context.stroke();
    context.restore();
  }

  /**
   * @param {string} text
   * @param {string} font
   */
  #widthOf(text, font) {
    if (this.#font !== font) this.#context.font = this.#variable((this.#font = font));
    return this.#context.measureText(text).width;
  }

  /**
   * As much of the text as fits, or nothing if that is less than `least` characters.
   * @param {string} text
   * @param {string} font
   * @param {number} room
   * @param {number} least
   */
  #cut(text, font, room, least) {
    if (room <= 0) return "";
    let [shown, length] = [text, text.length];
    for (let width; (width = this.#widthOf(shown, font)) > room; shown = `${text.slice(0, length)}…`) {
      length = Math.min(length - 1, Math.floor((length * room) / width));
      if (length < least) return "";
    }
    return shown;
  }

  /**
   * Namespaces and classes are the first part of a name to go.
   * @param {string} name
   * @param {number} room
   */
  #shorten(name, room) {
    const parts = name.split(name.includes("::") ? /(?<=::)/ : /^[\w.]+$/.test(name) ? /(?<=\.)/ : /$/);
    const shorter = [name, parts.slice(-2).join("")].find((text) => this.#widthOf(text, "box-name") <= room);
    return shorter ?? this.#cut(parts[parts.length - 1], "box-name", room, 2);
  }

  /**
   * Writes the name, and then as much as fits of the figures, the position and the source.
   * @param {Tile} tile
   * @param {string} trend
   * @param {number} strength
   */
  #write({ box, x, width, row }, trend, strength) {
    const { labels, measure, format } = this.#look;
    const label = labels[box.label];
    let left = Math.round(x) + PADDING;
    const room = () => x + width - PADDING - left;
    /** @type {(text: string, font: string, opacity: number, least?: number) => void} */
    const put = (text, font, opacity, least = Infinity) => {
      const shown = this.#cut(text, font, room(), least);
      if (!shown) return;
      this.#context.globalAlpha = opacity * strength;
      this.#context.fillText(shown, left, row * ROW_HEIGHT + 15);
      left += this.#widthOf(shown, font) + SPACE;
    };
    this.#context.fillStyle = this.#variable("box-ink");
    const isModule = label.name === "<module>";
    const name = isModule ? (label.kind === "own" ? label.position : label.leaf) : label.name + label.inner;
    const figure = format(box[measure]);
    const reserved = width < WIDTH_FOR_FIGURE ? 0 : this.#widthOf(figure, "box-text") + SPACE;
    const title = box.range ? nameOfLot(box) : name;
    put(this.#shorten(box.parent ? title : "All", room() - reserved), "box-name", 1);
    put(figure, "box-text", 1);
    if (trend !== "unsure") put(signed(box.bytes - box.base, format), "box-name", 1);
    if (name !== label.position && (!label.source || room() > WIDTH_FOR_POSITION))
      put(label.position, "box-text", 0.75);
    put(label.source, "box-code", 0.9, 8);
  }

  /** @param {Tile} tile */
  paint(tile) {
    const { labels, matches, fullChange } = this.#look;
    const { box } = tile;
    const label = labels[box.label];
    const isMatch = matches?.(box.label);
    const strength = tile.isAbove || (matches && !isMatch) ? 0.45 : 1;
    const change = box.bytes - box.base;
    const trend = fullChange ? trendOf(change, box.variance) : "unsure";
    if (tile.isNarrow) {
      this.#fill(tile, matches && hasMatchWithin(box, matches) ? "match" : "marker", 0.6);
      return;
    }
    if (isMatch) this.#fill(tile, "match", 1);
    else if (fullChange) this.#fill(tile, "marker", strength);
    else this.#fill(tile, label.kind, strength * (label.kind === "own" ? 1 : shadeOf(label.package)));
    if (!isMatch && trend !== "unsure")
      this.#fill(tile, `${trend}-box`, strength * Math.min(0.15 + Math.sqrt(Math.abs(change) / fullChange), 1));
    if (label.kind === "folded") this.#hatch(tile);
    if (tile.width >= WIDTH_FOR_TEXT) this.#write(tile, trend, strength < 1 ? 0.7 : 1);
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Tile[][]} rows
 * @param {number} width
 * @param {Look} look
 */
export function paint(canvas, rows, width, look) {
  const [height, scale] = [rows.length * ROW_HEIGHT, Math.min(devicePixelRatio, 2)];
  canvas.width = Math.round(width * scale);
  canvas.height = Math.round(height * scale);
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  if (!context) return;
  context.scale(scale, scale);
  const painter = new Painter(context, look);
  for (const tile of rows.flat()) painter.paint(tile);
}
