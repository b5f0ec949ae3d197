"""What `train` says: how it begins, how it is going, and how it ended."""

import math
import shlex
import time
from itertools import islice
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from kseq2seq.common.progress import Progress, duration
from kseq2seq.metrics import Comparison
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.gaps import job_notice
from kseq2seq.pairs.stream import Pairs, parts_of
from kseq2seq.tool.runs.planning import Plan
from kseq2seq.tool.runs.replay import Inheritance
from kseq2seq.training.checkpoint import Checkpoint
from kseq2seq.translator import baselines
from kseq2seq.translator.translator import Translator

_SECONDS_BEFORE_ESTIMATE = 3
_SECONDS_BETWEEN_SAMPLES = 30
_SAMPLES = 3


def say_reading(progress: Progress, *corpora: Pairs | None) -> None:
    """How the files were read, and any doubt about that."""
    for each in corpora:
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
    for extra, _ in parts_of(plan.train)[1:]:
        for source, target in islice(extra, 1):
            progress.say(f"One extra pair is {source!r:.70} → {target!r:.70}.")
    progress.say(f"The preset is {plan.preset}{plan.reason}.")
    if plan.settings.pretrained and not model.statistics.is_from_wikipron:
        progress.say(
            "It starts from a model of other languages' pronunciation, which was trained on "
            "Wiktionary (CC BY-SA). --no-pretrained starts from nothing."
        )
    progress.say(
        f"The model has {model.count_params():,} weights and {' and '.join(sizes)} tokens. "
        f"It trains on {device}."
    )


def say_inheritance(progress: Progress, inherited: Inheritance, base: Path | None) -> None:
    """What becomes of the pairs and the corrections of the folder that is fine-tuned."""
    if count := inherited.dropped:
        progress.say(f"This is a new edition of the pairs of {base}, and lacks {count:,} of them.")
    if count := len(inherited.overruled):
        progress.say(f"The corrections of {base} still overrule {count:,} of the pairs.")
    if count := len(inherited.replayed):
        progress.say(f"The {count:,} other pairs of {base} are trained on again.")


def say_schedule(progress: Progress, plan: Plan, is_split_off: bool) -> None:
    """The split, and the run's length."""
    epochs, steps = plan.settings.epochs, plan.settings.steps_per_epoch
    kind = "pairs, with most repeats left out," if plan.settings.thin else "pairs"
    length = f"{epochs} epoch{'s' if epochs > 1 else ''}" + (
        f" of {steps:,} steps" if steps else ""
    )
    progress.say(
        f"Training on {plan.count_trained_on():,} {kind} for {length}, and validating on "
        f"{len(plan.valid.filled()):,}{', which are split off' if is_split_off else ''}."
    )


def describe_model(number: int, count: int, model: Seq2Seq, has_text: bool) -> str:
    """What a stage trains."""
    name = f"model {number} of {count}" if count > 1 else "the final model"
    name += ", which reads and writes backwards" if model.is_backward else ""
    return name + (", on the pairs and the back-translated text" if has_text else "")


def say_synthetic(progress: Progress, synthetic: Corpus) -> None:
    """How many pairs back-translation has made, and one of them."""
    source, target = synthetic[0]
    shown = "".join(filter(str.isprintable, source)).strip()
    progress.say(f"It gave {len(synthetic):,} pairs, such as {shown!r:.70} → {target!r:.70}.")


def say_best_epoch(progress: Progress, checkpoint: Checkpoint, plan: Plan) -> None:
    """Which epoch's model is kept, and its score."""
    state = checkpoint.state
    kept = "last" if state.best_epoch == plan.settings.epochs else "best"
    if state.best is not None:
        progress.say(
            f"The {kept} epoch is {state.best_epoch} of {len(state.history)}, with "
            f"val_{plan.settings.metric} {state.best:.2f}. That took {duration(progress.seconds)}."
        )


def say_change(
    progress: Progress, before: Translator, after: Translator, plan: Plan, pairs: Corpus
) -> None:
    """What fine-tuning has done to the score on the earlier run's validation pairs."""
    progress.status = "Scoring the earlier validation pairs"
    scorer = plan.scorers[plan.metric]
    sources = pairs.references().sources
    outputs = (model.translate(sources, memory=False, verbose=False) for model in (before, after))
    then, now = (scorer(*baselines.counted(each, pairs)).score for each in outputs)
    progress.say(
        f"On the earlier run's {len(pairs):,} validation pairs, the {plan.metric} was {then:.2f}, "
        f"and is now {now:.2f}."
    )


def say_gain(progress: Progress, plan: Plan, found: Comparison, is_worse: bool) -> None:
    """What the target text has gained."""
    together = f" and {plan.settings.models} models" if plan.settings.models > 1 else ""
    progress.say(
        f"The {plan.metric} is {found.first:.2f} with the text{together}, against "
        f"{found.second:.2f} for the first stage's model, which had none."
        + (" That is clearly worse, so that one model is kept." if is_worse else "")
    )


def say_result(
    progress: Progress, model: Translator, plan: Plan, out: Path, outputs: list[str] | None
) -> None:
    """What the model's score is worth, and what to type next.

    `outputs` are the model's own for the validation sources, if they are at hand.
    """
    progress.status = "Scoring the baselines"
    name, sources, options = plan.metric, plan.valid.references().sources, model.options({})
    if outputs is None or model.tuning.takes_proposals or any(model.has_trained_on(sources)):
        outputs = model.translate(sources, verbose=False)
    who = f"the {model.card.models} models have" if model.card.models > 1 else "the model has"
    result = plan.scorers[name](*baselines.counted(outputs, plan.valid))
    low, high = result.interval
    unit = " over tokens" if baselines.is_running_text(plan.valid) else ""
    progress.say(
        f"With a beam of {options.beam_size} and a length penalty of {options.length_penalty:g}, "
        f"{who} a {name} of {result.score:.2f}{unit} (95% interval {low:.1f} to {high:.1f}). "
        f"All that took {duration(progress.seconds)}."
    )
    found = baselines.judge(outputs, plan.valid, model, plan.scorers, name)
    for rival, scores in found.baselines.items():
        if scores:
            progress.say(f"By {baselines.NAMES[rival]}, the {name} would be {scores[name]:.2f}.")
    for part, scores in found.parts.items():
        progress.say(f"On {part} ({scores['size']:,}), the model's is {scores['model']:.2f}.")
    for remark in filter(None, [job_notice(plan.valid, plan.sample), found.verdict]):
        progress.say(remark)
    parts: dict[str, object] = {"word list": model.listing, "n-grams": model.ngrams}
    parts["training pairs, which propose answers"] = model.tuning.takes_proposals
    if needed := " and the ".join(name for name, part in parts.items() if part):
        progress.say(f"That score needs the whole folder: model.keras alone lacks the {needed}.")
    files = plan.sample.reading.get("files", [])
    if len(files) == 1 and any(source and not target for source, target in plan.sample):
        arguments = [str(out), files[0], "--out", f"filled-{Path(files[0]).name}"]
        progress.say(f"Next, fill the blanks with: kseq2seq fill {shlex.join(arguments)}")
    else:
        progress.say(f"Next, type sources into: kseq2seq translate {shlex.quote(str(out))}")


class Narrator(keras.callbacks.Callback):
    """Reports each epoch, estimates the time that is left, and shows some validation outputs."""

    def __init__(self, progress: Progress, valid: Corpus, stage: str) -> None:
        """`stage` begins each line, if the run has several."""
        super().__init__()
        self._progress, self._stage = progress, stage and f"{stage}. "
        self._samples = valid[:: max(1, len(valid) // _SAMPLES)][:_SAMPLES]
        self._shown_at, self._has_estimated = -_SECONDS_BETWEEN_SAMPLES * 1.0, False
        self._timed_from: tuple[float, int] | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self._progress.status = "Preparing the training step"
        if self.model.jit_compile and not self.model.train_function.precompiled:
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
                what = self._stage.rstrip(". ").lower() if self._stage else "the run"
                self._progress.say(f"At this pace, {what} will take about {left} more.")
        self._progress.status = self._stage + status

    def on_test_begin(self, logs: Any = None) -> None:
        self._progress.status = f"Validating epoch {self._epoch + 1}"

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        names = [name for name in logs if name == "loss" or name.startswith("val_")]
        scores = ", ".join(f"{name} {logs[name]:.{3 if 'loss' in name else 2}f}" for name in names)
        progress, is_last = self._progress, epoch + 1 == self.params["epochs"]
        progress.say(f"{self._stage}Epoch {epoch + 1}/{self.params['epochs']}: {scores}")
        is_due = is_last or progress.seconds - self._shown_at >= _SECONDS_BETWEEN_SAMPLES
        can_show = self._samples and math.isfinite(logs["val_loss"])
        if is_due and can_show and not self.model.stop_training:
            self._shown_at = progress.seconds
            outputs = self.model.translate(self._samples.sources, beam_size=1, verbose=False)
            for (source, target), output in zip(self._samples, outputs, strict=True):
                progress.say(f"    {source!r:.70} → {output!r:.70} (reference: {target!r:.70})")
