/**
 * Translates with the model in this folder, on the device. The outputs are those of kseq2seq.
 *
 *     import { Translator } from "./translate.js";
 *     const translator = await Translator.load("./");
 *     const outputs = await translator.translate(["a text", "another"]);
 *
 * It works in the thread that calls it, so a page that must stay responsive uses it in a worker.
 */

import { backwardLogProbs, beamSearch } from "./beam.js";
import { crc32, download } from "./download.js";
import { Engine } from "./engine.js";
import { cutOffTags, joined, Pipeline, tagsOf } from "./pipeline.js";
import { Tokenizer } from "./tokenizer.js";
import { WordList } from "./word_list.js";

/** @import { Description, Hypothesis, Options, Segment } from "./types.js" */

const [LEAST_LEAD, LARGEST_LEAD] = [2, 8];

/** An export writes the version of its scripts here, and into its text.json. */
const SCRIPTS_VERSION = "{{ scripts_version }}";

/**
 * The parts of text.json that tie an export's files together.
 * @typedef {object} Contents
 * @property {string} export_id index.html holds the same.
 * @property {string} scripts_version
 * @property {Record<string, number>} checksums The CRC-32 of each binary file.
 */

export class Translator {
  /**
   * Downloads a model.
   * @param {string | URL} folder The address of an export's folder.
   * @param {(bytes: number) => void} [onProgress] It is told how much has arrived so far.
   */
  static async load(folder, onProgress) {
    const base = new URL(String(folder).replace(/([^/])$/, "$1/"), location.href);
    /** @type {Map<string, number>} */
    const arrived = new Map();
    /** @type {(name: string, isRight: (bytes: Uint8Array) => boolean) => Promise<Uint8Array>} */
    const get = (name, isRight) =>
      download(new URL(name, base), isRight, (count) => {
        arrived.set(name, count);
        onProgress?.([...arrived.values()].reduce((a, b) => a + b));
      });

    /** @type {Description & Contents} */
    const model = parsed(await get("text.json", (bytes) => parsed(bytes)?.format === "web"));
    if (model.scripts_version !== SCRIPTS_VERSION) {
      // Reloading a page does not renew the browser's copy of a script, and this does.
      await download(new URL(import.meta.url), () => true).catch(() => {});
      throw Error("translate.js and text.json are from different exports. Reload the page.");
    }
    /** @type {Record<string, Uint8Array>} */
    const files = {};
    await Promise.all(
      Object.entries(model.checksums).map(async ([name, checksum]) => {
        files[name] = await get(`${name}?v=${checksum}`, (bytes) => crc32(bytes) === checksum);
      }),
    );
    try {
      const engine = await Engine.create(files, "");
      const backward = model.forward_share < 1 ? await Engine.create(files, "backward_") : null;
      return new Translator(model, engine, backward);
    } catch (cause) {
      throw Error("This browser cannot run onnxruntime.wasm. Update it, or free some memory.", {
        cause,
      });
    }
  }

  /**
   * @param {Description & Contents} model
   * @param {Engine} engine
   * @param {Engine | null} backward
   */
  constructor(model, engine, backward) {
    this.model = model;
    this.engine = engine;
    this.backward = backward;
    this.pipeline = new Pipeline(model.rules);
    this.source = new Tokenizer(model.source);
    this.target = new Tokenizer(model.target);
    this.wordList = model.word_list && new WordList(model.word_list);
  }

  /**
   * The best output of one text, or a list of those of several.
   * @template {string | string[]} Texts
   * @param {Texts} texts
   * @param {Omit<Options, "n_best">} [options]
   * @returns {Promise<Texts extends string ? string : string[]>}
   */
  async translate(texts, options) {
    const outputs = [];
    for (const text of [texts].flat()) {
      if (typeof text !== "string") throw TypeError("`texts` must be a string or a list of them.");
      const segments = this.pipeline.segments(text);
      const restored = [];
      for (const segment of segments) {
        const [best] = await this.search(segment, options);
        restored.push(best?.text ?? segment.answer);
      }
      outputs.push(joined(segments, restored));
    }
    return /** @type {any} */ (typeof texts === "string" ? outputs[0] : outputs);
  }

  /**
   * The model's best outputs for one segment. There are none if it is blank or has an `answer`.
   * @param {Segment} segment
   * @param {Options} [options]
   * @returns {Promise<Hypothesis[]>}
   */
  async search(segment, options = {}) {
    const { model, wordList } = this;
    const { beam_size = model.beam_size, length_penalty = model.length_penalty } = options;
    if (!(Number.isInteger(beam_size) && beam_size >= 1 && length_penalty >= 0)) {
      throw RangeError(
        "`beam_size` must be a whole number from 1, and `length_penalty` at least 0.",
      );
    }
    const wanted = Math.min(options.n_best ?? 1, beam_size);
    const source = this.#ids(segment);
    if (!source.length) return [];
    /** @param {Engine} engine */
    const start = (engine) => engine.start([...source, model.eos], model.sos);
    const backward = beam_size > 1 && this.backward;
    const weights = beam_size > 1 && model.calibration; // A chance depends on the best rival.
    const n_best = wordList || backward ? beam_size : Math.max(wanted, weights ? 2 : 1);
    const settings = { beam_size, length_penalty, n_best };
    const ended = await beamSearch(model, await start(this.engine), source, settings);
    const outputs = ended.map(({ ids }) => ids);
    const judged = backward && (await backwardLogProbs(await start(backward), outputs, model.eos));
    const hypotheses = ended.map(({ ids, logProb, attention, score }, rank) => {
      const spelled = this.target.decode(ids.filter((id) => id !== model.eos));
      let added = wordList?.bonus(spelled) ?? 0;
      if (judged) {
        score *= model.forward_share;
        added += (1 - model.forward_share) * judged[rank];
      }
      score += added / ids.length ** length_penalty;
      const text = this.pipeline.restore(segment, spelled);
      return { text, score, ids, attention, source, confidence: Math.exp(logProb / ids.length) };
    });
    hypotheses.sort((a, b) => b.score - a.score);
    if (weights) calibrate(hypotheses, weights, length_penalty);
    return hypotheses.slice(0, wanted);
  }

  /** @type {(segment: Segment) => [text: string, tags: string[]]} */
  textAndTags(segment) {
    const [text, tags] = this.model.tags ? cutOffTags(segment.text) : [segment.text, ""];
    return [text, tagsOf(tags)];
  }

  /**
   * What the model reads: the text's ids, and then those of the tags that it knows.
   * @type {(segment: Segment) => number[]}
   */
  #ids(segment) {
    const { tags: known, source, max_source_length: limit } = this.model;
    const [text, given] = this.textAndTags(segment);
    const ids = segment.answer ? [] : this.source.encode(text);
    if (!ids.length) return ids;
    for (const [index, tag] of (known ?? []).entries()) {
      if (given.includes(tag)) ids.push(source.vocabulary.length + index);
    }
    if (ids.length <= limit) return ids;
    const start = [...segment.source].slice(0, 30).join("");
    throw RangeError(`“${start}…” has over ${limit} tokens. Split it into sentences.`);
  }
}

/**
 * Makes each confidence the chance of being right. It follows kseq2seq's translator/calibration.py.
 * @type {(bestFirst: Hypothesis[], weights: number[], lengthPenalty: number) => void}
 */
function calibrate(bestFirst, [bias, ofLogProb, ofLead, ofLength, share], lengthPenalty) {
  const [best, second = -Infinity] = bestFirst.map(
    ({ score, ids }) => score * ids.length ** lengthPenalty,
  );
  const lead = Math.min(Math.max(best - second, LEAST_LEAD), LARGEST_LEAD);
  const logit = bias + ofLogProb * best + ofLead * lead + ofLength * bestFirst[0].ids.length;
  let [chance, left] = [1 / (1 + Math.exp(-logit)), 1];
  for (const each of bestFirst) {
    each.confidence = chance;
    left -= chance;
    chance = Math.min(chance, share * left);
  }
}

/**
 * The value of a JSON file, or null if it is none.
 * @param {Uint8Array} bytes
 */
function parsed(bytes) {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return null;
  }
}
