/**
 * The way from a user's text to what a model reads, and from its outputs back to text:
 *
 *     clean → segment → look up → recase → protect → (search) → restore
 *
 * This follows kseq2seq's text/pipeline.py method by method. That file explains each rule.
 */

import { compiled, finds, rewrite } from "./patterns.js";

/** @import { Rules, Segment } from "./types.js" */

const PLACEHOLDERS = ["\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"];
const [OPEN, CLOSE, START, END] = "\ufde1\ufde2\ufde3\ufde4";
const PROTECTED = `${OPEN}[^${CLOSE}]*${CLOSE}`;

/** @type {Segment} */
const BLANK = {
  source: "",
  text: "",
  originals: [],
  isOrdered: false,
  casing: "",
  hasAddedStop: false,
  before: "",
  after: "",
  answer: "",
};

/** Applies one model's rules. */
export class Pipeline {
  /** @param {Rules} rules */
  constructor(rules) {
    this.rules = rules;
    this.known = new Set(rules.known);
    // A plain object would also answer for words such as "constructor".
    this.memory = new Map(Object.entries(rules.memory));
    this.glossary = new Map(Object.entries(rules.glossary));
    this.usualCase = new Map(Object.entries(rules.usual_case));
  }

  /**
   * The segments of a source. There is at least one.
   * @param {string} source
   * @returns {Segment[]}
   */
  segments(source) {
    const [text, tags] = this.#cleaned(source);
    let marked = rewrite(this.rules.segment, START + text + END);
    if (!marked.includes(START)) marked += START + END;
    const [firstGap, ...pieces] = marked.split(compiled(`[${START}${END}]`));
    const [first, ...others] = pieces.flatMap((piece, index) =>
      index % 2 ? [] : [this.#segment(piece, pieces[index + 1], tags)],
    );
    const answer = this.memory.get(text + tags); // The memory may have the source as a whole.
    if (answer) return [{ ...BLANK, source, answer }];
    return [{ ...first, before: unmarked(this.#withTerms(firstGap)) }, ...others];
  }

  /**
   * A segment's output with the source's case, its protected spans, and no added stop.
   * @param {Segment} segment
   * @param {string} output
   */
  restore({ answer, hasAddedStop, casing, originals, isOrdered }, output) {
    const { rules } = this;
    if (answer) return answer;
    if (hasAddedStop) output = rewrite(rules.remove_stop, output);
    if (!rules.recases_originals) output = this.#inCase(output, casing);
    if (originals.length) {
      const restored = withOriginals([...output], originals, isOrdered).join("");
      output = rewrite(rules.tidy, restored).normalize("NFC");
    }
    return rules.recases_originals ? this.#inCase(output, casing) : output;
  }

  /** @type {(output: string, casing: string) => string} */
  #inCase(output, casing) {
    if (casing === "title") return output.replace(compiled(this.rules.initials), upper);
    return casing === "upper" ? upper(output) : output;
  }

  /** @type {(source: string) => [text: string, tags: string]} */
  #cleaned(source) {
    const valid = source.replace(/\p{Surrogate}/gu, "?");
    const [text, tags] = this.rules.has_tags ? cutOffTags(valid) : [valid, ""];
    return [rewrite(this.rules.clean, text.normalize("NFC")), tags];
  }

  /** @type {(piece: string, gap: string, tags: string) => Segment} */
  #segment(piece, gap, tags) {
    const { rules } = this;
    const source = unmarked(piece);
    const marked = this.#withTerms(piece);
    const after = unmarked(this.#withTerms(gap));
    const [recased, casing] = this.#recased(marked);
    let [text, originals] = this.#hidden(recased);
    const answer = this.#answer(source, unmarked(recased), casing, tags);
    if (!finds(rules.readable, text)) {
      return { ...BLANK, source, answer, after: answer ? after : unmarked(marked) + after };
    }
    if (!rules.has_placeholders) [text, originals] = [unmarked(recased), []];
    const [sentence, hasAddedStop] = this.#asSentence(text);
    const isOrdered =
      originals.length >= PLACEHOLDERS.length || originals.some((x) => finds(rules.ordered, x));
    const details = { originals, isOrdered, casing, hasAddedStop };
    return { source, text: sentence + tags, ...details, before: "", after, answer };
  }

  /**
   * The memory's target for a segment as it was typed, or else as training would have it.
   * @type {(source: string, recased: string, casing: string, tags: string) => string}
   */
  #answer(source, recased, casing, tags) {
    const [text, hasAddedStop] = this.#asSentence(recased);
    return (
      this.memory.get(source + tags) ??
      this.restore({ ...BLANK, casing, hasAddedStop }, this.memory.get(text + tags) ?? "")
    );
  }

  /**
   * The text, begun and ended as training's sentences are, and whether that added a stop.
   * @type {(text: string) => [string, boolean]}
   */
  #asSentence(text) {
    const { opening, stop, unfinished } = this.rules;
    if (opening) text = text.replace(/^./su, opening === "upper" ? upper : lower);
    return stop && finds(unfinished, text) ? [text + stop, true] : [text, false];
  }

  /**
   * With each protected span that is a term of the glossary replaced by its translation.
   * @type {(marked: string) => string}
   */
  #withTerms(marked) {
    return marked.replace(compiled(PROTECTED), (span) => {
      const term = span.slice(1, -1);
      return OPEN + (this.glossary.get(term) ?? this.glossary.get(lower(term)) ?? term) + CLOSE;
    });
  }

  /**
   * The segment in the case that training had, and the case to give back to its output.
   * @type {(marked: string) => [string, string]}
   */
  #recased(marked) {
    const { rules, usualCase } = this;
    if (!rules.cased_word) return [marked, ""];
    const pattern = compiled(`${PROTECTED}|${rules.cased_word}`);
    const words = (marked.match(pattern) ?? []).filter((word) => word[0] !== OPEN);
    const unusual = words.filter((word, index) => {
      if (word.match(compiled(rules.unusual_case))?.[0] === word) return true;
      const isSentenceCase = index === 0 && !isShouted(word);
      return (
        !isSentenceCase && word !== lower(word) && word !== (usualCase.get(lower(word)) ?? word)
      );
    });
    // Where such words outnumber those in lower case, a capital is a style, and marks no name.
    const isStyled = unusual.length > words.filter((word) => word === lower(word)).length;
    const recased = marked.replace(pattern, (word) => {
      const usual = usualCase.get(lower(word));
      if (isStyled && word[0] !== OPEN) return usual ?? lower(word);
      const isStressed = isShouted(word) && [...word].length > 2;
      return word === lower(word) || isStressed ? (usual ?? word) : word;
    });
    const casing = isShouted(words.join("")) ? "upper" : "title";
    return [recased, isStyled && rules.initials ? casing : ""];
  }

  /**
   * The segment with a placeholder for each protected span or name, and those spans.
   * @type {(marked: string) => [string, string[]]}
   */
  #hidden(marked) {
    const { rules } = this;
    marked = marked.normalize(rules.normalization);
    if (rules.spans) {
      marked = marked.replace(compiled(`${PROTECTED}|${rules.spans}`), (span) => {
        const isNew = span[0] !== OPEN && !this.known.has(lower(span));
        return isNew && finds(rules.signs, span) ? OPEN + span + CLOSE : span;
      });
    }
    const originals = /** @type {string[]} */ ([]);
    const hidden = rewrite(rules.protect, marked).replace(compiled(PROTECTED), (span) => {
      originals.push(unmarked(span));
      return PLACEHOLDERS[(originals.length - 1) % PLACEHOLDERS.length];
    });
    return [unmarked(hidden), originals];
  }
}

/**
 * The restored outputs of a text's segments, with the gaps between them.
 * @type {(segments: Segment[], outputs: string[]) => string}
 */
export function joined(segments, outputs) {
  return segments.map(({ before, after }, index) => before + outputs[index] + after).join("");
}

/**
 * Tokens or characters, with each placeholder replaced by what it stands for.
 * @type {(tokens: string[], originals: string[], inOrder: boolean) => string[]}
 */
export function withOriginals(tokens, originals, inOrder) {
  const waiting = [...originals];
  return tokens.map((token) => {
    const number = PLACEHOLDERS.indexOf(token);
    if (number < 0) return token;
    return inOrder ? (waiting.shift() ?? "") : (originals[number] ?? token);
  });
}

/**
 * What stands before a source's first tab, and the rest, which begins with that tab.
 * @type {(source: string) => [text: string, tags: string]}
 */
export function cutOffTags(source) {
  const [text] = source.split("\t", 1);
  return [text, source.slice(text.length)];
}

/** @param {string} text */
const lower = (text) => text.toLowerCase();

/** @param {string} text */
const upper = (text) => text.toUpperCase();

/** @param {string} word */
const isShouted = (word) => [...word].length > 1 && word === upper(word) && word !== lower(word);

/** @param {string} text */
const unmarked = (text) => text.replaceAll(OPEN, "").replaceAll(CLOSE, "");
