/** Rows as a spreadsheet puts them on the clipboard. index.html holds a copy of this script. */

/** A cell, and the tab or line break after it. Quotes are the cell's own unless they hold either. */
const CELL = /(?:"(?=(?:[^"\t\n]|"")*[\t\n])((?:[^"]|"")*)"|([^\t\n]*))([\t\n])/g;

/**
 * The cells of each row. A line break at the very end begins no row.
 * @param {string} pasted
 */
export function rowsIn(pasted) {
  const rows = /** @type {string[][]} */ ([[]]);
  for (const [, quoted, plain, end] of pasted.replace(/\n?$/, "\n").matchAll(CELL)) {
    rows[rows.length - 1].push(plain ?? quoted.replaceAll('""', '"'));
    if (end === "\n") rows.push([]);
  }
  return rows.slice(0, -1);
}

/**
 * With an apostrophe, if a spreadsheet would otherwise run the cell as a formula.
 * @param {string} cell
 */
export const asText = (cell) => cell.replace(/^(?=\s*[=+\-@＝＋－＠])/, "'");

/**
 * The text that a spreadsheet reads as these rows.
 * @param {string[][]} rows
 */
export function pasteable(rows) {
  /** @param {string} cell */
  const quoted = (cell) => (/^\s*"|[\t\n\r]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  return rows.map((cells) => `${cells.map(asText).map(quoted).join("\t")}\n`).join("");
}
