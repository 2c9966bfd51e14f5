// What the search box finds.

/**
 * @typedef {import("./labels.js").Label} Label
 * @typedef {{ matches: (text: string) => boolean, isOfPaths: boolean, problem: string }} Search
 */

/**
 * A search is text that is found in any case, or a /regular expression/. `db.py:4` finds neither line 40 nor mongodb.py.
 * @param {string} typed
 * @returns {Search}
 */
export function searchOf(typed) {
  const wanted = typed.trim().toLowerCase();
  if (/^\/.+\/$/.test(wanted)) {
    const source = typed.trim().slice(1, -1);
    try {
      const pattern = new RegExp(source, "i");
      return { matches: (text) => pattern.test(text), isOfPaths: source.includes("/"), problem: "" };
    } catch (error) {
      const reason = String(error).replace(/^.*: /, "").toLowerCase();
      return { matches: () => false, isOfPaths: false, problem: `Not a regular expression: ${reason}` };
    }
  }
  const ending = /^[:/]/.test(wanted) ? wanted : `/${wanted}`;
  /** @type {Search["matches"]} */
  const matches = /:\d+$/.test(wanted)
    ? (text) => `/${text.toLowerCase()}`.endsWith(ending)
    : (text) => text.toLowerCase().includes(wanted);
  return { matches, isOfPaths: wanted.includes("/"), problem: "" };
}

/**
 * Whole paths count only for a search with a slash, since a project's name would be found in every one.
 * @param {Search} search
 * @param {Label} label
 * @param {import("./state.js").Grouping} by What the label stands for.
 */
export function finds({ matches, isOfPaths }, label, by) {
  const files = by === "package" ? [] : [label.file, ...(isOfPaths ? [label.path] : [])];
  const functions = by === "line" || by === "function" ? [label.function, label.name] : [];
  const lines = by === "line" ? [label.position, label.source, ...files.map((file) => `${file}:${label.line}`)] : [];
  return [label.package, ...files, ...functions, ...lines].some(matches);
}

/** @param {Search} search */
export const lackOf = (search) => search.problem || "Nothing matches";
