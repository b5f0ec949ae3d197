"""The optimizer that a bare `model.compile()` picks, its schedule, and weight averaging."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np

from kseq2seq.common import checks


@keras.saving.register_keras_serializable(package="kseq2seq")
class CosineAdamW(keras.optimizers.AdamW):
    """AdamW with tuned settings, which decays only matrices.

    Under `Seq2Seq.fit`, `learning_rate` is the peak: the rate rises to it over `warmup_steps`, or
    a tenth of a shorter run, and falls along a cosine to zero. Each call of `fit` does so anew,
    from its `initial_epoch` to its last. Callbacks that set the learning rate move the peak. The
    token vectors learn at `embedding_rate` times the rate of the rest; about 0.2 keeps pretrained
    ones from forgetting what a small corpus does not teach. Other arguments are those of
    `keras.optimizers.AdamW`.
    """

    def __init__(
        self,
        learning_rate: float = 3e-3,
        *,
        warmup_steps: int = 200,
        embedding_rate: float = 1.0,
        weight_decay: float = 0.1,
        beta_2: float = 0.98,
        global_clipnorm: float | None = 1.0,
        **kwargs: Any,
    ) -> None:
        if isinstance(learning_rate, dict) or callable(learning_rate):
            raise ValueError("`learning_rate` must be a number; give a schedule to AdamW itself.")
        if kwargs.get("clipnorm") or kwargs.get("clipvalue"):
            global_clipnorm = None
        super().__init__(
            float(learning_rate),
            weight_decay,
            beta_2=beta_2,
            global_clipnorm=global_clipnorm,
            **kwargs,
        )
        self.warmup_steps = warmup_steps
        self.embedding_rate = checks.positive("embedding_rate", embedding_rate)
        # The user's exclusions are kept in a function, since Keras would save a list of variables.
        self._spare = super().exclude_from_weight_decay

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        """Spares these from weight decay, as well as the biases and other vectors."""
        exclude = super().exclude_from_weight_decay
        exclude(var_list, var_names)
        self._spare = lambda vectors: exclude([*vectors, *(var_list or ())], var_names)

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            self._spare([v for v in variables if len(v.shape) < 2])
        super().build(variables)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        # Keras passes TensorFlow's variable here, whose name is not the weight's own.
        weight = self._trainable_variables[self._get_variable_index(variable)]
        share = self.embedding_rate if weight.name == "embeddings" else 1
        super().update_step(gradient, variable, learning_rate * share)

    def share_of_peak(self, step: int, total: float) -> float:
        """The schedule, at a 0-based step of `total`, which may be infinite."""
        if total == math.inf:  # The call may be shorter than the warm-up, so earlier calls count.
            step = int(self.iterations)
        warmup = min(self.warmup_steps, total / 10)
        if step < warmup:
            return min(1, (step + 1) / warmup)
        return (1 + math.cos(math.pi * min(1, (step - warmup) / (total - warmup)))) / 2

    def get_config(self) -> dict[str, Any]:
        added = {"warmup_steps": self.warmup_steps, "embedding_rate": self.embedding_rate}
        return super().get_config() | added


def inner_optimizers(optimizer: Any) -> list[Any]:
    """The optimizers that do the work inside loss scaling or a `MultiOptimizer`; or else itself."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    return getattr(inner, "optimizers", [inner])


def cosine_optimizers(optimizer: Any) -> list[CosineAdamW]:
    """The inner optimizers that follow the cosine schedule."""
    return [inner for inner in inner_optimizers(optimizer) if isinstance(inner, CosineAdamW)]


@contextmanager
def scheduled_rate(optimizer: Any, step: int, total: float) -> Iterator[None]:
    """Gives a `CosineAdamW` the rate of one step. Between steps, callbacks see and set its peak."""
    peaks = [(each, float(each.learning_rate.numpy())) for each in cosine_optimizers(optimizer)]
    for each, peak in peaks:
        each.learning_rate = peak * each.share_of_peak(step, total)
    try:
        yield
    finally:
        for each, peak in peaks:
            each.learning_rate = peak


class WeightAverage:
    """With `use_ema`, puts the optimizer's moving average into the model between two epochs.

    So the weights that are scored are the ones that are saved, which Keras's `SwapEMAWeights`
    does not ensure. Without `use_ema` it does nothing.
    """

    def __init__(self, model: keras.Model) -> None:
        self._optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        is_used = any(inner.use_ema for inner in inner_optimizers(model.optimizer))
        self._variables = model.trainable_variables if is_used else []
        self._raw: dict[int, np.ndarray] = {}

    def swap_in(self) -> None:
        """Sets the raw weights aside, and gives the model their average."""
        self._raw = {id(variable): variable.numpy() for variable in self._variables}
        if self._variables:
            self._optimizer.finalize_variable_values(self._variables)

    def swap_out(self) -> None:
        """Gives the model its raw weights back."""
        for variable in self._variables:
            variable.assign(self.raw_value(variable))
        self._raw = {}

    def raw_value(self, variable: keras.Variable) -> np.ndarray:
        """The value that training would go on from."""
        return self._raw[id(variable)] if id(variable) in self._raw else variable.numpy()
