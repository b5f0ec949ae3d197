"""Training that can be interrupted at any moment, and that keeps its best model."""

import csv
import math
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from numbers import Real
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kseq2seq import checks
from kseq2seq.callbacks.optimizing import AveragedWeights, CosineSchedule, is_finite
from kseq2seq.callbacks.scheduled_sampling import ScheduledSampling
from kseq2seq.callbacks.validation import MetricCallback
from kseq2seq.checks import FilePath
from kseq2seq.search.options import SearchOptions
from kseq2seq.storage import MODEL_FILE, locked, replacing
from kseq2seq.training.run_state import RunState, describe

STATE_FILE = "checkpoint.npz"
HISTORY_FILE = "history.csv"

_COUNTERS = ("best", "best_epoch", "wait", "cooldown_counter")
_MODES = {"min": "loss|perplexity|error", "max": "bleu|chrf|accuracy|f1"}


class Checkpoint(keras.callbacks.Callback):
    """Saves a run as it goes, so that the same script, run again, resumes it.

    The folder gets the best model so far, `model.keras`; `history.csv`; and `checkpoint.npz`,
    which is written after each epoch, by the clock, and on SIGTERM or Ctrl-C. When `fit` returns,
    the model holds the best weights. Training needs a `Corpus` or a `Stream`.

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
        self.directory = Path(directory)
        self.every_minutes = checks.number("every_minutes", every_minutes)
        self.monitor = monitor
        self.mode = checks.choice("mode", mode, (None, *_MODES))
        self.patience = None if patience is None else checks.integer("patience", patience)
        self.settings = settings or {}
        self.diverged = False

    @contextmanager
    def session(
        self, model: Any, callbacks: list[Any], epochs: int, run: dict[str, Any]
    ) -> Iterator[int | None]:
        """For `fit`: restores the run, and yields its next step, or None if it has finished."""
        self.set_model(model)
        self._callbacks, self._steps, self.diverged = callbacks, run["steps_per_epoch"], False
        self._choose_monitor(has_validation=run["validation data"] is not None)
        self._writes = model.replicas.is_chief
        with locked(self.directory) if self._writes else nullcontext(), self._catching_signals():
            self._open(self._describe(epochs, run))
            self._check_folder_is_shared()
            epoch, batch = divmod(self.state.step, self._steps)
            if self.state.stopped_early or epoch >= epochs:
                _say(f"The run in {self.directory} has finished; nothing is left to train.")
                self.on_train_end()
                yield None
                return
            if self.state.step:
                _say(f"Resuming {self.directory} at epoch {epoch + 1}, step {batch + 1}.")
            yield self.state.step

    def on_train_begin(self, logs: Any = None) -> None:
        for name, callback in self._stock_callbacks().items():
            vars(callback).update(self.state.counters.get(name, {}))
        self._saved_at = time.monotonic()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._first_step = epoch * self._steps
        if self.state.step > self._first_step:
            for variable, value in zip(self._meters(), self._meter_values, strict=True):
                variable.assign(value)
            self.model.train_function.steps_to_skip = self.state.step - self._first_step

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._first_step + batch < self.state.step:
            return  # Skipped on resuming.
        self.state.step += 1
        self._heed_signals()
        if not math.isfinite(logs["loss"]):
            self._diverge()
        elif batch + 1 < self._steps:  # The last step is saved with its epoch's scores.
            is_due = time.monotonic() - self._saved_at >= 60 * self.every_minutes
            if is_due or self._signal or self.model.stop_training:
                self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.diverged or self.state.step < self._first_step + self._steps:
            return
        if not is_finite(self.model):
            self._diverge()
            return
        scores = {name: float(value) for name, value in logs.items() if isinstance(value, Real)}
        self.state.history.append({"epoch": epoch + 1, **scores})
        self._judge(epoch, scores)
        if self._writes:
            self._write_history()
        self._heed_signals()
        self._save()

    def on_train_end(self, logs: Any = None) -> None:
        self.model.replicas.gather(0)  # The chief has finished writing.
        if self.state.best_epoch is not None:
            self.model.load_weights(self.directory / MODEL_FILE)
        history = self.model.history = keras.callbacks.History()
        history.set_model(self.model)
        history.set_params(self.params)
        history.on_train_begin()
        for row in self.state.history:
            history.on_epoch_end(row["epoch"] - 1, {k: v for k, v in row.items() if k != "epoch"})

    def _choose_monitor(self, has_validation: bool) -> None:
        scored = [c.key for c in self._callbacks if isinstance(c, MetricCallback)]
        self._monitor = self.monitor or next(iter(scored + ["val_loss"] * has_validation), None)
        if self._monitor is None:
            checks.reject_if_given(
                "nothing is monitored. Pass `validation_data`.", patience=self.patience
            )
            return
        named = [mode for mode, words in _MODES.items() if re.search(words, self._monitor)]
        if not (self.mode or named):
            raise ValueError(f"Is a high or a low {self._monitor} better? Say so with `mode`.")
        self._sign = 1 if (self.mode or named[0]) == "max" else -1

    def _describe(self, epochs: int, run: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings | run | {"monitor": self._monitor, "mode": self.mode}
        for callback in self._callbacks:
            if isinstance(callback, CosineSchedule | ScheduledSampling):
                settings["epochs"] = epochs  # They shape the schedule. Otherwise a run may grow.
            if isinstance(callback, ScheduledSampling):
                settings["sampling"] = [callback.probability_at(e, epochs) for e in range(epochs)]
            if isinstance(callback, MetricCallback):
                scoring = getattr(callback.metric, "keywords", {})
                search = asdict(SearchOptions.of(callback.options))
                settings[callback.key] = {"data": callback.corpus, **scoring, **search}
        optimizer = keras.optimizers.serialize(self.model.optimizer)
        given = describe(settings | {"optimizer": optimizer})
        return {"sampling": None} | given | describe(self.model.get_config(), "model")

    def _open(self, settings: dict[str, Any]) -> None:
        """Restores the folder's run, or starts one."""
        path = self.directory / STATE_FILE
        if not path.exists() and (self.directory / MODEL_FILE).exists():
            raise ValueError(
                f"{self.directory} holds a model but no checkpoint, and training would replace "
                "it. Name another folder; --init-from starts from this model's weights."
            )
        state, values = RunState.read(path) if path.exists() else (None, [])
        if not (state and state.step):
            self.state = RunState(settings, self.model.seed)
            if self._writes:
                self.state.write(path, [])
            return
        if not state.history:  # Nothing has been judged, so a wrong monitor may be mended.
            state.settings |= {name: settings[name] for name in ("monitor", "mode")}
        variables = self._variables() + self._meters()
        rate = self.model.optimizer.learning_rate
        saved = dict(zip(map(id, variables), values, strict=False))
        if np.array_equal(saved.get(id(rate), math.nan), rate):
            # The model that was interrupted, with its rate where a callback had put it.
            settings = {k: v for k, v in settings.items() if not k.endswith(".learning_rate")}
        changes = state.differences(settings)
        if changes or [v.shape for v in variables] != [value.shape for value in values]:
            raise ValueError(
                f"{self.directory} holds another run: {'; '.join(changes[:4]) or 'other weights'}. "
                "Restore that to resume it. Or name a new folder, and start from this one's model "
                f"with `--init-from {self.directory}` (in Python, `kseq2seq.load`)."
            )
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        self.state, self.model.seed = state, state.seed
        self._meter_values = values[len(self._variables()) :]

    def _check_folder_is_shared(self) -> None:
        steps = self.model.replicas.gather(self.state.step)
        seen = self.model.replicas.gather((self.directory / STATE_FILE).exists())
        if not seen.all() or steps.min() != steps.max():
            raise ValueError(
                f"The workers must share {self.directory}. Name a folder that all see."
            )

    def _judge(self, epoch: int, scores: dict[str, float]) -> None:
        """Saves the model if it is the best, and stops the run if patience is out."""
        state, score = self.state, scores.get(self._monitor or "")
        if self._monitor and score is None:
            if self._monitor in ("val_loss", "val_perplexity") and self._validates_later():
                return
            raise ValueError(f"`monitor` is {self._monitor!r}; the logs hold only {[*scores]}.")
        best = next((row for row in state.history if row["epoch"] == state.best_epoch), None)
        if score is None or self._rank(scores) > (self._rank(best) if best else (-math.inf, 0)):
            state.best, state.best_epoch, state.waited = score, epoch + 1, 0
            if self._writes:
                with replacing(self.directory / MODEL_FILE) as scratch:
                    self.model.save(scratch)
        else:
            state.waited += 1
        state.stopped_early = state.waited >= (self.patience or math.inf) or any(
            getattr(callback, "stopped_epoch", 0) for callback in self._stock_callbacks().values()
        )
        self.model.stop_training |= state.stopped_early

    def _rank(self, scores: dict[str, float]) -> tuple[float, float]:
        return self._sign * scores[self._monitor or ""], -scores.get("val_loss", scores["loss"])

    def _validates_later(self) -> bool:
        settings = self.state.settings
        return settings["validation data"] is not None and settings["validation_freq"] != 1

    def _save(self) -> None:
        """Writes the checkpoint, and then obeys a signal that waited for it."""
        if not is_finite(self.model):
            self._diverge()
            return
        self.state.counters = {
            name: {
                key: float(value) for key in _COUNTERS if (value := vars(c).get(key)) is not None
            }
            for name, c in self._stock_callbacks().items()
        }
        raw = next((c.raw for c in self._callbacks if isinstance(c, AveragedWeights)), {})
        values = [raw.get(id(v), v.numpy()) for v in self._variables() + self._meters()]
        if self._writes:
            self.state.write(self.directory / STATE_FILE, values)
        self._saved_at = time.monotonic()
        if self._signal:
            self.model.replicas.gather(0)
            _say(f"\nStopped, and saved in {self.directory}. Run the same again to resume.")
            raise (
                KeyboardInterrupt
                if self._signal == signal.SIGINT
                else SystemExit(128 + self._signal)
            )

    def _diverge(self) -> None:
        self.diverged = self.model.stop_training = True
        epoch = self.state.best_epoch
        kept = f"The best model, of epoch {epoch}, is kept" if epoch else "No model was saved yet"
        warnings.warn(
            f"Training stopped at step {self.state.step:,}: the loss or the weights turned NaN. "
            f"{kept}. Try a lower learning rate.",
            stacklevel=2,
        )

    def _write_history(self) -> None:
        names = list(dict.fromkeys(name for row in self.state.history for name in row))
        with (
            replacing(self.directory / HISTORY_FILE) as scratch,
            scratch.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(self.state.history)

    def _variables(self) -> list[keras.Variable]:
        """The weights, dropout's random state, and the optimizer's."""
        return [*self.model.variables, *self.model.optimizer.variables]

    def _meters(self) -> list[keras.Variable]:
        return [variable for metric in self.model.metrics for variable in metric.variables]

    def _stock_callbacks(self) -> dict[str, keras.callbacks.Callback]:
        stock = keras.callbacks
        kinds = (stock.EarlyStopping, stock.ReduceLROnPlateau, stock.ModelCheckpoint)
        found = [callback for callback in self._callbacks if isinstance(callback, kinds)]
        return {f"{type(c).__name__} of {c.monitor}": c for c in found}

    def _heed_signals(self) -> None:
        """A signal to any worker counts for all, from the same step."""
        self._signal = int(self.model.replicas.gather(self._received).max())

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """The first signal waits for the next save. A second one acts at once."""
        self._signal = self._received = 0
        is_main = threading.current_thread() is threading.main_thread()
        before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if is_main}

        def note(number: Any, _: Any) -> None:
            self._received = number
            signal.signal(number, before[number])

        for number in before:
            signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
