"""What every search shares: the step function, the result, and a loop over named tuples."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Nest = Any

Step = Callable[[tf.Tensor, Nest, Nest], tuple[tf.Tensor, Nest]]
"""`step(ids, state, context)` gives `[rows, vocabulary]` log probabilities and the next state.

A search's `context` is whatever stays the same from step to step, such as the encoder's memory. It
is not attention's context vector, which each step computes anew.
"""

IMPOSSIBLE = float("-inf")
"""The log probability of a banned token, or of an empty place in a beam."""


class SearchResult(NamedTuple):
    """Hypotheses, best first. Where there are too few, the rest have length 0 and score −∞."""

    ids: tf.Tensor
    """`[batch, n_best, length]`: without the start id, with the end id, then zeros."""

    lengths: tf.Tensor
    """`[batch, n_best]`, the end id included."""

    scores: tf.Tensor
    """`[batch, n_best]`: log probability / length^α, in float32."""

    def padded(self, length: tf.Tensor) -> "SearchResult":
        """The result with zeros after its ids, up to `length`."""
        padding = [[0, 0], [0, 0], [0, length - tf.shape(self.ids)[-1]]]
        return self._replace(ids=tf.pad(self.ids, padding))

    def trimmed(self) -> "SearchResult":
        """The result without the zeros beyond its longest hypothesis."""
        return self._replace(ids=self.ids[:, :, : tf.maximum(tf.reduce_max(self.lengths), 0)])


def normalized(log_probs: tf.Tensor, lengths: Any, length_penalty: float) -> tf.Tensor:
    """The score that hypotheses are ranked by, before any penalty."""
    return log_probs / tf.cast(lengths, tf.float32) ** length_penalty


def take_rows(nest: Nest, rows: tf.Tensor) -> Nest:
    """The given rows of each tensor."""
    return tf.nest.map_structure(lambda x: None if x is None else tf.gather(x, rows), nest)


def loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], first: Any) -> Any:
    """`tf.while_loop` over one nest, which may hold None.

    An axis may change its size from step to step only if `first` leaves that size unknown.
    """
    flat = tf.nest.flatten(first)

    def tensors(nest: Nest) -> list[tf.Tensor]:
        return [tf.convert_to_tensor(x) for x in tf.nest.flatten(nest) if x is not None]

    def nest_of(values: Any) -> Nest:
        remaining = iter(values)
        return tf.nest.pack_sequence_as(first, [x if x is None else next(remaining) for x in flat])

    def iterate(*values: tf.Tensor) -> list[tf.Tensor]:
        following = tensors(body(nest_of(values)))
        if tf.executing_eagerly():
            return following
        return [tf.ensure_shape(x, y.shape) for x, y in zip(following, values, strict=True)]

    return nest_of(tf.while_loop(lambda *x: condition(nest_of(x)), iterate, tensors(first)))


def empty_sequences(*leading: Any) -> tf.Tensor:
    """Ids of shape `[*leading, 0]`, whose last axis may grow in a `loop`."""
    zeros = tf.zeros([*leading, 0], tf.int32)
    return tf.compat.v1.placeholder_with_default(zeros, [None] * (len(leading) + 1))
