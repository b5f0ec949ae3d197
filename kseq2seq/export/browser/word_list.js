/** What a list of the target language's words adds to an output's log probability. */

/** @import { Description } from "./types.js" */

const LONGEST_NGRAM = 6;

/** It follows kseq2seq's text/word_list.py. */
export class WordList {
  /** @param {NonNullable<Description["word_list"]>} weights */
  constructor({ words, ngrams, per_letter }) {
    this.words = new Map(Object.entries(words));
    this.ngrams = new Map(Object.entries(ngrams));
    this.perLetter = per_letter;
  }

  /**
   * An output gains for being in the list, and for being spelled like the words that are.
   * @param {string} output
   */
  bonus(output) {
    const word = output.toLowerCase();
    const marked = [...`\t${word}\n`]; // The word's start and end count as letters.
    let bonus = (this.words.get(word) ?? 0) + this.perLetter * (marked.length - 2);
    for (let size = 1; size <= LONGEST_NGRAM; size++) {
      for (let at = 0; at + size <= marked.length; at++) {
        bonus += this.ngrams.get(marked.slice(at, at + size).join("")) ?? 0;
      }
    }
    return bonus;
  }
}
