"""One call of `fit`: its loop, its position, its callbacks, and its resuming.

The loop calls Keras's callbacks as Keras's own does. It is written here because Keras's cannot
start in the middle of an epoch, and fails with several workers.
"""

import math
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import keras

from kseq2seq.callbacks.checkpoint import Checkpoint
from kseq2seq.callbacks.scheduled_sampling import ScheduledSampling
from kseq2seq.common import checks
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.common.progress import Progress
from kseq2seq.data.batching import Batch, Batches
from kseq2seq.data.feeding import BatchSource
from kseq2seq.training.composition import compose, only
from kseq2seq.training.counting import count_corpus
from kseq2seq.training.optimizer import WeightAverage, scheduled_rate
from kseq2seq.training.precompile import choose_xla, precompile
from kseq2seq.training.resuming import Resumer

Logs = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class FitPlan:
    """What `fit` was asked to do, with its data as batches."""

    training: BatchSource
    validation: BatchSource | None
    epochs: int
    initial_epoch: int
    steps_per_epoch: int | None
    """None if an epoch is one pass over a dataset whose length is unknown."""

    validation_steps: int | None
    validation_freq: int | list[int]
    verbose: int | str
    is_logged: bool
    """Whether `verbose="auto"` has found that the output goes to a file or a pipe."""

    identity: dict[str, Any]
    """The arguments that must be the same for a stopped run to resume."""


class Run:
    """Trains a model.

    Attributes:
        step: The run's position: how many batches lie behind it, counted over all epochs.
        callbacks: The user's, in the order in which they run.
    """

    def __init__(self, model: Any, plan: FitPlan, callbacks: Any) -> None:
        self.model, self.plan = model, plan
        self.callbacks = compose(callbacks, model)
        self.step = self._first_epoch = 0
        self._epoch_length = plan.steps_per_epoch or 0
        self._average = WeightAverage(model)
        self._hooks = keras.callbacks.CallbackList(
            self.callbacks,
            add_history=True,
            add_progbar=plan.verbose != 0,
            model=model,
            verbose=plan.verbose,
            epochs=plan.epochs,
            steps=plan.steps_per_epoch,
        )
        # For a log, Keras writes one line after each epoch, which may be minutes away.
        self._heartbeat = Progress(sys.stderr if plan.is_logged else None, "Preparing to train")
        self._resumer = None
        if checkpoint := only(Checkpoint, self.callbacks):
            if not isinstance(plan.training, Batches):
                raise ValueError("With a Checkpoint, the data must be a Corpus or a Stream.")
            checks.reject_if_given(
                "a `Checkpoint` finds its own position.", initial_epoch=plan.initial_epoch or None
            )
            self._resumer = Resumer(checkpoint, self.callbacks, plan.identity, self._average)

    def train(self) -> keras.callbacks.History:
        """Runs to the end, from where a `Checkpoint` left off if there is one."""
        model, plan, resumer = self.model, self.plan, self._resumer
        model.use_scheduled_sampling(only(ScheduledSampling, self.callbacks))
        if model.chooses_xla:
            choose_xla(model, plan.training, plan.epochs * self._epoch_length or math.inf)
        model.make_train_function()
        model.stop_training = False
        with resumer.opened() if resumer else nullcontext(), self._heartbeat:
            if resumer and resumer.has_finished():
                resumer.checkpoint.on_train_end()
                return model.history
            self._begin()
            logs = None
            for epoch in range(self._first_epoch, plan.epochs):
                logs = self._train_epoch(epoch)
                self._end_epoch(epoch, logs)
                if model.stop_training:
                    break
            self._hooks.on_train_end(logs)
        return model.history

    def _begin(self) -> None:
        model, plan = self.model, self.plan
        keep_freed_memory()
        if isinstance(plan.training, Batches) and plan.identity["shuffle"]:
            plan.training.seed = model.seed  # Resuming may just have restored it.
        model.note_lengths(*plan.training.lengths())
        if isinstance(plan.training, Batches):
            count_corpus(model, plan.training)
            model.observed.remember(plan.identity["training data"])
        model._initial_epoch = None  # Keras's `BackupAndRestore` sets this when it restores.
        self._hooks.on_train_begin()
        self._first_epoch = model._initial_epoch or plan.initial_epoch
        self.step = self._first_epoch * self._epoch_length
        if resumer := self._resumer:
            resumer.restore_callbacks()
            self.step, self._first_epoch = (
                resumer.state.step,
                resumer.state.step // self._epoch_length,
            )
        if isinstance(plan.training, Batches):
            shapes = plan.training.shapes(self.step, plan.epochs * self._epoch_length)
            precompile(model, shapes, bool(plan.verbose))
        if resumer:
            resumer.defer_signals()

    def _train_epoch(self, epoch: int) -> Logs:
        """Takes the steps that are left of an epoch, and gives its logs."""
        model, length = self.model, self.plan.steps_per_epoch
        done = self.step - epoch * self._epoch_length if self._resumer else 0
        self.step = epoch * self._epoch_length + done
        self._average.swap_out()
        if not done:  # Otherwise the metrics hold the restored means of the steps that are done.
            model.reset_metrics()
        self._hooks.on_epoch_begin(epoch)
        logs: Logs = {}
        batches = self.plan.training.take(self.step, length and length - done)
        for index, batch in enumerate(batches, done):
            logs = self._train_step(index, batch)
            if model.stop_training:
                break
        self._epoch_length = self._epoch_length or self.step  # A dataset has now shown its length.
        return dict(logs)

    def _train_step(self, index: int, batch: Batch) -> Logs:
        total = self.plan.epochs * self._epoch_length or math.inf
        with scheduled_rate(self.model.optimizer, self.step, total):
            self._hooks.on_train_batch_begin(index)
            logs = self.model.train_function(iter([batch]))
        self.step += 1
        self._heartbeat.status = f"Step {self.step:,}" + (
            f" of {total:,}" if total < math.inf else ""
        )
        self._hooks.on_train_batch_end(index, logs)
        self._agree_on_stopping()
        if self._resumer:
            self._resumer.after_step(self.step)
        return logs

    def _end_epoch(self, epoch: int, logs: Logs) -> None:
        """Validates, and lets the callbacks add to the logs and act on them."""
        plan, every = self.plan, self.plan.validation_freq
        self._average.swap_in()
        if not isinstance(plan.training, Batches):  # A dataset shows its lengths only as it goes.
            self.model.note_lengths(*plan.training.lengths())
        is_due = (epoch + 1) % every == 0 if isinstance(every, int) else epoch + 1 in every
        if plan.validation is not None and is_due:
            scores = evaluate(self.model, plan.validation, plan.validation_steps, self._hooks)
            logs |= {f"val_{name}": value for name, value in scores.items()}
        self._hooks.on_epoch_end(epoch, logs)
        self._agree_on_stopping()
        if self._resumer:
            self._resumer.after_epoch()

    def _agree_on_stopping(self) -> None:
        """When a callback stops one worker, all stop."""
        self.model.stop_training = bool(self.model.replicas.gather(self.model.stop_training).any())


def evaluate(
    model: Any, batches: BatchSource, steps: int | None, hooks: keras.callbacks.CallbackList
) -> dict[str, float]:
    """The model's metrics over all the batches, or over `steps` of them."""
    model.make_test_function()
    model.stop_evaluating = False
    hooks.on_test_begin()
    model.reset_metrics()
    logs = {}
    for index, batch in enumerate(batches.for_evaluation(steps)):
        hooks.on_test_batch_begin(index)
        logs = model.test_function(iter([batch]))
        hooks.on_test_batch_end(index, logs)
        if model.stop_evaluating:
            break
    scores = {name: float(value) for name, value in logs.items()}
    hooks.on_test_end(scores)
    return scores
