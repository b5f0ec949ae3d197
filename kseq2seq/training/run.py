"""One call of `fit`: its loop, its position, its callbacks, and its resuming.

The loop calls Keras's callbacks as Keras's own does. It is written here because Keras's cannot
start in the middle of an epoch, and fails with several workers.
"""

import math
import sys
from contextlib import nullcontext
from typing import Any

import keras

from kseq2seq.common import checks
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.common.progress import Progress
from kseq2seq.data.batching import Batch
from kseq2seq.data.feeding import BatchSource
from kseq2seq.training.checkpoint import Checkpoint
from kseq2seq.training.composition import only
from kseq2seq.training.counting import note_lengths
from kseq2seq.training.optimizer import WeightAverage, scheduled_rate
from kseq2seq.training.plan import FitPlan
from kseq2seq.training.precompile import choose_xla, precompile
from kseq2seq.training.resuming import Resumer
from kseq2seq.training.scheduled_sampling import ScheduledSampling

Logs = dict[str, Any]


class Run:
    """Trains a model.

    Attributes:
        step: The run's position: how many batches lie behind it, counted over all epochs.
    """

    def __init__(self, model: keras.Model, plan: FitPlan) -> None:
        self.model, self.plan = model, plan
        self.step = 0
        self.epoch_length = plan.steps_per_epoch or 0
        self.average = WeightAverage(model)
        # A call has a learning-rate schedule of its own, since no later call may come. The one
        # exception is a call that takes up an interrupted one, with the same last epoch.
        last = model.scheduled_epochs
        if plan.epochs != last.stop or plan.initial_epoch not in last:
            model.scheduled_epochs = range(plan.initial_epoch, plan.epochs)
        params = {"epochs": plan.epochs, "steps": plan.steps_per_epoch}
        self._hooks = keras.callbacks.CallbackList(
            self.plan.callbacks,
            True,
            plan.verbose != 0,
            model,
            verbose=verbosity(plan.verbose),
            **params,
        )
        # In a log file, Keras writes a line only after each epoch, which may be minutes away.
        is_logged = plan.verbose == "auto" and verbosity(plan.verbose) == 2
        self._heartbeat = Progress(sys.stderr if is_logged else None, "Preparing to train")
        self._resumer = None
        if checkpoint := only(Checkpoint, self.plan.callbacks):
            reason = "a `Checkpoint` finds its own position."
            checks.reject_if_on(reason, initial_epoch=plan.initial_epoch)
            self._resumer = Resumer(model, plan, self.average, checkpoint)

    def train(self) -> keras.callbacks.History:
        """Runs to the end, from where a `Checkpoint` left off if there is one."""
        model, plan, resumer = self.model, self.plan, self._resumer
        sampling = only(ScheduledSampling, self.plan.callbacks)
        if sampling is not model.scheduled_sampling:  # Then the step must be traced anew.
            model.scheduled_sampling, model.train_function = sampling, None
        if model.chooses_xla:
            choose_xla(model, plan.training, self._total_steps)
        model.make_train_function()
        model.stop_training = False
        with resumer.opened() if resumer else nullcontext(), self._heartbeat:
            if resumer and resumer.has_finished():
                resumer.checkpoint.on_train_end()
                return model.history
            logs = None
            for epoch in range(self._begin(), plan.epochs):
                logs = self._train_epoch(epoch)
                self._end_epoch(epoch, logs)
                if model.stop_training:
                    break
            self._hooks.on_train_end(logs)
        return model.history

    @property
    def _total_steps(self) -> float:
        """Infinite until a dataset of unknown length has been through once."""
        return self.plan.epochs * self.epoch_length or math.inf

    def _begin(self) -> int:
        """Prepares the first step, and gives its epoch."""
        model, plan, resumer = self.model, self.plan, self._resumer
        keep_freed_memory()
        if plan.shuffle:
            plan.training.shuffle(model.seed)  # Resuming may just have restored the seed.
        if model.candidate_sampler:
            model.candidate_sampler.seed.assign(model.seed ^ 1)
        note_lengths(model, *plan.training.lengths())
        model._initial_epoch = None  # Keras's `BackupAndRestore` sets this when it restores.
        self._hooks.on_train_begin()
        epoch = model._initial_epoch or plan.initial_epoch
        self.step = epoch * self.epoch_length
        if resumer:
            resumer.restore_callbacks()
            self.step, epoch = resumer.state.step, resumer.state.step // self.epoch_length
        shapes = plan.training.shapes(self.step, plan.epochs * self.epoch_length)
        precompile(model, shapes, bool(plan.verbose))
        if resumer:
            resumer.signals.is_deferring = True
        return epoch

    def _train_epoch(self, epoch: int) -> Logs:
        """Takes the steps that are left of an epoch, and gives its logs."""
        model, length = self.model, self.plan.steps_per_epoch
        done = self.step - epoch * self.epoch_length if self._resumer else 0
        self.step = epoch * self.epoch_length + done
        self.average.swap_out()
        if not done:  # Otherwise the metrics hold the restored means of the steps that are done.
            model.reset_metrics()
        self._hooks.on_epoch_begin(epoch)
        logs: Logs = {}
        batches = self.plan.training.take(self.step, length and length - done)
        for index, batch in enumerate(batches, done):
            logs = self._train_step(index, batch)
            if model.stop_training:
                break
        self.epoch_length = self.epoch_length or self.step  # A dataset has now shown its length.
        return dict(logs)

    def _train_step(self, index: int, batch: Batch) -> Logs:
        total, before = self._total_steps, self.model.scheduled_epochs.start * self.epoch_length
        with scheduled_rate(self.model.optimizer, self.step - before, total - before):
            self._hooks.on_train_batch_begin(index)
            logs = self.model.train_function(iter([batch]))
        self.step += 1
        of_total = f" of {total:,}" if total < math.inf else ""
        self._heartbeat.status = f"Step {self.step:,}{of_total}"
        self._hooks.on_train_batch_end(index, logs)
        self._agree_on_stopping()
        if self._resumer:
            self._resumer.after_step(self.step)
        return logs

    def _end_epoch(self, epoch: int, logs: Logs) -> None:
        """Validates, and lets the callbacks add to the logs and act on them."""
        plan, every = self.plan, self.plan.validation_freq
        self.average.swap_in()
        note_lengths(self.model, *plan.training.lengths())  # A dataset shows them only as it goes.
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


def verbosity(verbose: int | str) -> int | str:
    """Keras's progress bar writes escape codes, so "auto" gives a file or a pipe plain lines."""
    is_watched = sys.stdout.isatty() or "ipykernel" in sys.modules
    return (1 if is_watched else 2) if verbose == "auto" else verbose


def evaluate(
    model: keras.Model, batches: BatchSource, steps: int | None, hooks: keras.callbacks.CallbackList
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
    names = [metric.name for metric in model.metrics if metric.name in logs]  # The loss is first.
    scores = {name: float(logs[name]) for name in dict.fromkeys([*names, *logs])}
    hooks.on_test_end(scores)
    return scores
