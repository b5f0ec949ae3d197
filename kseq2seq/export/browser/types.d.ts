/** The types that the modules share. Names with underscores are those of Python. */

import type { Rewrites } from "./patterns.js";

/** By default, the model's own `beam_size` and `length_penalty`, and one output. */
export interface Options {
  beam_size?: number;
  length_penalty?: number;
  n_best?: number;
}

/** What text.json holds. */
export interface Description {
  sos: number;
  eos: number;
  max_source_length: number;
  max_output_length: number;
  length_ratio: number;
  length_slack: number;
  /** The share of the models that search. The others are backward ones, which rank. */
  forward_share: number;
  calibration: number[] | null;
  beam_size: number;
  length_penalty: number;
  source: Side;
  target: Side;
  tags: string[] | null;
  /** Each two tags that training combined, as "A;B". It is null if that is not known. */
  tag_pairs: string[] | null;
  placeholders: number[];
  rules: Rules;
  word_list: { words: Table<number>; ngrams: Table<number>; per_letter: number } | null;
  keeps_numbers: boolean;
  reads_words: boolean;
  /** kseq2seq's text/units.py explains them. */
  units: string[];
  spelling: {
    /** For each token, 1 if it has no place in an output. */
    unwritable: number[];
    /** For each token, 1 if it shows nothing on its own. */
    blank: number[];
    /** For each token, the byte that it stands for, or 256 if it is no loose byte. */
    loose_bytes: number[];
    /** For the state of a character and a byte, the next state, or −1 if it cannot follow. */
    following: number[][];
    /** For each state, how many bytes its character still lacks. State 0 is between characters. */
    lacking: number[];
  };
}

type Table<Value> = Record<string, Value>;

export interface Side {
  kind: "subword" | "word" | "character";
  lowercase: boolean;
  normalization: string | null;
  only_case: "lower" | "upper" | null;
  vocabulary: string[];
}

/** kseq2seq's text/pipeline.py explains each. */
export type Rules = Record<"clean" | "segment" | "protect" | "remove_stop" | "tidy", Rewrites> &
  Record<"separate_tags" | "before_lower" | "before_upper", Rewrites> &
  Record<"glossary" | "usual_case", Table<string>> &
  Record<"has_tags" | "has_placeholders" | "keeps_unreadable" | "recases_originals", boolean> &
  Record<"cased_word" | "unusual_case" | "spans" | "signs" | "readable" | "unfinished", string> &
  Record<"normalization" | "opening" | "stop" | "ordered" | "initials", string> & {
    known: string[];
    memory: Table<Answers>[];
  };

/** The targets that the user has written down for a source, best first, each with its share. */
export type Answers = [target: string, share: number][];

/** A sentence or a word, which the model translates alone. */
export interface Segment {
  /** As the user wrote it. */
  source: string;
  /** As the model reads it. It is blank if there is nothing to translate. */
  text: string;
  /** What its placeholders stand for, and whether those go back in their order. */
  originals: string[];
  isOrdered: boolean;
  /** "upper" or "title", if the output is to be given that case. */
  casing: string;
  hasAddedStop: boolean;
  /** The gaps around it, which come through untouched. */
  before: string;
  after: string;
  /** Its finished outputs, if the memory has any; and the best of them, or a blank. */
  answers: Answers;
  answer: string;
  /** Whether it can be neither read nor passed through. */
  isLost: boolean;
}

/** An output so far. */
export interface Prefix {
  ids: number[];
  logProb: number;
  /** For each of its tokens, the weights over the source. It is empty without attention. */
  attention: Float32Array[];
  /** The place in the last beam of the prefix that it extends. */
  parent: number;
  isVisible: boolean;
  /** The state of the character that loose bytes are spelling. */
  character: number;
  /** The ids of the placeholders that it has yet to write. */
  missing: number[];
}

/** A segment's output. `source` holds the ids that the model read. */
export interface Hypothesis extends Pick<Prefix, "ids" | "attention"> {
  confidence: number;
  text: string;
  score: number;
  source: number[];
}

/** One step of the decoder. Its results have a row for each prefix. */
export type Step = (
  prefixes: Pick<Prefix, "ids" | "parent">[],
) => Promise<{ logProbs: Float32Array[]; attention: Float32Array[] }>;
