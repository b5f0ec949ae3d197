"""`Checkpoint`: it keeps a run's history and its best model, and asks `fit` to make it resumable.

The saving and restoring of the run itself is in `training/resuming.py`.
"""

import csv
import math
import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import keras

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import local_path, replacing
from kseq2seq.folder import RunFolder, stored_config
from kseq2seq.pairs.corpus import write_json_lines
from kseq2seq.training.signals import DeferredSignals
from kseq2seq.training.validation import MetricCallback, is_finite

_MODES = {"min": "loss|perplexity|error", "max": "bleu|chrf|accuracy|f1"}


def mode_of(monitor: str) -> str:
    """`"min"` or `"max"`: whether a low or a high value of this log is better."""
    for mode, words in _MODES.items():
        if re.search(words, monitor):
            return mode
    raise ValueError(f'Is a high or a low {monitor} better? Say so with `mode`: "max" or "min".')


@dataclass(kw_only=True)
class Scoreboard:
    """How a run has scored so far."""

    history: list[dict[str, float]] = field(default_factory=list)
    best: float | None = None
    best_epoch: int | None = None
    waited: int = 0
    """How many scored epochs have passed since the best."""

    stopped_early: bool = False


class Checkpoint(keras.callbacks.Callback):
    """Saves a run as it goes, so that the same script, run again, resumes it.

    The folder gets the best model so far, `model.keras`; `history.csv`; and `checkpoint.npz`,
    which is written after each epoch, by the clock, and on SIGTERM or Ctrl-C. When `fit` returns,
    the model holds the best weights. Training needs a `Corpus` or a `Stream`.

    The folder is private, since it also keeps the training pairs, as `trained_on.jsonl`. Only
    `model.keras` is fit to hand over.

    Args:
        directory: The folder. Only one process at a time may train in it.
        every_minutes: The most time between two saves.
        monitor: The log that picks the best model. By default the first `MetricCallback`'s, or
            else `val_loss`. Without either, the last model counts as the best. The lower loss
            breaks a tie.
        mode: `"min"` or `"max"`, if the monitor's name does not tell.
        patience: Stop after this many scored epochs without a new best.
        settings: Further values that must be the same for the run to resume.

    Attributes:
        state: The run's `best` score, its 1-based `best_epoch`, and its `history`.
        diverged: Whether the run stopped because the loss or the weights turned NaN.
    """

    def __init__(
        self,
        directory: FilePath,
        *,
        every_minutes: float = 10,
        monitor: str | None = None,
        mode: str | None = None,
        patience: int | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.directory = local_path("directory", directory)
        self.folder = folder = RunFolder(self.directory)
        # A folder that holds one of these files, but no run, is the user's and is refused.
        self.files = [folder.model, folder.history, folder.trained_on, folder.trained_on_earlier]
        self.every_minutes = checks.number("every_minutes", every_minutes)
        self.monitor = monitor
        self.mode = checks.choice("mode", mode, (None, *_MODES))
        self.patience = None if patience is None else checks.integer("patience", patience)
        self.settings = settings or {}
        self.state, self.diverged = Scoreboard(), False
        self.is_stage = False  # Whether `train` goes on with other stages afterwards.
        self.signals: DeferredSignals | None = None  # Stages that train side by side share them.
        self.locked: Callable[[], AbstractContextManager[None]] = folder.locked
        self._model_file = folder.model

    def choose_monitor(
        self, callbacks: list[keras.callbacks.Callback], has_validation: bool, frequency: object
    ) -> None:
        """For `fit`, before a run: settles which log picks the best model."""
        self._validation_skips_epochs = has_validation and frequency != 1
        scored = [callback.key for callback in callbacks if isinstance(callback, MetricCallback)]
        default = next(iter(scored), "val_loss" if has_validation else None)
        self.chosen_monitor = self.monitor or default
        if self.chosen_monitor:
            self._sign = 1 if (self.mode or mode_of(self.chosen_monitor)) == "max" else -1
        else:
            reason = "nothing is monitored. Pass `validation_data`."
            checks.reject_if_given(reason, patience=self.patience)

    def on_train_begin(self, logs: Any = None) -> None:
        self.diverged = False
        if self.model.replicas.is_chief:
            pairs = self.model.translator.pairs[0]
            write_json_lines(self.folder.trained_on, pairs.last)
            if pairs.earlier:
                write_json_lines(self.folder.trained_on_earlier, pairs.earlier)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._is_epoch_whole = batch + 1 == self.params["steps"]
        if not math.isfinite(logs["loss"]):
            self._diverge()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self._is_epoch_whole or self.has_diverged():
            return
        scores = {name: float(value) for name, value in logs.items() if isinstance(value, Real)}
        self.state.history.append({"epoch": epoch + 1, **scores})
        self._judge(epoch, scores)
        if self.model.replicas.is_chief:
            self._write_history()

    def on_train_end(self, logs: Any = None) -> None:
        """Gives the model the best weights, and the history of the whole run."""
        self.model.replicas.wait_for_all()  # The chief has finished writing.
        if self.state.best_epoch is not None:
            stored_config(self._model_file)  # It explains a damaged file.
            self.model.load_weights(self._model_file)
        self.model.history = self.whole_history()

    def has_diverged(self) -> bool:
        """For `fit`, before it saves: looks for NaN in the weights, and stops the run on it."""
        if not (self.diverged or is_finite(self.model)):
            self._diverge()
        return self.diverged

    def _judge(self, epoch: int, scores: dict[str, float]) -> None:
        """Saves the model if it is the best, and stops the run if patience has run out."""
        state, monitor = self.state, self.chosen_monitor
        score = scores.get(monitor or "")
        if monitor and score is None:
            validated = [f"val_{metric.name}" for metric in self.model.metrics]
            if monitor in validated and self._validation_skips_epochs:
                return
            raise ValueError(f"`monitor` is {monitor!r}; the logs hold only {[*scores]}.")
        if score is None or self._replaces_best(epoch, scores):
            state.best, state.best_epoch, state.waited = score, epoch + 1, 0
            if self.model.replicas.is_chief:
                self.model.save(self._model_file)
        else:
            state.waited += 1
        state.stopped_early = state.waited >= (self.patience or math.inf)
        self.model.stop_training |= state.stopped_early

    def _replaces_best(self, epoch: int, scores: dict[str, float]) -> bool:
        """Whether this epoch's model takes the place of the one that has been kept so far."""
        state = self.state
        best = next((row for row in state.history if row["epoch"] == state.best_epoch), None)
        return self._rank(scores) > (self._rank(best) if best else (-math.inf, 0))

    def _rank(self, scores: dict[str, float]) -> tuple[float, float]:
        """Higher is better: the monitored score, and then the loss."""
        score = self._sign * scores[self.chosen_monitor or ""]
        return score, -scores.get("val_loss", scores["loss"])

    def _diverge(self) -> None:
        self.diverged = self.model.stop_training = True
        epoch = self.state.best_epoch
        kept = f"The best model, of epoch {epoch}, is kept" if epoch else "No model was saved yet"
        warnings.warn(
            f"Training stopped: the loss or the weights turned NaN. {kept}. Try a lower learning "
            "rate.",
            stacklevel=2,
        )

    def whole_history(self) -> keras.callbacks.History:
        """The history of the run. Keras's own would lack the epochs from before an interruption."""
        history = keras.callbacks.History()
        history.set_model(self.model)
        history.set_params(self.params)
        history.on_train_begin()
        for row in self.state.history:
            scores = {name: value for name, value in row.items() if name != "epoch"}
            history.on_epoch_end(row["epoch"] - 1, scores)
        return history

    def _write_history(self) -> None:
        names = list(dict.fromkeys(name for row in self.state.history for name in row))
        with (
            replacing(self.folder.history) as scratch,
            scratch.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(self.state.history)
