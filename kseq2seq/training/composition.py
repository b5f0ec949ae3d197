"""How the user's callbacks and optimizer go together in a run.

The rule: a Keras feature either does what it does in any Keras model, or is refused by name
before the first step. It never does something else silently.
"""

from typing import Any

import keras
import tensorflow as tf

from kseq2seq.training.checkpoint import Checkpoint, mode_of
from kseq2seq.training.distributed import BroadcastLogs
from kseq2seq.training.optimizer import inner_optimizers
from kseq2seq.training.scheduled_sampling import ScheduledSampling
from kseq2seq.training.validation import MetricCallback

MONITORING_CALLBACKS = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.ModelCheckpoint,
)

_WRITERS = (keras.callbacks.ModelCheckpoint, keras.callbacks.CSVLogger, keras.callbacks.TensorBoard)
"""With several workers, only the chief runs these."""


def compose(given: Any, model: keras.Model) -> list[keras.callbacks.Callback]:
    """The callbacks in order: those that add to the logs, those that read them, the checkpoint."""
    # `WeightAverage` does the work of `SwapEMAWeights`.
    dropped = (keras.callbacks.SwapEMAWeights, *(() if model.replicas.is_chief else _WRITERS))
    callbacks = [c for c in tf.nest.flatten(given or []) if not isinstance(c, dropped)]
    _refuse_conflicts(callbacks, model.optimizer)
    for callback in callbacks:
        if isinstance(callback, MONITORING_CALLBACKS) and callback.mode == "auto":
            # Keras knows the direction of a loss only, and would fail after the first epoch.
            callback.mode = mode_of(callback.monitor)
    loggers = [c for c in callbacks if isinstance(c, MetricCallback | ScheduledSampling)]
    checkpoints = [c for c in callbacks if isinstance(c, Checkpoint)]
    readers = [c for c in callbacks if c not in loggers + checkpoints]
    broadcast = [BroadcastLogs()] if model.replicas.has_workers else []
    return [*loggers, *broadcast, *readers, *checkpoints]


def only(kind: type, callbacks: list[keras.callbacks.Callback]) -> Any:
    """The callback of this kind, or None."""
    found = [callback for callback in callbacks if isinstance(callback, kind)]
    if len(found) > 1:
        raise ValueError(f"`callbacks` may hold only one {kind.__name__}.")
    return found[0] if found else None


def _refuse_conflicts(callbacks: list[keras.callbacks.Callback], optimizer: Any) -> None:
    checkpoint, optimizers = only(Checkpoint, callbacks), inner_optimizers(optimizer)
    if checkpoint and hasattr(getattr(optimizer, "inner_optimizer", optimizer), "optimizers"):
        raise ValueError(
            "A Checkpoint cannot resume a MultiOptimizer. Use one optimizer, and freeze parts with "
            "`trainable = False`; or keep the best model with ModelCheckpoint."
        )
    if backup := only(keras.callbacks.BackupAndRestore, callbacks):
        conflicts = {
            "beside a Checkpoint": checkpoint,
            "with `use_ema`": any(inner.use_ema for inner in optimizers),
            "inside an epoch (`save_freq`)": backup.save_freq != "epoch",
        }
        if case := next((case for case, applies in conflicts.items() if applies), None):
            raise ValueError(
                f"BackupAndRestore cannot resume rightly {case}. Use `kseq2seq.Checkpoint` in its "
                "place, which also keeps the position in the data and the best score."
            )
