/** Text to ids and back: by words, by characters, or by SentencePiece's byte-pair encoding. */

/** @import { Side } from "./types.js" */

const UNK = 1;
const SPECIAL_TOKENS = 4;

/** One side's tokenizer. In a vocabulary of subwords, the 256 bytes follow the special tokens. */
export class Tokenizer {
  /** @param {Side} side */
  constructor(side) {
    this.side = side;
    this.firstTextId = SPECIAL_TOKENS + (side.kind === "subword" ? 256 : 0);
    const tokens = side.vocabulary.slice(this.firstTextId);
    this.idOf = new Map(tokens.map((token, index) => [token, this.firstTextId + index]));
  }

  /** @type {(text: string) => number[]} */
  encode(text) {
    const { kind, lowercase, normalization, only_case } = this.side;
    text = clean(lowercase ? text.toLowerCase() : text, normalization);
    if (kind === "subword") {
      const words = `▁${text.replaceAll(" ", "▁")}`.replace(/▁+$/, "").split(/(?=▁)/);
      return words.flatMap((word) => this.#subwords(word));
    }
    if (only_case) text = only_case === "lower" ? text.toLowerCase() : text.toUpperCase();
    const tokens = kind === "word" ? text.split(" ").filter(Boolean) : [...text];
    return tokens.map((token) => this.idOf.get(token) ?? UNK);
  }

  /** @type {(ids: number[]) => string} */
  decode(ids) {
    const { kind, vocabulary, normalization } = this.side;
    let text = ids.map((id) => vocabulary[id]).join(kind === "word" ? " " : "");
    if (kind === "subword") {
      const bytes = ids.flatMap((id) =>
        id < this.firstTextId ? id - SPECIAL_TOKENS : utf8(vocabulary[id].replaceAll("▁", " ")),
      );
      text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(bytes));
    }
    return clean(text, normalization && "NFC");
  }

  /**
   * Merges neighbours again and again, always the pair that was learned first: it has the lowest id.
   * A character that the vocabulary lacks is spelled in bytes.
   * @type {(word: string) => number[]}
   */
  #subwords(word) {
    const pieces = [...word];
    while (true) {
      const ids = pieces.slice(1).map((next, at) => this.idOf.get(pieces[at] + next) ?? Infinity);
      const lowest = ids.reduce((a, b) => Math.min(a, b), Infinity);
      if (lowest === Infinity) break;
      const at = ids.indexOf(lowest);
      pieces.splice(at, 2, pieces[at] + pieces[at + 1]);
    }
    return pieces.flatMap(
      (piece) => this.idOf.get(piece) ?? utf8(piece).map((byte) => SPECIAL_TOKENS + byte),
    );
  }
}

/**
 * In this normal form, if any, and with single spaces. White space is what Python takes for it.
 * @type {(text: string, normalization: string | null) => string}
 */
export function clean(text, normalization) {
  const normalized = normalization ? text.normalize(normalization) : text;
  // biome-ignore lint/suspicious/noControlCharactersInRegex: These count as white space.
  const words = normalized.split(/[\p{White_Space}\0\x1c-\x1f]+/u);
  return words.filter(Boolean).join(" ");
}

/** @param {string} text */
const utf8 = (text) => [...new TextEncoder().encode(text)];
