"""The callbacks of one `fit`, in the order in which they must run."""

from typing import Any

import keras
import tensorflow as tf

from kseq2seq.callbacks.agreement import ChiefsScores, JointStop
from kseq2seq.callbacks.checkpoint import Checkpoint
from kseq2seq.callbacks.optimizing import AveragedWeights, CosineSchedule
from kseq2seq.callbacks.scheduled_sampling import ScheduledSampling
from kseq2seq.callbacks.validation import MetricCallback
from kseq2seq.training.distributed import Replicas
from kseq2seq.training.optimizer import CosineAdamW

_WRITERS = (keras.callbacks.ModelCheckpoint, keras.callbacks.CSVLogger, keras.callbacks.TensorBoard)
_PLACES: list[tuple[Any, int]] = [
    (CosineSchedule | AveragedWeights, -3),
    (MetricCallback | ScheduledSampling, -2),
    (ChiefsScores, -1),
    (JointStop, 1),
    (Checkpoint, 2),
]


def arrange(given: Any, optimizer: Any, replicas: Replicas) -> list[keras.callbacks.Callback]:
    """The optimizer's, then those that log metrics, then those that read them; saving last."""
    dropped = (keras.callbacks.SwapEMAWeights, *(() if replicas.is_chief else _WRITERS))
    callbacks = [c for c in tf.nest.flatten(given or []) if not isinstance(c, dropped)]
    for kind in (Checkpoint, ScheduledSampling):
        if sum(isinstance(callback, kind) for callback in callbacks) > 1:
            raise ValueError(f"`callbacks` may hold only one {kind.__name__}.")
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    if isinstance(optimizer, CosineAdamW):
        callbacks.append(CosineSchedule(optimizer))
    if optimizer.use_ema:
        callbacks.append(AveragedWeights())
    if replicas.has_workers:
        callbacks += [ChiefsScores(), JointStop()]
    return sorted(callbacks, key=lambda c: sum(n for kind, n in _PLACES if isinstance(c, kind)))
