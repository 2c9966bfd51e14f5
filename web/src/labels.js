// The places in the code, and what stands for those that were folded.

/** In the order of enum kind in src/report/page/labels.c. Each is a colour of theme.css too. */
const KINDS = ["marker", "own", "library", "native", "runtime", "folded"];

/** In the order of enum ht_grouping. */
const UNITS = ["line", "function", "file", "package"];

export const FOLDED = 1;

/**
 * @typedef {object} Label
 * @property {string} name The function as people would say it.
 * @property {string} inner Such as " <genexpr>", which the name leaves out.
 * @property {string} function
 * @property {string} position Such as db.py:40.
 * @property {string} path
 * @property {string} file
 * @property {string} package
 * @property {string} source
 * @property {string} leaf What to call it where it did the allocating.
 * @property {number} line
 * @property {string} kind
 * @property {string} unit Unless this is "line", it stands for the folded rest of its function, file or package.
 * @property {number} functionGroup
 * @property {number} fileGroup
 *
 * @typedef {Record<string, { name: string, lines: Record<number, string | undefined> } | undefined>} Notebook
 *   Its cells, by their paths. They are in no file, so %%heaptide adds their text.
 */

/**
 * @param {import("./bundle.js").Bundle} bundle
 * @param {Notebook} notebook
 * @returns {Label[]}
 */
export function readLabels(bundle, notebook) {
  const texts = bundle.text("texts").split("\n");
  const [name, full, position, path, file, pack, source, leaf, line, kind, unit, functionGroup, fileGroup] =
    "name function position path file package source leaf line kind unit functionGroup fileGroup"
      .split(" ")
      .map((field) => bundle.steps(`labels.${field}`));
  return Array.from(name, (_, id) => {
    const label = {
      name: texts[name[id]],
      inner: /\.(<\w+(?:comp|expr)>)$/.exec(texts[full[id]])?.[1].replace("<", " <") ?? "",
      function: texts[full[id]],
      position: texts[position[id]],
      path: texts[path[id]],
      file: texts[file[id]],
      package: texts[pack[id]],
      source: texts[source[id]],
      leaf: texts[leaf[id]],
      line: line[id],
      kind: KINDS[kind[id]],
      unit: UNITS[unit[id]],
      functionGroup: functionGroup[id],
      fileGroup: fileGroup[id],
    };
    const cell = Object.hasOwn(notebook, label.path) && notebook[label.path];
    if (!cell) return label;
    const names = { path: cell.name, file: cell.name, package: cell.name, position: `${cell.name}:${label.line}` };
    return { ...label, ...names, source: cell.lines[label.line] ?? "" };
  });
}
