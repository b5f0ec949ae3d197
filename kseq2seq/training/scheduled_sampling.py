"""Scheduled sampling: training on the model's own predictions, more and more."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from kseq2seq.common import checks

_SHAPES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: progress,
    "exponential": lambda progress: 1 - 0.01**progress,
    "inverse_sigmoid": lambda progress: 1 / (1 + math.exp(5 - 10 * progress)),
}


class ScheduledSampling(keras.callbacks.Callback):
    """Sets, for each epoch, the probability of feeding the model's own prediction.

    The probability is logged as `sampling_probability`.

    >>> schedule = ScheduledSampling("linear", probability=0.3, start_epoch=2)
    >>> [round(schedule.probability_at(epoch, epochs=5), 2) for epoch in range(5)]
    [0.0, 0.0, 0.1, 0.2, 0.3]

    Args:
        schedule: `"constant"`, `"linear"`, `"exponential"` or `"inverse_sigmoid"`; or a number,
            for a constant; or a function from the 0-based epoch to the probability.
        probability: What a named schedule rises to by the last epoch. By default 0.25.
        start_epoch: The 0-based epochs before this one use teacher forcing alone.
    """

    def __init__(
        self,
        schedule: str | float | Callable[[int], float] = "linear",
        *,
        probability: float | None = None,
        start_epoch: int = 0,
    ) -> None:
        super().__init__()
        if isinstance(schedule, str):
            schedule = checks.choice("schedule", schedule.replace("-", "_"), _SHAPES)
        else:
            checks.reject_if_given(
                "`schedule` gives the probability itself.", probability=probability
            )
        if not (isinstance(schedule, str) or callable(schedule)):
            schedule, probability = "constant", checks.number("schedule", schedule, 0, 1)
        self.schedule: Any = schedule
        self.probability = checks.number(
            "probability", 0.25 if probability is None else probability, 0, 1
        )
        self.start_epoch = checks.integer("start_epoch", start_epoch, 0)
        self.variable = tf.Variable(0.0, trainable=False)

    def probability_at(self, epoch: int, epochs: int) -> float:
        """The probability in a 0-based epoch of a run."""
        if epoch < self.start_epoch:
            return 0.0
        if callable(self.schedule):
            return checks.number(f"schedule({epoch})", self.schedule(epoch), 0, 1)
        shape = _SHAPES[self.schedule]
        progress = (epoch + 1 - self.start_epoch) / (epochs - self.start_epoch)
        return self.probability * shape(progress) / shape(1)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.variable.assign(self.probability_at(epoch, self.params["epochs"]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs["sampling_probability"] = self.probability_at(epoch, self.params["epochs"])
