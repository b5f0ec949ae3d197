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

/** What only numbers or names a row: `1.`, `b)`, `iv.`, a bullet, `s017` or `menu_open`. */
const LABEL = /^(?:\(?(?:[a-z]|[ivx]+)[.)]|[^\p{L}\p{N}]*|\S*[0-9_]\S*)$/iu;

/**
 * The columns that hold tags, and the first of the others that holds about as much text as any.
 * @param {string[][]} rows
 * @param {RegExp} letter A letter of the sources' scripts. Cells that have one count twice.
 * @param {(cell: string) => boolean[]} areKnown For each tag in a cell, whether the model knows it.
 */
export function columnsOf(rows, letter, areKnown) {
  const width = rows.reduce((most, cells) => Math.max(most, cells.length), 0);
  const columns = [...Array(width).keys()].map((at) => rows.map((row) => row[at]?.trim() ?? ""));
  const tags = [...columns.keys()].filter((at) => {
    const known = columns[at].flatMap(areKnown);
    // The numbers 1, 2 and 3 of a list are also the tags for the persons of a verb.
    const isNumbering = at === 0 && columns[at].every((cell) => /^\(?\d*[.)]?$/.test(cell));
    const areTags = known.length > 0 && 2 * known.filter(Boolean).length >= known.length;
    return width > 1 && areTags && !isNumbering;
  });
  const scores = columns.map((cells, at) => {
    const texts = cells.filter((cell) => !LABEL.test(cell));
    return tags.includes(at) ? -1 : texts.length + texts.filter((x) => letter.test(x)).length;
  });
  const text = scores.findIndex((score) => score >= 0.6 * Math.max(...scores));
  return { width, tags, text: Math.max(text, 0) };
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
