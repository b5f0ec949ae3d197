/** Beam search for one source. It finds what kseq2seq's own search finds. */

/** @import { Description, Options, Prefix, Step } from "./types.js" */

/**
 * The best outputs that have ended, best first. One that the length limit has cut lacks its eos.
 * @param {Description} model
 * @param {Step} step It gives the next token's log probabilities for each prefix.
 * @param {number[]} source
 * @param {Required<Options>} options
 */
export async function beamSearch(model, step, source, { beam_size, length_penalty, n_best }) {
  const expected = Math.ceil(Math.fround((source.length + 1) * model.length_ratio));
  const limit = Math.min(expected + model.length_slack, model.max_output_length);
  const missing = source.filter((token) => model.placeholders.includes(token));
  /** @type {Prefix[]} */
  let live = [
    { ids: [], logProb: 0, attention: [], parent: 0, isVisible: false, character: 0, missing },
  ];
  /** @type {(Prefix & { score: number })[]} */
  let ended = [];
  for (let length = 1; live.length; length++) {
    // 1. Ask the model, and take the likeliest extensions that are allowed.
    const { logProbs, attention } = await step(live);
    const count = beam_size === 1 ? 1 : 2 * beam_size;
    const candidates = likeliest(live, logProbs, count, (prefix, token) =>
      isAllowed(model, prefix, token, limit - length),
    );

    // 2. Those that end compete by their score. The others go on.
    const goingOn = [];
    for (const { parent, token, logProb } of candidates) {
      const prefix = {
        ...extended(model, live[parent], token, attention[parent]),
        logProb,
        parent,
      };
      if (token !== model.eos && length < limit) goingOn.push(prefix);
      else ended.push({ ...prefix, score: logProb / length ** length_penalty });
    }
    ended = ended.sort((a, b) => b.score - a.score).slice(0, n_best);

    // 3. A prefix is given up if it would lose even with probability 1 for all further tokens.
    const toBeat = ended[n_best - 1]?.score ?? -Infinity;
    live = goingOn.slice(0, beam_size).filter((x) => x.logProb / limit ** length_penalty > toBeat);
  }
  return ended;
}

/**
 * How likely the backward models find each of a source's outputs, in reverse.
 * @type {(step: Step, outputs: number[][], eos: number) => Promise<number[]>}
 */
export async function backwardLogProbs(step, outputs, eos) {
  const labels = outputs.map((ids) =>
    ids.at(-1) === eos ? [...ids.slice(0, -1).reverse(), eos] : [...ids].reverse(),
  );
  const totals = labels.map(() => 0);
  for (let time = 0; labels.some((ids) => time < ids.length); time++) {
    const prefixes = labels.map((ids, row) => ({ ids: ids.slice(0, time), parent: time && row }));
    const { logProbs } = await step(prefixes);
    for (const [row, ids] of labels.entries()) totals[row] += logProbs[row][ids[time]] ?? 0;
  }
  return totals;
}

/**
 * The `count` best extensions by log P(prefix) + log P(token | prefix), best first.
 * @param {Prefix[]} prefixes
 * @param {Float32Array[]} logProbs
 * @param {number} count
 * @param {(prefix: Prefix, token: number) => boolean} allows
 */
function likeliest(prefixes, logProbs, count, allows) {
  /** @type {{ parent: number, token: number, logProb: number }[]} */
  const best = [];
  let toBeat = -Infinity;
  for (const [parent, prefix] of prefixes.entries()) {
    for (let token = 0; token < logProbs[parent].length; token++) {
      const logProb = Math.fround(prefix.logProb + logProbs[parent][token]);
      if (logProb > toBeat && allows(prefix, token)) {
        best.push({ parent, token, logProb });
        best.sort((a, b) => b.logProb - a.logProb).splice(count);
        toBeat = best[count - 1]?.logProb ?? -Infinity;
      }
    }
  }
  return best;
}

/**
 * An output must be visible, have whole characters, and hold each of its placeholders once.
 * @type {(model: Description, prefix: Prefix, token: number, room: number) => boolean}
 */
function isAllowed(
  { spelling, eos, placeholders },
  { isVisible, character, missing },
  token,
  room,
) {
  const next = spelling.following[character][spelling.loose_bytes[token]];
  const spare = Math.max(room - missing.length, 0); // For the rest of a character's bytes.
  if (spelling.unwritable[token] || next < 0 || spelling.lacking[next] > spare) return false;
  if (token === eos) return isVisible && !missing.length;
  if (placeholders.includes(token)) return missing.includes(token);
  return missing.length <= room && (isVisible || room > 0 || !spelling.blank[token]);
}

/** @type {(model: Description, prefix: Prefix, token: number, weights?: Float32Array) => Prefix} */
function extended({ spelling }, prefix, token, weights) {
  const written = prefix.missing.indexOf(token);
  return {
    ...prefix,
    ids: [...prefix.ids, token],
    attention: weights ? [...prefix.attention, weights] : [],
    isVisible: prefix.isVisible || !spelling.blank[token],
    character: spelling.following[prefix.character][spelling.loose_bytes[token]],
    missing: prefix.missing.filter((_, index) => index !== written),
  };
}
