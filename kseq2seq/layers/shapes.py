"""Rearranging the leading axes of every tensor in a nest."""

from typing import Any

import tensorflow as tf

Nest = Any
"""A tensor, or tuples, lists and dicts of them."""


def swap_batch_and_time(nest: Nest) -> Nest:
    """Exchanges the first two axes of every tensor."""
    return tf.nest.map_structure(lambda x: tf.transpose(x, [1, 0, *range(2, len(x.shape))]), nest)


def reshape_leading(nest: Nest, count: int, sizes: list[Any]) -> Nest:
    """Replaces the first `count` axes of each tensor with axes of the given sizes.

    >>> reshape_leading(tf.ones([2, 3, 5]), 2, [6]).shape
    TensorShape([6, 5])
    """

    def reshape(x: tf.Tensor | None) -> tf.Tensor | None:
        if x is None:
            return None
        kept = [x.shape[axis] or tf.shape(x)[axis] for axis in range(count, len(x.shape))]
        return tf.reshape(x, [*sizes, *kept])

    return tf.nest.map_structure(reshape, nest)
