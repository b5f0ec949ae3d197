/**
 * The way from a user's text to what a model reads, and from its outputs back to text:
 *
 *     clean → segment → look up → recase → protect → (search) → restore
 *
 * This follows kseq2seq's text/pipeline.py method by method. That file explains each rule.
 */

import { compiled, finds, rewrite } from "./patterns.js";
import { clean } from "./tokenizer.js";

/** @import { Answers, Rules, Segment } from "./types.js" */

const PLACEHOLDERS = ["\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"];
const [OPEN, CLOSE, START, END] = "\ufde1\ufde2\ufde3\ufde4";
const PROTECTED = `${OPEN}[^${CLOSE}]*${CLOSE}`;
const WHITE = "[\\t-\\r\\x1c-\\x20\\x85\\p{Z}]"; // What Python counts as white space.
const LEADING = RegExp(`^${WHITE}*`, "u");
const UP_TO_TRAILING = RegExp(`^[^]*[^${WHITE.slice(1)}`, "u");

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
  answers: [],
  answer: "",
  isLost: false,
};

/** Applies one model's rules. */
export class Pipeline {
  /** @param {Rules} rules */
  constructor(rules) {
    this.rules = rules;
    this.known = new Set(rules.known);
    // A plain object would also answer for words such as "constructor".
    this.memory = rules.memory.map((table) => new Map(Object.entries(table).map(withSortedTags)));
    this.glossary = new Map(Object.entries(rules.glossary));
    this.usualCase = new Map(Object.entries(rules.usual_case));
  }

  /**
   * The segments of a source. There is at least one.
   * @param {string} source
   * @returns {Segment[]}
   */
  segments(source) {
    const valid = source.match(UP_TO_TRAILING) ? source.replace(/\p{Surrogate}/gu, "?") : "";
    if (!this.rules.has_tags) return this.#segments(valid, "");
    const sources = valid.match(/[^\t]*\t[^\n]*|[^\t]+/g) ?? [""];
    return sources
      .map(cutOffTags)
      .flatMap(([text, tags]) => this.#segments(text, rewrite(this.rules.separate_tags, tags)));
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
    if (casing === "title") return output.replace(compiled(this.rules.initials), this.#upper);
    return casing === "upper" ? this.#upper(output) : output;
  }

  /** @param {string} text */
  #lower = (text) => lower(rewrite(this.rules.before_lower, text));

  /** @param {string} text */
  #upper = (text) => upper(rewrite(this.rules.before_upper, text));

  /**
   * The segments of one text and its tags. The white space at its ends is a part of the gaps.
   * @type {(typed: string, tags: string) => Segment[]}
   */
  #segments(typed, tags) {
    const before = typed.match(LEADING)?.[0] ?? "";
    const end = typed.match(UP_TO_TRAILING)?.[0].length ?? typed.length;
    const text = rewrite(this.rules.clean, typed.slice(before.length, end).normalize("NFC"));
    let marked = rewrite(this.rules.segment, START + text + END);
    if (!marked.includes(START)) marked += START + END;
    const [firstGap, ...pieces] = marked.split(compiled(`[${START}${END}]`));
    let found = pieces.flatMap((piece, index) =>
      index % 2 ? [] : [this.#segment(piece, pieces[index + 1], tags)],
    );
    const whole = this.#answers(text, tags); // The memory may have the text as a whole.
    if (whole.answer) found = [{ ...BLANK, source: text, ...whole, before }];
    else found[0].before = before + unmarked(this.#withTerms(firstGap));
    found[found.length - 1].after += typed.slice(end);
    return found;
  }

  /** @type {(piece: string, gap: string, tags: string) => Segment} */
  #segment(piece, gap, tags) {
    const { rules } = this;
    const source = unmarked(piece);
    const marked = this.#withTerms(piece);
    const after = unmarked(this.#withTerms(gap));
    const [recased, casing] = this.#recased(marked);
    let [text, originals] = this.#hidden(recased);
    const segment = { ...BLANK, source, after, ...this.#answers(source, tags) };
    if (!finds(rules.readable, text)) {
      if (segment.answer || !source) return segment;
      const isKept = rules.keeps_unreadable || marked.includes(OPEN);
      return isKept
        ? { ...segment, after: unmarked(marked) + after }
        : { ...segment, isLost: true };
    }
    if (!rules.has_placeholders) [text, originals] = [unmarked(recased), []];
    const [sentence, hasAddedStop] = this.#asSentence(text);
    const isOrdered =
      originals.length >= PLACEHOLDERS.length || originals.some((x) => finds(rules.ordered, x));
    return { ...segment, text: sentence + tags, originals, isOrdered, casing, hasAddedStop };
  }

  /**
   * What the memory has for a text as it was typed, or else for its usual form.
   * @type {(text: string, tags: string) => Pick<Segment, "answers" | "answer">}
   */
  #answers(text, tags) {
    const [recased, casing] = this.#recased(text);
    const [usual, hasAddedStop] = this.#asSentence(recased);
    /** @type {(answer: Answers[0]) => Answers[0]} */
    const restored = ([target, share]) => [
      this.restore({ ...BLANK, casing, hasAddedStop }, target),
      share,
    ];
    for (const table of this.memory) {
      const answers = table.get(key(text, tags)) ?? table.get(key(usual, tags))?.map(restored);
      if (answers) return { answers, answer: answers[0][0] };
    }
    return { answers: [], answer: "" };
  }

  /**
   * The text, begun and ended as training's sentences are, and whether that added a stop.
   * @type {(text: string) => [string, boolean]}
   */
  #asSentence(text) {
    const { opening, stop, unfinished } = this.rules;
    if (opening) text = text.replace(/^./su, opening === "upper" ? this.#upper : this.#lower);
    return stop && finds(unfinished, text) ? [text + stop, true] : [text, false];
  }

  /**
   * With each protected span that is a term of the glossary replaced by its translation.
   * @type {(marked: string) => string}
   */
  #withTerms(marked) {
    return marked.replace(compiled(PROTECTED), (span) => {
      const term = span.slice(1, -1);
      return (
        OPEN + (this.glossary.get(term) ?? this.glossary.get(this.#lower(term)) ?? term) + CLOSE
      );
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
      const small = this.#lower(word);
      return !isSentenceCase && word !== small && word !== (usualCase.get(small) ?? word);
    });
    // Where such words outnumber those in lower case, a capital is a style, and marks no name.
    const isStyled = unusual.length > words.filter((word) => word === lower(word)).length;
    const recased = marked.replace(pattern, (word) => {
      const usual = usualCase.get(this.#lower(word));
      if (isStyled && word[0] !== OPEN) return usual ?? this.#lower(word);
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

/**
 * The different tags in the rest of a source, sorted.
 * @param {string} rest
 */
export const tagsOf = (rest) =>
  [...new Set(rest.split(/[;\t]/).flatMap((tag) => clean(tag, "NFC") || []))].sort();

/**
 * What a memory keeps a cleaned text under. The order and the spacing of tags do not matter.
 * @type {(text: string, tags: string) => string}
 */
const key = (text, tags) => [text, ...tagsOf(tags)].join("\t");

/**
 * An entry of a memory, under the key that `key` gives. Python sorts some characters otherwise.
 * @type {(entry: [string, Answers]) => [string, Answers]}
 */
const withSortedTags = ([source, answers]) => [key(...cutOffTags(source)), answers];

/** @param {string} text */
const lower = (text) => text.toLowerCase();

/** @param {string} text */
const upper = (text) => text.toUpperCase();

/** @param {string} word */
const isShouted = (word) => [...word].length > 1 && word === upper(word) && word !== lower(word);

/** @param {string} text */
const unmarked = (text) => text.replaceAll(OPEN, "").replaceAll(CLOSE, "");
