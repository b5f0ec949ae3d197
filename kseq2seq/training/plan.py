"""What one call of `fit` is to do."""

from dataclasses import dataclass

import keras

from kseq2seq.data.feeding import BatchSource


@dataclass(frozen=True, kw_only=True)
class FitPlan:
    """The arguments of `fit`, checked, and its data as batches."""

    callbacks: list[keras.callbacks.Callback]
    """In the order in which they run."""

    training_data: object
    validation_data: object
    training: BatchSource
    validation: BatchSource | None
    batch_size: int
    shuffle: bool
    epochs: int
    initial_epoch: int
    steps_per_epoch: int | None
    """None if an epoch is one pass over a dataset whose length is unknown."""

    validation_steps: int | None
    validation_freq: int | list[int]
    verbose: int | str
