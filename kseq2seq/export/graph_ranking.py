"""The backward models and the word list of `translator/ranking.py`, for a SavedModel."""

from dataclasses import replace

import tensorflow as tf

from kseq2seq.data.tokenizers import as_strings
from kseq2seq.engines.graphs import Graphs, SearchInputs
from kseq2seq.search.options import SearchOptions
from kseq2seq.search.step import SearchResult, normalized
from kseq2seq.text.word_list import LONGEST_NGRAM, WORD_END, WORD_START, WordList


class RankedSearch:
    """A search whose whole beam the backward models and the word list rank again."""

    def __init__(self, graphs: Graphs, word_list: WordList | None) -> None:
        self._graphs, self._word_list = graphs, word_list
        self.tables = [_table(word_list.words), _table(word_list.ngrams)] if word_list else []

    def __call__(self, options: SearchOptions, inputs: SearchInputs) -> SearchResult:
        graphs = self._graphs
        if options.beam_size == 1 or options.mbr_samples or not (graphs.backward or self.tables):
            return graphs.search(options, inputs)
        found = graphs.search(replace(options, n_best=options.beam_size), inputs)
        share, added = len(graphs.backward) / len(inputs.sources), 0.0
        if graphs.backward:
            added += share * graphs.score_backward(inputs.sources, found.ids)
        if self._word_list:
            added += self._bonuses(self._word_list, found.ids)
        lengths = tf.maximum(found.lengths, 1)  # An empty place keeps its score of −∞.
        scores = (1 - share) * found.scores + normalized(added, lengths, options.length_penalty)
        best = tf.math.top_k(scores, options.n_best).indices
        parts = found._replace(scores=scores)
        return SearchResult(*(tf.gather(part, best, batch_dims=1) for part in parts)).trimmed()

    def _bonuses(self, word_list: WordList, outputs: tf.Tensor) -> tf.Tensor:
        """`WordList.bonus` of `[batch, n, length]` ids, as `[batch, n]`."""
        listed, spelling = self.tables
        words = tf.strings.lower(tf.reshape(self._graphs.to_texts(outputs), [-1]), "utf-8")
        letters = tf.strings.unicode_split(WORD_START + words + WORD_END, "UTF-8")
        ngrams = tf.strings.ngrams(letters, [*range(1, LONGEST_NGRAM + 1)], separator="")
        bonuses = (
            listed.lookup(words)
            + tf.reduce_sum(tf.ragged.map_flat_values(spelling.lookup, ngrams), axis=1)
            + word_list.per_letter * tf.cast(letters.row_lengths() - 2, tf.float32)
        )
        return tf.reshape(bonuses, tf.shape(outputs)[:2])


def _table(weights: dict[str, float]) -> tf.lookup.StaticHashTable:
    """It gives 0 for any other key, and so for a blank one: a table may not be empty."""
    keys, values = as_strings(["", *weights]), tf.constant([0.0, *weights.values()])
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0.0)
