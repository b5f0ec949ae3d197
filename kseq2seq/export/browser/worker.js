/**
 * Runs the model for index.html, in a thread of its own, and answers as the server's /explain does.
 *
 * While it loads, it posts `{ bytes }`, and then `{ exportId }` or `{ error }`. Each message to it
 * comes with a port for the reply. A text gets `{ explanation }`, a list of texts gets `{ outputs }`
 * as from the server's /rows, and either may get `{ error }`.
 */

import { joined, withOriginals } from "./pipeline.js";
import { Translator } from "./translate.js";

/** @import { Hypothesis, Segment } from "./types.js" */

const SHOWN_OUTPUTS = 3;
const MOST_WEIGHTS = 5000;
const DROPPED_TOKENS = 4;
const LITTLE_ATTENTION = 0.35;

Translator.load("./", (bytes) => postMessage({ bytes })).then(serve, (error) =>
  postMessage({ error: error.message }),
);

/** @param {Translator} translator */
function serve(translator) {
  /** @type {MessageEvent | undefined} */
  let latest;
  self.onmessage = async (event) => {
    latest = event;
    const [port] = event.ports;
    try {
      const explanations = [];
      for (const text of [event.data].flat()) {
        explanations.push(await explained(translator, text, () => latest === event));
      }
      const outputs = explanations.map(({ outputs: [best] }) => best);
      port.postMessage(Array.isArray(event.data) ? { outputs } : { explanation: explanations[0] });
    } catch (error) {
      port.postMessage({ error: error instanceof Error ? error.message : String(error) });
    }
  };
  postMessage({ exportId: translator.model.export_id });
}

/**
 * A text's best output, and the outputs of each of its segments.
 * @param {Translator} translator
 * @param {string} text
 * @param {() => boolean} isWanted
 */
async function explained(translator, text, isWanted) {
  const segments = translator.pipeline.segments(text);
  const translated = [];
  const best = [];
  let before = ""; // What has come through untouched since the last translated segment.
  for (const segment of segments) {
    if (translated.length) await new Promise((resolve) => setTimeout(resolve)); // Messages come in.
    if (!isWanted()) throw Error("A newer text has taken its place.");
    const outputs = await outputsOf(translator, segment);
    best.push(outputs[0]?.text ?? "");
    before += segment.before;
    if (outputs.length) {
      translated.push({ source: segment.source, before, outputs });
      before = "";
    }
    before += segment.after;
  }
  const flags = [...new Set(translated.flatMap(({ outputs }) => outputs[0].flags))];
  const output = { text: joined(segments, best), flags, is_copy: !translated.length };
  return { outputs: [output], segments: translated };
}

/**
 * A segment's best outputs, as the page shows them.
 * @param {Translator} translator
 * @param {Segment} segment
 */
async function outputsOf(translator, segment) {
  if (segment.isLost) return [{ text: "", confidence: null, flags: ["unseen"] }];
  if (segment.answer) {
    const shown = segment.answers.slice(0, SHOWN_OUTPUTS);
    return shown.map(([text, confidence]) => ({ text, confidence, flags: ["memory"] }));
  }
  const { source, target, tags, eos } = translator.model;
  const sourceVocabulary = [...source.vocabulary, ...(tags ?? []).map((tag) => `[${tag}]`)];
  const hypotheses = await translator.search(segment, { n_best: SHOWN_OUTPUTS });
  return hypotheses.map((hypothesis) => {
    const { text, ids, attention, confidence } = hypothesis;
    const read = [...hypothesis.source, eos].map((id) => sourceVocabulary[id]);
    const written = ids.map((id) => target.vocabulary[id]);
    const weights = attention.length * read.length;
    return {
      text,
      tokens: withOriginals(written, segment.originals, segment.isOrdered),
      source_tokens: attention.length ? withOriginals(read, segment.originals, true) : null,
      attention: weights && weights <= MOST_WEIGHTS ? attention.map((row) => [...row]) : null,
      confidence,
      flags: flagsOf(translator, segment, hypothesis),
    };
  });
}

/**
 * Signs that an output is wrong. They follow kseq2seq's translator/flags.py.
 * @type {(translator: Translator, segment: Segment, hypothesis: Hypothesis) => string[]}
 */
function flagsOf(translator, segment, { text: output, ids, source, attention }) {
  const { model, source: tokenizer } = translator;
  const [text, tags] = translator.textAndTags(segment);
  /** @type {(a: string, b: string) => boolean} */
  const goTogether = (a, b) =>
    a === b || (model.tag_pairs?.some((x) => x === `${a};${b}` || x === `${b};${a}`) ?? true);
  /** @param {string} tag */
  const isOdd = (tag) => !model.tags?.includes(tag) || !tags.every((x) => goTogether(tag, x));
  const alphabet = ["", ...tokenizer.idOf.keys()].join(" ").toLowerCase();
  const form = model.source.normalization;
  /** @param {string} x */
  const unseen = (x) =>
    [...(form ? x.normalize(form) : x).toLowerCase()].filter((c) => !alphabet.includes(c));
  /** @type {(x: string) => string[]} */
  const numbers = (x) => x.match(/[0-9]+/g) ?? [];
  /** @param {string} x */
  const mayBeNoName = (x) => /^\p{Lu}\p{Ll}*$/u.test(x) && segment.source.includes(x);
  // The attention that each token of the text got, over all steps. The tags follow those tokens.
  const coverage = source
    .filter((id) => attention.length && id < model.source.vocabulary.length)
    .map((_, column) => sum(attention.map((row) => row[column])));
  const areRaised = {
    unseen: unseen(text).some((character) => !unseen(output).includes(character)),
    name: !model.reads_words && segment.originals.some(mayBeNoName),
    tags: model.tags && (!tags.length || tags.some(isOdd)),
    cut: ids.at(-1) !== model.eos,
    number: model.keeps_numbers && numbers(text).some((x) => !numbers(output).includes(x)),
    unit: segment.originals.length > 0 && mayHaveLostAUnit(segment.source, output, model.units),
    dropped: !model.reads_words && seemsDropped(coverage),
  };
  return Object.entries(areRaised).flatMap(([flag, isRaised]) => (isRaised ? flag : []));
}

/**
 * Whether the source has a unit that training does not show, or the output lacks its word.
 * @type {(source: string, output: string, units: string[]) => boolean}
 */
function mayHaveLostAUnit(source, output, units) {
  const written = ["", ...(output.toLowerCase().match(/\p{L}+/gu) ?? [])];
  const known = units.map((unit) => unit.split(" "));
  const amounts = source.matchAll(
    /([$¢-¥₠-₿]?)([0-9][0-9.,]*)[십十백百천千만万萬억億亿]*(\p{Lo}*)/gu,
  );
  return [...amounts].some(([, sign, digits, letters]) => {
    const unitsOf = (zeros = "") => known.filter(([unit]) => (zeros + letters).startsWith(unit));
    // Four digits may be a price. They count as a year only before a unit that years have had.
    const ofYears = digits.length === 4 ? unitsOf("0000") : [];
    const found = ofYears.length ? ofYears : unitsOf("0");
    return letters && !sign && !found.some(([, word = ""]) => written.includes(word));
  });
}

/**
 * Whether some tokens in a row got much less attention than is their share.
 * @param {number[]} coverage
 */
function seemsDropped(coverage) {
  if (coverage.length <= DROPPED_TOKENS) return false;
  return coverage
    .slice(DROPPED_TOKENS - 1)
    .some(
      (_, at) => sum(coverage.slice(at, at + DROPPED_TOKENS)) / DROPPED_TOKENS < LITTLE_ATTENTION,
    );
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
