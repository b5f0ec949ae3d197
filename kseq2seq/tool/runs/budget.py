"""`minutes`: the models and the schedules that fit a budget of time.

The plan is made once and stored as ordinary settings, so a resumed run repeats it. The learning
rate follows the steps and not the clock, so it always decays fully.
"""

import math
import time
import warnings
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from kseq2seq.data.batching import Batches
from kseq2seq.data.feeding import Feeder
from kseq2seq.model import Seq2Seq
from kseq2seq.tool.runs.building import new_model
from kseq2seq.tool.runs.planning import Plan
from kseq2seq.tool.runs.presets import SMALL_CORPUS, USUAL_EPOCHS
from kseq2seq.tool.runs.settings import Given
from kseq2seq.training.counting import count_corpus
from kseq2seq.training.precompile import choose_xla, in_small_steps, precompile, variables_put_back

_SPEEDUP_OF_XLA = 2
"""XLA allows up to this many times as many steps."""

_VALIDATION_SHARE = 0.1
_FINISHING_SHARE = 0.05
_MOST_MODELS = 8

# The stages share the budget by their work. The first model's work is 1, as is a reverse model's.
WORK_OF_BACK_TRANSLATING = 0.3


def work_with_text(plan: Plan) -> int:
    """The work of a model that also trains on synthetic pairs. Sentences repay more of it."""
    return 2 if plan.has_words else 4


def total_work(plan: Plan, models: int, back_translates: bool) -> float:
    """The work of all the stages that train this many models."""
    if not back_translates:
        return models
    return 2 + WORK_OF_BACK_TRANSLATING + models * work_with_text(plan)


def sized_for_budget(plan: Plan, given: Given, back_translates: bool) -> Plan:
    """The plan with the widths and the dropout that suit the budget, unless they are given.

    If the budget allows r times the preset's run, by some timed steps, the model gets √r times as
    many weights, so its widths change by ⁴√r. The rest of the budget goes into the number of steps.
    But a budget that allows a second model is better spent on that.
    """
    chosen, seconds = plan.settings, 60 * (plan.settings.minutes or 0)
    model = new_model(plan)
    model.compile(jit_compile=False, sampled_softmax=chosen.sampled_softmax)
    step = _seconds_per_step(model, _batches(plan, model), min(2, seconds / 60)) / _SPEEDUP_OF_XLA
    work = seconds / (step * plan.steps)
    if "models" not in given and work >= total_work(plan, 2, back_translates):
        return plan
    ratio = work / total_work(plan, int(given.get("models") or 1), back_translates)
    scale = np.clip(ratio**0.25, 0.5, 2 if len(plan.sample) >= SMALL_CORPUS else 1)
    changes: dict[str, Any] = {
        "units": 32 * max(1, round(chosen.units * scale / 32)),
        "embedding_dim": 32 * max(1, round(chosen.embedding_dim * scale / 32)),
        "dropout": round(float(np.clip(chosen.dropout + 0.05 * math.log2(ratio), 0.05, 0.45)), 2),
    }
    return plan.changed(**{name: value for name, value in changes.items() if name not in given})


class Budget:
    """Gives each stage a deadline. Time that one leaves over goes to the next.

    Args:
        plan: The run's plan, which has the minutes and the number of models.
        back_translates: Whether the run has the stages for that.
        began: When the run began, by `time.monotonic`.
    """

    def __init__(self, plan: Plan, back_translates: bool, began: float) -> None:
        self._seconds = 60 * (plan.settings.minutes or 0) * (1 - _FINISHING_SHARE)
        self._models = plan.settings.models
        self._total_work = partial(total_work, plan, back_translates=back_translates)
        self._deadline = began

    def allot(self, work: float) -> None:
        """Moves the deadline by this work's share of the budget."""
        self._deadline += self._share(work)

    def restart(self) -> None:
        """After a stage that had begun before: the stages that are left keep their own shares."""
        self._deadline = time.monotonic()

    def timed(self, plan: Plan, model: Seq2Seq, work: float, may_add_models: bool = False) -> Plan:
        """The plan with as many steps as fit into this work's share of the budget.

        With `may_add_models`, it has as many models as can each take the preset's steps.
        """
        chosen, started = plan.settings, time.monotonic()
        batches = _batches(plan, model)
        choose_xla(model, batches, steps=0)
        model.make_train_function()
        model.train_function.trace()
        # `fit` makes and counts the batches again, and it also traces validation and search.
        preparation = 1.5 * (time.monotonic() - started)

        def schedule() -> tuple[int, int]:
            seconds = np.clip(self._share(work) / 60, 2, 10)
            step = _seconds_per_step(model, batches, seconds)
            if may_add_models:
                overhead = time.monotonic() - started + preparation
                self._models = self._affordable(
                    overhead + step * plan.steps * (1 + _VALIDATION_SHARE)
                )
            # Validating a batch costs about a step. Saving and plotting cost a second.
            validation = 1 + step * len(plan.valid) / chosen.batch_size
            left = self._deadline + self._share(work) - preparation - time.monotonic()
            epochs = int(np.clip(_VALIDATION_SHARE * left / validation, 1, USUAL_EPOCHS))
            return epochs, max(1, int((left / epochs - validation) / step))

        epochs, steps = schedule()
        was_compiled = model.jit_compile
        choose_xla(model, batches, _SPEEDUP_OF_XLA * epochs * steps)
        if model.jit_compile != was_compiled:
            epochs, steps = schedule()
        model.chooses_xla = False  # `fit` must take its steps as they were timed.
        if epochs * steps < len(batches):
            warnings.warn(
                f"After the preparation, the budget leaves time for only {epochs * steps:,} of the "
                f"{len(batches):,} steps that one pass over the pairs takes. Allow more minutes.",
                stacklevel=3,
            )
        self.allot(work)
        return plan.changed(epochs=epochs, steps_per_epoch=steps, models=self._models)

    def _share(self, work: float) -> float:
        return self._seconds * work / self._total_work(self._models)

    def _affordable(self, seconds_per_model: float) -> int:
        """How many models fit. Each may be a fifth short of time, which costs it little."""
        work = self._seconds / (0.8 * seconds_per_model)
        counts = range(1, _MOST_MODELS + 1)
        return max((n for n in counts if self._total_work(n) <= work), default=1)


def _batches(plan: Plan, model: Seq2Seq) -> Batches:
    """The batches that `fit` will make, with the augmentations that take time in each step."""
    if model.replicas.has_workers:
        raise ValueError(
            "`minutes` does not apply to several workers, whose clocks differ. Give `epochs`."
        )
    with warnings.catch_warnings(action="ignore"):  # `fit` will give the same warnings.
        feeder = Feeder(*plan.tokenizers, model.max_training_length)
        steps = in_small_steps(model, plan.steps)
        batches = feeder.batches(plan.train, plan.settings.batch_size, training=True, steps=steps)
        batches.shuffle(plan.settings.seed)
        count_corpus(model, plan.train, batches)
    return batches


def _seconds_per_step(model: Seq2Seq, batches: Batches, seconds: float) -> float:
    """Times real steps, and then undoes them. Long and short batches count as in an epoch."""

    def size(shape: tuple[int, ...]) -> int:
        return shape[0] * (shape[1] + shape[2])

    model.make_train_function()
    precompile(model, batches.shapes(0, len(batches)), False)
    with variables_put_back(model):
        model.train_function(batches.take(0, 1))  # The first step also optimises the graph.
        started, done = time.monotonic(), 0
        for number in count(1):
            float(model.train_function(batches.take(number, 1))["loss"])
            done += size(*batches.shapes(number, number + 1))
            if (elapsed := time.monotonic() - started) > seconds:
                break
    mean_size = sum(size(b.shape) * b.batches for b in batches.buckets) / len(batches)
    return elapsed / done * mean_size
