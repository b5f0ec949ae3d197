"""The optimizer that a bare `model.compile()` picks."""

import math
from typing import Any

import keras


@keras.saving.register_keras_serializable(package="kseq2seq")
class CosineAdamW(keras.optimizers.AdamW):
    """AdamW with tuned settings, which decays only matrices.

    Under `Seq2Seq.fit`, `learning_rate` is the peak: the rate rises to it over `warmup_steps`, or
    a tenth of a shorter run, and falls along a cosine to zero at the last epoch. Callbacks that
    set the learning rate move that peak. Other arguments are those of `keras.optimizers.AdamW`.
    """

    def __init__(
        self,
        learning_rate: float = 3e-3,
        *,
        warmup_steps: int = 200,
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
        self._spare = super().exclude_from_weight_decay  # Keras would track a list of variables.

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        """Spares these too, beside the vectors."""
        exclude = super().exclude_from_weight_decay
        exclude(var_list, var_names)
        self._spare = lambda vectors: exclude([*vectors, *(var_list or ())], var_names)

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            self._spare([v for v in variables if len(v.shape) < 2])
        super().build(variables)

    def share_of_peak(self, step: int, total: float) -> float:
        """The schedule, at a 0-based step of `total`, which may be infinite."""
        warmup = min(self.warmup_steps, total / 10)
        if step < warmup:
            return min(1, (step + 1) / warmup)
        return (1 + math.cos(math.pi * min(1, (step - warmup) / (total - warmup)))) / 2

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"warmup_steps": self.warmup_steps}
