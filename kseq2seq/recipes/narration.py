"""What `train` says: how it begins, how it is going, and how it ended."""

import math
import shlex
import time
from typing import Any

import keras
import tensorflow as tf

from kseq2seq.callbacks.checkpoint import Checkpoint
from kseq2seq.common.progress import Progress, duration
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.stream import Pairs
from kseq2seq.inference import baselines
from kseq2seq.model import Seq2Seq
from kseq2seq.recipes.planning import Plan

_SECONDS_BEFORE_ESTIMATE = 3
_SECONDS_BETWEEN_SAMPLES = 30
_SAMPLES = 3


def say_reading(progress: Progress, pairs: Pairs, valid: Corpus | None) -> None:
    """How the files were read, and any doubt about that."""
    for each in (pairs, valid):
        if isinstance(each, Pairs):
            progress.say(f"Read {len(each):,} pairs from {each.origin}.")
            for note in each.notes:
                progress.say(f"Note: {note}")


def say_model(progress: Progress, plan: Plan, model: Seq2Seq) -> None:
    """A pair, the preset, the model and the device."""
    [(source, target)] = plan.valid[:1]
    sizes = dict.fromkeys(
        f"{tokenizer.untagged().vocabulary_size:,}" for tokenizer in plan.tokenizers
    )
    device = "a GPU" if tf.config.get_visible_devices("GPU") else "the CPU"
    progress.say(f"One pair is {source!r:.70} → {target!r:.70}.")
    progress.say(f"The preset is {plan.preset}{plan.reason}.")
    progress.say(
        f"The model has {model.count_params():,} weights and {' and '.join(sizes)} tokens. "
        f"It trains on {device}."
    )


def say_schedule(progress: Progress, plan: Plan, is_split_off: bool) -> None:
    """The split, and the run's length."""
    steps = plan.settings.steps_per_epoch
    length = f"{plan.settings.epochs} epochs" + (f" of {steps:,} steps" if steps else "")
    progress.say(
        f"Training on {len(plan.train):,} pairs for {length}, and validating on "
        f"{len(plan.valid):,}{', which are split off' if is_split_off else ''}."
    )


def say_result(progress: Progress, checkpoint: Checkpoint, plan: Plan) -> None:
    """The best epoch and the time, what its score is worth, and what to type next."""
    state, folder = checkpoint.state, shlex.quote(str(checkpoint.directory))
    if state.best is not None:
        progress.say(
            f"The best epoch is {state.best_epoch} of {len(state.history)}, with "
            f"val_{plan.settings.metric} {state.best:.2f}. That took {duration(progress.seconds)}."
        )
        _say_baselines(progress, checkpoint.model, plan)
        progress.say(f"Next, type sources into: kseq2seq translate {folder}")


def _say_baselines(progress: Progress, model: Seq2Seq, plan: Plan) -> None:
    progress.status = "Scoring the baselines"
    name = plan.settings.metric
    name = baselines.leading_metric(plan.valid) if name == "loss" else name
    # Greedy decoding, as in validation, so that the score is the one that was just shown.
    outputs = model.translate(plan.valid.references().sources, beam_size=1, verbose=False)
    scorers = baselines.metrics_for(plan.settings.tokenize, model.target_tokenizer)
    found = baselines.judge(outputs, plan.valid, plan.sample.filled(), scorers, name)
    for rival, scores in found.baselines.items():
        if scores:
            progress.say(f"By {baselines.NAMES[rival]}, the {name} would be {scores[name]:.2f}.")
    for part, scores in found.parts.items():
        progress.say(f"On {part} ({scores['size']:,}), the model's is {scores['model']:.2f}.")
    if found.verdict:
        progress.say(found.verdict)


class Narrator(keras.callbacks.Callback):
    """Reports each epoch, estimates the time that is left, and shows some validation outputs."""

    def __init__(self, progress: Progress, valid: Corpus) -> None:
        super().__init__()
        self._progress = progress
        self._samples = valid[:: max(1, len(valid) // _SAMPLES)][:_SAMPLES]
        self._shown_at, self._has_estimated = -_SECONDS_BETWEEN_SAMPLES * 1.0, False
        self._timed_from: tuple[float, int] | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self._progress.status = "Preparing the training step"
        if self.model.jit_compile:
            self._progress.say(
                "Compiling the training step with XLA, which this run's length repays."
            )

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        steps, epochs, now = self.params["steps"], self.params["epochs"], time.monotonic()
        step = self._epoch * steps + batch + 1
        self._timed_from = self._timed_from or (now, step)  # The first step includes tracing.
        seconds, timed_steps = now - self._timed_from[0], step - self._timed_from[1]
        status = (
            f"Epoch {self._epoch + 1}/{epochs}, step {batch + 1}/{steps}, loss {logs['loss']:.3f}"
        )
        if timed_steps and seconds > _SECONDS_BEFORE_ESTIMATE:
            left = duration((epochs * steps - step) * seconds / timed_steps)
            status += f", about {left} left"
            if not self._has_estimated:
                self._has_estimated = True
                self._progress.say(f"At this pace, the run will take about {left} more.")
        self._progress.status = status

    def on_test_begin(self, logs: Any = None) -> None:
        self._progress.status = f"Validating epoch {self._epoch + 1}"

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        names = [name for name in logs if name == "loss" or name.startswith("val_")]
        scores = ", ".join(f"{name} {logs[name]:.{3 if 'loss' in name else 2}f}" for name in names)
        progress, is_last = self._progress, epoch + 1 == self.params["epochs"]
        progress.say(f"Epoch {epoch + 1}/{self.params['epochs']}: {scores}")
        is_due = is_last or progress.seconds - self._shown_at >= _SECONDS_BETWEEN_SAMPLES
        if is_due and not self.model.stop_training and math.isfinite(logs["val_loss"]):
            self._shown_at = progress.seconds
            outputs = self.model.translate(self._samples.sources, beam_size=1, verbose=False)
            for (source, target), output in zip(self._samples, outputs, strict=True):
                progress.say(f"    {source!r:.70} → {output!r:.70} (reference: {target!r:.70})")
