"""What every search shares: the step function, and the result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Nest = Any

Step = Callable[[tf.Tensor, Nest, Nest], tuple[tf.Tensor, Nest]]
"""`step(ids, state, context)` gives `[rows, vocabulary]` log probabilities and the next state."""

State = dict[str, Nest]
"""The state of a wrapped step function. Each wrapper keeps its part under keys of its own."""

IMPOSSIBLE = float("-inf")

_BLOCK = 40


class SearchResult(NamedTuple):
    """Hypotheses, best first. Where there are too few, the rest have length 0 and score −∞."""

    ids: tf.Tensor
    """`[batch, n_best, length]`: without the start id, with the end id, then zeros."""

    lengths: tf.Tensor
    """`[batch, n_best]`, the end id included."""

    scores: tf.Tensor
    """`[batch, n_best]`: log probability / length^α, in float32."""


def normalized(log_probs: tf.Tensor, lengths: Any, length_penalty: float) -> tf.Tensor:
    """The score that hypotheses are ranked by, before any penalty."""
    return log_probs / tf.cast(lengths, tf.float32) ** length_penalty


def top_k(
    scores: tf.Tensor, count: int, offsets: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.math.top_k` of `[rows, vocabulary]`, or all if there are fewer, in two stages.

    Maxima are cheap, and the best scores all lie in the blocks with the best maxima.

    With `[groups, n]` offsets, each is added to its row, and the n rows of a group compete. A place
    then is the row in the group times the vocabulary, plus the id.
    """
    offsets = tf.zeros_like(scores[:, :1]) if offsets is None else offsets
    groups, rows, size = tf.shape(offsets)[0], tf.shape(offsets)[1], scores.shape[-1]

    def best_of(values: tf.Tensor, added: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        totals = tf.reshape(values + tf.reshape(added, [-1, 1]), [groups, -1])
        return tuple(tf.math.top_k(totals, tf.minimum(count, tf.shape(totals)[1])))

    if size is None or size < 2 * count * _BLOCK:
        return best_of(scores, offsets)
    if size % _BLOCK:
        scores = tf.pad(scores, [[0, 0], [0, -size % _BLOCK]], constant_values=IMPOSSIBLE)
    each, blocks = scores.shape[-1] // _BLOCK, tf.reshape(scores, [-1, _BLOCK])
    _, chosen = best_of(tf.reshape(tf.reduce_max(blocks, 1), [-1, each]), offsets)
    finalists = tf.reshape(chosen + rows * each * tf.range(groups)[:, None], [-1])
    best, places = best_of(
        tf.gather(blocks, finalists), tf.gather(tf.reshape(offsets, [-1]), finalists // each)
    )
    block = tf.gather(chosen, places // _BLOCK, batch_dims=1)
    return best, block // each * size + tf.minimum(
        block % each * _BLOCK + places % _BLOCK, size - 1
    )


def take_rows(nest: Nest, rows: tf.Tensor) -> Nest:
    """The given rows of each tensor."""
    return tf.nest.map_structure(lambda x: None if x is None else tf.gather(x, rows), nest)


def loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], first: Any) -> Any:
    """`tf.while_loop` over one nest, which may hold None. Sizes that `first` knows must stay."""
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
