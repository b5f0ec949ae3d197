"""Minimum Bayes risk: of several samples, the one that is most like the others, by chrF."""

from functools import partial

import tensorflow as tf

from kseq2seq.search.step import IMPOSSIBLE, SearchResult

_ORDERS = range(1, 7)
_BETA = 2

_each = partial(tf.map_fn, fn_output_signature=tf.float32, parallel_iterations=2)


def choose_by_mbr(samples: SearchResult, texts: tf.Tensor) -> SearchResult:
    """For each input the sample with the highest mean chrF against all, which is its score.

    `texts`, `[batch, samples]`, are the samples as strings.
    """
    mean_chrf = _each(lambda row: tf.reduce_mean(pairwise_chrf(row), 1), texts)
    scored = samples._replace(scores=tf.where(samples.lengths > 0, mean_chrf, IMPOSSIBLE))
    best = tf.math.top_k(scored.scores).indices
    return SearchResult(*(tf.gather(part, best, batch_dims=1) for part in scored))


def pairwise_chrf(texts: tf.Tensor) -> tf.Tensor:
    """`[hypothesis, reference]`: sacreBLEU's chrF, from 0 to 100, in ops that can be exported."""
    characters = tf.strings.unicode_split(tf.strings.regex_replace(texts, " ", ""), "UTF-8")
    shares, orders = [], []
    for order in _ORDERS:
        ngrams = tf.strings.ngrams(characters, order, separator="")
        kinds, kind = tf.unique(ngrams.values)
        cells = tf.cast(ngrams.value_rowids(), tf.int32) * tf.size(kinds) + kind
        shape = [tf.size(texts), tf.size(kinds)]
        counts = tf.math.unsorted_segment_sum(tf.ones(tf.shape(cells)), cells, shape[0] * shape[1])
        counts = tf.reshape(counts, shape)
        matches = _each(lambda row, table=counts: tf.reduce_sum(tf.minimum(row, table), 1), counts)
        totals = tf.reduce_sum(counts, 1)
        shares.append(tf.math.divide_no_nan(matches, totals[:, None]))
        orders.append(tf.sign(totals[:, None] * totals))
    precision = tf.math.divide_no_nan(tf.add_n(shares), tf.add_n(orders))
    recall = tf.transpose(precision)
    weighted = _BETA**2 * precision + recall
    return 100 * tf.math.divide_no_nan((1 + _BETA**2) * precision * recall, weighted)
