"""The callbacks that `fit` adds by itself, ahead of the user's."""

import math
from typing import Any

import keras
import numpy as np

from kseq2seq.training.optimizer import CosineAdamW


class CosineSchedule(keras.callbacks.Callback):
    """Scales the learning rate for the time of each step. In between, it holds its peak."""

    def __init__(self, optimizer: CosineAdamW) -> None:
        super().__init__()
        self.optimizer = optimizer
        self.peak: float | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self.steps, self.batches = self.params["steps"], 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch
        self.steps = self.steps or self.batches  # A dataset may show its length only by ending.

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        total = self.steps * self.params["epochs"] or math.inf
        self.peak = float(self.optimizer.learning_rate.numpy())
        share = self.optimizer.share_of_peak(self.epoch * self.steps + batch, total)
        self.optimizer.learning_rate = self.peak * share

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.batches = batch + 1
        self.restore_peak()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.restore_peak()

    def restore_peak(self) -> None:
        """Also needed after a step that never ended."""
        if self.peak is not None:
            self.optimizer.learning_rate, self.peak = self.peak, None


class AveragedWeights(keras.callbacks.Callback):
    """Holds the optimizer's moving average in the model from validation until the next epoch.

    So the weights that are scored are the ones that are saved, which Keras's `SwapEMAWeights`
    does not ensure.
    """

    def on_train_begin(self, logs: Any = None) -> None:
        self.raw: dict[int, np.ndarray] = {}

    def on_test_begin(self, logs: Any = None) -> None:
        if not self.raw:
            self.raw = {
                id(variable): variable.numpy() for variable in self.model.trainable_variables
            }
            self.model.optimizer.finalize_variable_values(self.model.trainable_variables)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for variable in self.model.trainable_variables if self.raw else ():
            variable.assign(self.raw[id(variable)])
        self.raw = {}


class TokenCheck(keras.callbacks.Callback):
    """Refuses a dataset that has nothing to teach, which only a pass over it can show."""

    has_tokens = False

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.has_tokens = self.has_tokens or bool(self.model.metrics[0].count.numpy())

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self.has_tokens:
            raise ValueError(
                "No pair of the dataset is left to train on: each has an empty side, or is longer "
                f"than {self.model.max_training_length} tokens. Check the columns, or raise "
                "`max_training_length`."
            )


def is_finite(model: keras.Model) -> bool:
    """Whether no weight has turned NaN or infinite."""
    return all(np.isfinite(weight.numpy()).all() for weight in model.weights)
