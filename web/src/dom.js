// Builds elements. A string among their children is always text.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 */

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes | string} attributes A string is the class.
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes))
    if (value !== undefined && value !== "") element.setAttribute(name, String(value));
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * The id lets the focus find its way back when the page is drawn again.
 * @param {Attributes & { id: string }} attributes
 * @param {() => void} act
 * @param {Child[]} children
 */
export function button(attributes, act, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", act);
  return element;
}

/**
 * Names a part of the selection, and takes it back.
 * @param {string} id
 * @param {string} title
 * @param {string} text
 * @param {() => void} undo
 */
export const chip = (id, title, text, undo) =>
  button({ id, class: "chip", title }, undo, html("span", "", text), html("span", { "aria-hidden": true }, "×"));

/**
 * @template {string} T
 * @typedef {{ value: T, text: string, title?: string, isDisabled?: boolean }} Choice
 */

/**
 * A row of buttons, of which one is pressed.
 * @template {string} T
 * @param {string} name
 * @param {Choice<T>[]} choices
 * @param {string} chosen
 * @param {(value: T) => void} choose
 */
export function switcher(name, choices, chosen, choose) {
  const buttons = choices.map(({ value, text, title, isDisabled }) =>
    button(
      { id: `${name}-${value}`, title, "aria-pressed": value === chosen, "aria-disabled": isDisabled },
      () => isDisabled || choose(value),
      text,
    ),
  );
  return html("div", { class: "switcher", role: "group", "aria-label": name }, ...buttons);
}

/**
 * @template {string} T
 * @param {string} name
 * @param {Choice<T>[]} choices
 * @param {string} chosen
 * @param {(value: T) => void} choose
 */
export function menu(name, choices, chosen, choose) {
  const options = choices.map(({ value, text }) => new Option(text, value, false, value === chosen));
  const element = html("select", { id: name, "aria-label": name }, ...options);
  element.addEventListener("change", () => choose(choices[element.selectedIndex].value));
  return element;
}

/**
 * @param {string} text
 * @param {Child} control
 */
export const labelled = (text, control) => html("span", "labelled", text, control);

/** Stands where a card or a panel would be empty. */
export const nothing = (text = "Nothing was recorded here.") => html("p", "nothing", text);

/** @param {string} colour A variable of theme.css. */
export const swatch = (colour) => html("span", { class: "swatch", style: `--colour:var(--${colour})` });

/**
 * @param {number} fraction
 * @param {string} colour
 */
export const slice = (fraction, colour) =>
  html("span", { style: `width:${100 * Math.min(Math.max(fraction, 0), 1)}%;--colour:var(--${colour})` });

/** @param {Child[]} slices */
export const bar = (...slices) => html("span", "bar", ...slices);

/**
 * @param {number[]} xs From 0 to 1.
 * @param {ArrayLike<number>} values
 * @param {string} colour
 */
export function sparkline(xs, values, colour) {
  const most = xs.reduce((high, _, index) => Math.max(high, values[index]), 1);
  const points = xs.map((x, index) => `${(100 * x).toFixed(1)},${(21 - (20 * values[index]) / most).toFixed(1)}`);
  return svg(
    "svg",
    { class: "sparkline", viewBox: "0 0 100 22", preserveAspectRatio: "none", style: `--colour:var(--${colour})` },
    svg("polygon", { points: `${100 * xs[0]},22 ${points.join(" ")} ${100 * xs[xs.length - 1]},22` }),
    svg("polyline", { points: points.join(" ") }),
  );
}

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * Gives the keyboard's place to a row of a table, when the button that had it has gone.
 * @param {Element | null | undefined} row
 */
export function focusRow(row) {
  if (!(row instanceof HTMLElement)) return;
  row.tabIndex = -1;
  (row.querySelector("button") ?? row).focus();
}
