"""What Keras's loop calls for each batch: one trace of a step, for every shape."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from kseq2seq.data.batching import BATCH_SPEC, Shape


class Runner:
    """Runs `train_step` or `test_step` of a model on an iterator's next batch.

    Attributes:
        steps_to_skip: So many calls do nothing, since Keras's loop cannot start inside an epoch.
        rehearsed: The shapes that have been compiled ahead of their batches.
    """

    def __init__(self, model: keras.Model, step: Callable[[Any], Any]) -> None:
        self.model, self.steps_to_skip = model, 0
        self.step: Any = step if model.run_eagerly else tf.function(step, [BATCH_SPEC])
        self.rehearsed: set[Shape] = set()

    def __call__(self, iterator: Iterator[Any]) -> Any:
        if self.steps_to_skip:
            self.steps_to_skip -= 1
            return self.model.get_metrics_result()
        ids = [tf.cast(x, tf.int32) for x in tf.nest.flatten(next(iterator)) if x is not None]
        return self.step(tf.nest.pack_sequence_as(BATCH_SPEC, ids))
