"""Sampled softmax: a training step computes the logits of only some of the vocabulary.

The output layer is a step's largest product, and most of its rows only add a little to the
softmax's denominator. A step keeps the rows of the batch's labels, and a sample of the others by
priority sampling (Duffield, Lund and Thorup, 2007). Token v has the weight w = √(count + 1) and the
priority w/u, with u uniform. If τ is the highest priority that is left out, v is kept with the
probability π = min(1, w/τ), so counting it 1/π times leaves the denominator right on average.

Where source and target share a vocabulary, the source's own tokens are the likeliest mistakes. Rare
ones would seldom be drawn, and the model would then copy them into its outputs. So these "rivals"
get a high weight.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

_STRIDE = 256
"""A sample that is too small for the labels grows in steps of this size, to keep shapes few."""

_WEIGHT_OF_A_RIVAL = 200.0


class TokenSample(NamedTuple):
    """The rows of the vocabulary that one step computes."""

    ids: tf.Tensor
    """`[rows]`, rising. The first is 0, so that padding stays 0 in `places_of`."""

    log_counts: tf.Tensor
    """`[rows]`: −log π, the logarithm of how many tokens each row stands for."""

    def places_of(self, labels: tf.Tensor) -> tf.Tensor:
        """The labels as positions among `ids`."""
        return tf.reshape(tf.searchsorted(self.ids, tf.reshape(labels, [-1])), tf.shape(labels))


class CandidateSampler:
    """Draws each step's candidates. Until it has counted a corpus, all tokens weigh the same."""

    def __init__(self, rows: int, vocabulary_size: int) -> None:
        self.rows, self._size = rows, vocabulary_size
        self._weights = tf.Variable(tf.ones([vocabulary_size]), trainable=False)
        self.seed = tf.Variable(0, trainable=False)  # In a variable, so that twins share a graph.
        self.variables = [self._weights, self.seed]

    def count(self, target_ids: np.ndarray) -> None:
        """Weighs each token by how often it is a target."""
        counts = np.bincount(target_ids, minlength=self._size)
        self._weights.assign(np.sqrt(counts + 1, dtype=np.float32))

    def draw(
        self, labels: tf.Tensor, seed: tf.Tensor, rivals: tf.Tensor | None = None
    ) -> TokenSample:
        """The candidates for these labels, which favour the `rivals`. One seed gives one result."""
        is_needed = self._is_among(tf.pad(labels, [[0, 0], [1, 0]]))
        weights = self._weights
        if rivals is not None:
            weights = tf.where(
                self._is_among(rivals), tf.maximum(weights, _WEIGHT_OF_A_RIVAL), weights
            )
        room = tf.math.count_nonzero(is_needed, dtype=tf.int32) * 5 // 4
        extra = tf.maximum(0, (room - self.rows + _STRIDE - 1) // _STRIDE) * _STRIDE
        rows = tf.minimum(self.rows + extra, self._size)

        noise = tf.random.stateless_uniform([self._size], seed, minval=1e-7)
        priorities = tf.where(is_needed, np.inf, weights / noise)
        # The appended 0 is τ when no token is left out.
        highest, ids = tf.math.top_k(tf.pad(priorities, [[0, 1]]), rows + 1)
        ids, threshold = tf.sort(ids[:-1]), highest[-1]
        counts = tf.where(is_needed, 1.0, tf.maximum(1.0, threshold / weights))
        return TokenSample(ids, tf.math.log(tf.gather(counts, ids)))

    def _is_among(self, ids: tf.Tensor) -> tf.Tensor:
        """`[vocabulary]`. Ids beyond it, which are tags, are ignored."""
        # Not `bincount`, which a GPU refuses under `enable_op_determinism`.
        rising, tokens = tf.sort(tf.reshape(ids, [-1])), tf.range(self._size)
        return tf.searchsorted(rising, tokens, "right") > tf.searchsorted(rising, tokens, "left")
