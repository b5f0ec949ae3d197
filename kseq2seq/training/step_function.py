"""`train_step` and `test_step` as graphs: one trace for every shape of batch."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from kseq2seq.data.batching import Batch, Shape

_IDS = tf.TensorSpec([None, None], tf.int32)
_BATCH = Batch((_IDS, _IDS), _IDS)


class StepFunction:
    """Runs a step on an iterator's next batch, as Keras expects of a `train_function`.

    Attributes:
        precompiled: The shapes that XLA has compiled ahead of their batches.
    """

    def __init__(
        self, step: Callable[[Any], Any], prepared: Callable[[Batch], Batch], run_eagerly: bool
    ) -> None:
        self._prepared = prepared
        self.step: Any = step if run_eagerly else tf.function(step, [_BATCH])
        self.precompiled: set[Shape] = set()

    def __call__(self, iterator: Iterator[Any]) -> Any:
        ids = [tf.cast(x, tf.int32) for x in tf.nest.flatten(next(iterator)) if x is not None]
        return self.step(self._prepared(tf.nest.pack_sequence_as(_BATCH, ids)))


def with_xla(function: Callable[..., Any], is_on: bool) -> Callable[..., Any]:
    """A part of a step, which XLA compiles for each new shape if it is on."""
    return tf.function(function, jit_compile=True, autograph=False) if is_on else function
