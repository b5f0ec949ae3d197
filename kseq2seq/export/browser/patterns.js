/** Reads the rules' regular expressions, which are written in Python's dialect. */

/** @typedef {[pattern: string, replacement: string][]} Rewrites */

/** An escape, a class of characters, a count such as {1,8}, or any other character. */
const PART = /\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|./gsu;

/** In the rules, \s knows only ASCII. */
const SPACES = "\\t-\\r ";

/** @type {Map<string, RegExp>} */
const cache = new Map();

/**
 * The pattern as a global RegExp that matches whole code points.
 * @param {string} pattern It may begin with (?s), so that a dot matches a line break too.
 */
export function compiled(pattern) {
  let regExp = cache.get(pattern);
  if (!regExp) {
    const body = pattern.replace(/^\(\?s\)/, "");
    regExp = new RegExp(
      body.replace(PART, (part) => adapted(part, body !== pattern)),
      "gu",
    );
    cache.set(pattern, regExp);
  }
  return regExp;
}

/**
 * One part of a pattern, as JavaScript must spell it to mean the same.
 * @param {string} part
 * @param {boolean} dotMatchesAll
 */
function adapted(part, dotMatchesAll) {
  if (part[0] === "[") {
    const inside = part.slice(1, -1).replace(/\\.|\]/gsu, (x) => (x === "\\s" ? SPACES : plain(x)));
    return `[${inside}]`;
  }
  if (part === ".") return dotMatchesAll ? "[^]" : "[^\\n]";
  if (part === "$") return "(?=\\n?$)";
  if (part === "\\A") return "^";
  if (part === "\\s") return `[${SPACES}]`;
  if (part === "\\S") return `[^${SPACES}]`;
  return part === "{}" ? "\\{\\}" : plain(part.replace("{,", "{0,"));
}

/**
 * Python takes any escaped symbol for itself, and a lone bracket too. JavaScript refuses most.
 * @param {string} part
 */
function plain(part) {
  const symbol = part.match(/^(?:\\(\W)|([\]{}]))$/u);
  return symbol ? `\\u{${(symbol[1] ?? symbol[2]).codePointAt(0)?.toString(16)}}` : part;
}

/**
 * Whether the text holds a match.
 * @param {string} pattern
 * @param {string} text
 */
export function finds(pattern, text) {
  return text.search(compiled(pattern)) >= 0;
}

/**
 * The text after each of the rewrites in turn. In a replacement, \1 is a group, and \0 the match.
 * @param {Rewrites} rewrites
 * @param {string} text
 */
export function rewrite(rewrites, text) {
  for (const [pattern, replacement] of rewrites) {
    text = text.replace(compiled(pattern), (...groups) =>
      replacement.replace(/\\(\d)/g, (_, number) => groups[number] ?? ""),
    );
  }
  return text;
}
