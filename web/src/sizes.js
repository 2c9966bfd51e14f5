// The histogram of the sizes of all the blocks that were allocated.
import { bar, byId, fill, html, nothing, slice } from "./dom.js";
import { count, percent, share, size } from "./format.js";

/** @param {number} power */
const limitOf = (power) => size(2 ** power).replace(/\.0+ /, " ");

/** @param {import("./scene.js").Scene} scene */
export function drawSizes({ report, selection }) {
  const { sizes } = selection.scope;
  const panel = byId("sizes-panel");
  if (!sizes.length) return fill(panel, nothing("This capture has no sizes of blocks."));
  const [least, most] = [sizes[0].power, sizes[sizes.length - 1].power];
  const bins = Array.from({ length: most - least + 1 }, (_, index) => {
    const power = least + index;
    return sizes.find((bin) => bin.power === power) ?? { power, bytes: 0, count: 0 };
  });
  /** @type {(field: "count" | "bytes", format: (value: number) => string, colour: string) => HTMLElement[][]} */
  const cellsOf = (field, format, colour) => {
    const values = bins.map((bin) => bin[field]);
    const [total, highest] = [values.reduce((a, b) => a + b), Math.max(...values)];
    return values.map((value) => [
      html(
        "td",
        { class: value ? "figure" : "figure zero", "data-column": field, "data-value": value },
        value ? format(value) : "–",
      ),
      html("td", "figure remark part", value > 0 && percent(share(value, total))),
      html("td", "length", value > 0 && bar(slice(share(value, highest), colour))),
    ]);
  };
  const [counts, bytes] = [cellsOf("count", count, "layer-0"), cellsOf("bytes", size, "layer-1")];
  const rows = bins.map(({ power }, index) =>
    html(
      "tr",
      "",
      html("th", { class: "figure", scope: "row" }, `≤ ${limitOf(power)}`),
      ...counts[index],
      ...bytes[index],
    ),
  );
  const headings = [html("th", "figure", "Block size")];
  for (const name of ["Blocks", "Bytes"])
    headings.push(html("th", "figure", name), html("td", "part"), html("td", "length"));
  const estimate = report.facts.run.level === "sample" ? " Small blocks are estimated from samples." : "";
  const scope = selection.isWholeRun && !selection.isPartial ? "" : ", by all work over the whole run";
  return fill(
    panel,
    html("div", "tools", html("span", "remark", `All that was allocated${scope}.${estimate}`)),
    html("table", { id: "sizes" }, html("thead", "", html("tr", "", ...headings)), html("tbody", "", ...rows)),
  );
}
