"""Saves a run as it goes, and restores it when the same script runs again."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import Any

import keras
import numpy as np

from kseq2seq.callbacks.checkpoint import Checkpoint
from kseq2seq.callbacks.scheduled_sampling import ScheduledSampling
from kseq2seq.callbacks.validation import MetricCallback
from kseq2seq.common.storage import MODEL_FILE
from kseq2seq.common.writing import locked
from kseq2seq.search.options import SearchOptions
from kseq2seq.training.composition import MONITORING_CALLBACKS
from kseq2seq.training.optimizer import WeightAverage, cosine_optimizers
from kseq2seq.training.run_state import STATE_FILE, RunState, describe
from kseq2seq.training.signals import DeferredSignals

_COUNTERS = ("best", "best_epoch", "wait", "cooldown_counter")
"""What Keras's callbacks remember from epoch to epoch, and forget when training begins."""


class Resumer:
    """Reads and writes the `checkpoint.npz` of one run.

    Args:
        checkpoint: The user's callback, which names the folder. Its model and params are set.
        callbacks: All the run's callbacks.
        identity: The arguments of `fit` that must not change.
        average: The run's weight average. It is the raw weights that training goes on from.
    """

    state: RunState

    def __init__(
        self,
        checkpoint: Checkpoint,
        callbacks: list[keras.callbacks.Callback],
        identity: dict[str, Any],
        average: WeightAverage,
    ) -> None:
        self.checkpoint, self._model, self._folder = (
            checkpoint,
            checkpoint.model,
            checkpoint.directory,
        )
        self._callbacks, self._identity, self._average = callbacks, identity, average
        self._epochs, self._epoch_length = checkpoint.params["epochs"], checkpoint.params["steps"]
        self._signals = DeferredSignals()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Locks the folder, restores its run or starts one, and holds signals back meanwhile."""
        is_chief = self._model.replicas.is_chief
        monitor = self.checkpoint.choose_monitor(self._callbacks, self._identity)
        with locked(self._folder) if is_chief else nullcontext(), self._signals:
            self.state = self.checkpoint.state = self._restore(self._settings(monitor))
            self._check_folder_is_shared()
            epoch, step = divmod(self.state.step, self._epoch_length)
            if self.has_finished():
                _say(f"The run in {self._folder} has finished; nothing is left to train.")
            elif self.state.step:
                _say(f"Resuming {self._folder} at epoch {epoch + 1}, step {step + 1}.")
            self._saved_at = time.monotonic()
            yield

    def has_finished(self) -> bool:
        """Whether the run has reached its last epoch, or has stopped early."""
        return self.state.stopped_early or self.state.step >= self._epochs * self._epoch_length

    def restore_callbacks(self) -> None:
        """Gives Keras's own callbacks their counters back. It must follow `on_train_begin`."""
        for name, callback in self._counting_callbacks().items():
            vars(callback).update(self.state.counters.get(name, {}))

    def defer_signals(self) -> None:
        """From the first step on, a signal waits until the run has been saved."""
        self._signals.is_deferring = True

    def after_step(self, step: int) -> None:
        """Saves if the time has come, or the run is stopping."""
        self.state.step = step
        if step % self._epoch_length == 0:
            return  # An epoch's last step is saved together with the epoch's scores.
        is_due = time.monotonic() - self._saved_at >= 60 * self.checkpoint.every_minutes
        signal = self._signal()
        if is_due or signal or self._model.stop_training:
            self._save(signal)

    def after_epoch(self) -> None:
        """Saves, unless the epoch was cut short, which `after_step` has saved."""
        if self.state.step % self._epoch_length == 0:
            callbacks = self._counting_callbacks().values()
            self.state.stopped_early |= any(getattr(c, "stopped_epoch", 0) for c in callbacks)
            self._save(self._signal())

    def _settings(self, monitor: str | None) -> dict[str, Any]:
        """All that must be the same for the run to resume, as flat values."""
        checkpoint, epochs = self.checkpoint, self._epochs
        settings = checkpoint.settings | self._identity
        settings |= {"monitor": monitor, "mode": checkpoint.mode}
        # Where no schedule depends on the number of epochs, a run may be made longer.
        if cosine_optimizers(self._model.optimizer):
            settings["epochs"] = epochs
        for callback in self._callbacks:
            if isinstance(callback, ScheduledSampling):
                settings["epochs"] = epochs
                settings["sampling"] = [callback.probability_at(e, epochs) for e in range(epochs)]
            if isinstance(callback, MetricCallback):
                scoring = getattr(callback.metric, "keywords", {})
                search = asdict(SearchOptions.of(callback.options))
                settings[callback.key] = {"data": callback.corpus, **scoring, **search}
        settings["optimizer"] = keras.optimizers.serialize(self._model.optimizer)
        return {"sampling": None} | describe(settings) | describe(self._model.get_config(), "model")

    def _restore(self, settings: dict[str, Any]) -> RunState:
        """The state of the folder's run, whose variables the model gets; or that of a new run."""
        path = self._folder / STATE_FILE
        if not path.exists():
            self._check_nothing_is_replaced()
        state, values = RunState.read(path) if path.exists() else (None, [])
        if not (state and state.step):
            state = RunState(settings=settings, seed=self._model.seed)
            if self._model.replicas.is_chief:
                state.write(path, [])
            return state
        self._check_is_same_run(state, values, settings)
        for variable, value in zip(self._variables(), values, strict=True):
            variable.assign(value)
        self._model.seed = state.seed
        return state

    def _check_nothing_is_replaced(self) -> None:
        """The folder holds no run, so whatever it holds is the user's."""
        found = [name for name in self.checkpoint.files if (self._folder / name).exists()]
        if MODEL_FILE in found:
            raise ValueError(
                f"{self._folder} holds a model but no checkpoint, and training would replace "
                "it. Name another folder; --init-from starts from this model's weights."
            )
        if found:
            raise ValueError(
                f"{self._folder} is not a training folder, and training would replace its "
                f"{' and '.join(found)}. Name another folder."
            )

    def _check_is_same_run(
        self, state: RunState, values: list[np.ndarray], settings: dict[str, Any]
    ) -> None:
        if not state.history:  # Nothing has been judged yet, so a wrong monitor may be mended.
            state.settings |= {name: settings[name] for name in ("monitor", "mode")}
        variables, rate = self._variables(), self._model.optimizer.learning_rate
        saved = dict(zip(map(id, variables), values, strict=False))
        if np.array_equal(saved.get(id(rate), math.nan), rate):
            # This is the very model that was interrupted, and a callback has changed its rate.
            settings = {k: v for k, v in settings.items() if not k.endswith(".learning_rate")}
        changes = state.differences(settings)
        if state.began_in < 3 and any("_tokenizer.model" in change for change in changes):
            raise ValueError(
                f"The run in {self._folder} began when vocabularies still kept rare subwords. To "
                "resume it, pass keep_rare=True to `SubwordTokenizer.train`."
            )
        if changes or [v.shape for v in variables] != [value.shape for value in values]:
            raise ValueError(
                f"{self._folder} holds another run: {'; '.join(changes[:4]) or 'other weights'}. "
                "Restore that to resume it. Or name a new folder, and start from this one's model "
                f"with `--init-from {self._folder}` (in Python, `kseq2seq.load`)."
            )

    def _check_folder_is_shared(self) -> None:
        steps = self._model.replicas.gather(self.state.step)
        seen = self._model.replicas.gather((self._folder / STATE_FILE).exists())
        if not seen.all() or steps.min() != steps.max():
            raise ValueError(f"The workers must share {self._folder}. Name a folder that all see.")

    def _save(self, signal: int) -> None:
        """Writes the checkpoint, and then obeys the signal that waited for it, if any."""
        if self.checkpoint.has_diverged():
            return
        self.state.counters = {
            name: {key: float(x) for key in _COUNTERS if (x := vars(callback).get(key)) is not None}
            for name, callback in self._counting_callbacks().items()
        }
        if self._model.replicas.is_chief:
            values = [self._average.raw_value(variable) for variable in self._variables()]
            self.state.write(self._folder / STATE_FILE, values)
        self._saved_at = time.monotonic()
        if signal:
            self._model.replicas.wait_for_all()
            _say(f"\nStopped, and saved in {self._folder}. Run the same again to resume.")
            self._signals.obey(signal)

    def _signal(self) -> int:
        """A signal to any worker counts for all, from the same step."""
        return int(self._model.replicas.gather(self._signals.received).max())

    def _variables(self) -> list[keras.Variable]:
        """The weights and dropout's seeds, the optimizer's state, and the epoch's running means.

        The file holds their values by position, so this order must never change.
        """
        means = [variable for metric in self._model.metrics for variable in metric.variables]
        return [*self._model.variables, *self._model.optimizer.variables, *means]

    def _counting_callbacks(self) -> dict[str, keras.callbacks.Callback]:
        found = [c for c in self._callbacks if isinstance(c, MONITORING_CALLBACKS)]
        return {f"{type(c).__name__} of {c.monitor}": c for c in found}


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
