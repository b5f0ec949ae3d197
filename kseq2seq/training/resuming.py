"""Saves a run as it goes, and restores it when the same script runs again."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import keras
import numpy as np

from kseq2seq import upgrades
from kseq2seq.training.checkpoint import Checkpoint
from kseq2seq.training.composition import MONITORING_CALLBACKS
from kseq2seq.training.identity import Identity, differences, identity_of, refuse_changes
from kseq2seq.training.optimizer import WeightAverage
from kseq2seq.training.plan import FitPlan
from kseq2seq.training.run_state import RunState, named_variables, stopped_run
from kseq2seq.training.signals import DeferredSignals

_COUNTERS = ("best", "best_epoch", "wait", "cooldown_counter")
"""What Keras's callbacks remember from epoch to epoch, and forget when training begins."""


class Resumer:
    """Reads and writes the `checkpoint.npz` of a run, in the folder of its `Checkpoint`."""

    state: RunState

    def __init__(
        self, model: keras.Model, plan: FitPlan, average: WeightAverage, checkpoint: Checkpoint
    ) -> None:
        self.checkpoint, self.signals = checkpoint, checkpoint.signals or DeferredSignals()
        self._model, self._plan, self._average = model, plan, average
        self._folder, self._epoch_length = checkpoint.folder, plan.steps_per_epoch or 0
        checkpoint.choose_monitor(plan.callbacks, plan.validation is not None, plan.validation_freq)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Locks the folder, restores its run or starts one, and holds signals back meanwhile."""
        with (
            self.checkpoint.locked() if self._model.replicas.is_chief else nullcontext(),
            self.signals,
        ):
            identity = identity_of(self._model, self._plan, self.checkpoint)
            self.state = self.checkpoint.state = self._restore(identity) or self._start(identity)
            self._check_folder_is_shared()
            epoch, step = divmod(self.state.step, self._epoch_length)
            if self.has_finished() and self.checkpoint.is_stage:
                _say("This stage was finished before.")
            elif self.has_finished():
                _say(f"The run in {self._folder.path} has finished; nothing is left to train.")
            elif self.state.step:
                _say(f"Resuming {self._folder.path} at epoch {epoch + 1}, step {step + 1}.")
            self._saved_at = time.monotonic()
            yield

    def has_finished(self) -> bool:
        """Whether the run has reached its last epoch, or has stopped early."""
        return self.state.stopped_early or self.state.step >= self._plan.epochs * self._epoch_length

    def restore_callbacks(self) -> None:
        """Gives Keras's own callbacks their counters back. It must follow `on_train_begin`."""
        for name, callback in self._counting_callbacks().items():
            vars(callback).update(self.state.counters.get(name, {}))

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

    def _start(self, identity: Identity) -> RunState:
        """The state of a new run. It is written at once, to mark the folder as a run's."""
        self._folder.check_nothing_is_replaced(self.checkpoint.files)
        state = RunState(settings=identity, seed=self._model.seed)
        if self._model.replicas.is_chief:
            state.write(self._folder, {})
        return state

    def _restore(self, identity: Identity) -> RunState | None:
        """The state of the folder's stopped run, if it has one. The model gets its variables."""
        state, values = stopped_run(self._folder)
        if state is None:
            return None
        # The model learns the names of its objective's losses only in its first step.
        logged = [name.split("/")[1] for name in values if name.startswith("metrics/")]
        known = [metric.name for metric in self._model.metrics]
        self._model.means.track(*(name for name in logged if name not in known))
        variables = named_variables(self._model)
        model, name_of = self._model, {id(each): name for name, each in variables.items()}
        in_order = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
        values = upgrades.named_values(values, [name_of[id(each)] for each in in_order])
        self._check_is_same_run(state, identity, variables, values)
        for name, variable in variables.items():
            variable.assign(values[name])
        self._model.seed = state.seed
        return state

    def _check_is_same_run(
        self,
        state: RunState,
        identity: Identity,
        variables: dict[str, keras.Variable],
        values: dict[str, np.ndarray],
    ) -> None:
        if not state.history:  # Nothing has been judged yet, so a wrong monitor may be mended.
            state.settings |= {name: identity[name] for name in ("monitor", "mode")}
        rate = self._model.optimizer.learning_rate
        if any(v is rate and np.array_equal(values.get(n, ()), v) for n, v in variables.items()):
            # This is the very model that was interrupted, and a callback has changed its rate.
            identity = {k: v for k, v in identity.items() if not k.endswith(".learning_rate")}
        changes = differences(state.settings, identity)
        if state.conventions.keeps_rare_subwords and any("_tokenizer.model" in c for c in changes):
            raise ValueError(f"The run in {self._folder.path} {upgrades.RARE_SUBWORDS}")
        shapes = {name: f"of shape {value.shape}" for name, value in values.items()}
        needed = {name: f"of shape {tuple(variable.shape)}" for name, variable in variables.items()}
        missing = dict.fromkeys(shapes | needed, "missing")
        refuse_changes(self._folder, changes or differences(missing | shapes, missing | needed))

    def _check_folder_is_shared(self) -> None:
        steps = self._model.replicas.gather(self.state.step)
        seen = self._model.replicas.gather(self._folder.checkpoint.exists())
        if not seen.all() or steps.min() != steps.max():
            raise ValueError(
                f"The workers must share {self._folder.path}. Name a folder that all see."
            )

    def _save(self, signal: int) -> None:
        """Writes the checkpoint, and then obeys the signal that waited for it, if any."""
        if self.checkpoint.has_diverged():
            return
        self.state.counters = {
            name: {key: float(x) for key in _COUNTERS if (x := vars(callback).get(key)) is not None}
            for name, callback in self._counting_callbacks().items()
        }
        if self._model.replicas.is_chief:
            variables = named_variables(self._model).items()
            values = {name: self._average.raw_value(variable) for name, variable in variables}
            self.state.write(self._folder, values)
        self._saved_at = time.monotonic()
        if signal:
            self._model.replicas.wait_for_all()
            _say(f"\nStopped, and saved in {self._folder.path}. Run the same again to resume.")
            self.signals.obey(signal)

    def _signal(self) -> int:
        """A signal to any worker counts for all, from the same step."""
        return int(self._model.replicas.gather(self.signals.received).max())

    def _counting_callbacks(self) -> dict[str, keras.callbacks.Callback]:
        found = [c for c in self._plan.callbacks if isinstance(c, MONITORING_CALLBACKS)]
        return {f"{type(c).__name__} of {c.monitor}": c for c in found}


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
