"""The stages of a run, in order. Each keeps its result, so that the run can resume in any of them.

    1. The first model, on the pairs. Most runs have no other stage.
    2. With `target_text`: a reverse model, which then back-translates the text.
    3. The further `models`. With `target_text`, all N go on from the first, with its pairs.
    4. The search's settings, which `finishing` chooses.

Models that do not wait for each other train side by side, and share their compiled steps.
The first model trains in the run's own folder, and each other one in a folder under `stages`.
What a fine-tuned run still needs of `init_from` is kept there too, as `start`.
"""

import gc
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import keras

from kseq2seq.common.progress import Progress
from kseq2seq.common.writing import make_folder, replacing, write_json
from kseq2seq.ensemble import BackwardSeq2Seq
from kseq2seq.folder import RunFolder
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus, from_json_lines, write_json_lines
from kseq2seq.pairs.stream import Mixture, parts_of
from kseq2seq.tool.runs import narration, pronunciation
from kseq2seq.tool.runs.budget import WORK_OF_BACK_TRANSLATING, Budget, work_with_text
from kseq2seq.tool.runs.building import another_model, load_vectors, reverse_model, with_new_tokens
from kseq2seq.tool.runs.lanes import count_lanes, side_by_side
from kseq2seq.tool.runs.loading import load, models_of
from kseq2seq.tool.runs.planning import Plan
from kseq2seq.tool.runs.recording import StageCheckpoint
from kseq2seq.tool.runs.target_text import back_translated
from kseq2seq.training.optimizer import CosineAdamW
from kseq2seq.training.run_state import stopped_run
from kseq2seq.training.signals import DeferredSignals
from kseq2seq.training.step_function import SharedSteps

_TIMES_SEEN = 4
"""No more text is back-translated than training can show the model about this many times."""


def stage_names(plan: Plan, back_translates: bool) -> list[str]:
    """The names of a run's stages, in order."""
    numbers = range(1, plan.settings.models + 1)
    if not back_translates:
        return [*(f"model-{number}" for number in numbers), "search"]
    with_text = (f"with-text-{number}" for number in numbers)
    return ["model-1", "reverse", "back-translation", *with_text, "search"]


class Job(NamedTuple):
    """A stage that trains a model."""

    name: str
    what: str
    plan: Plan
    model: Seq2Seq
    work: float = 1
    """The stage's share of a budget of minutes."""


def prepare(plan: Plan, model: Seq2Seq, progress: Progress, is_new: bool) -> None:
    """Gives the model its task and its optimizer; and a new one any pretrained weights."""
    chosen = plan.settings
    model.statistics = replace(model.statistics, planned_task=plan.task)
    if chosen.vectors and is_new:
        progress.status = "Fetching the vectors"
        progress.say(load_vectors(model, chosen.vectors))
    if chosen.pretrained and is_new:
        pronunciation.start_from_pretrained(model)
    optimizer = CosineAdamW(
        chosen.learning_rate, weight_decay=chosen.weight_decay, embedding_rate=chosen.embedding_rate
    )
    model.compile(optimizer, precision=chosen.precision, sampled_softmax=chosen.sampled_softmax)


@dataclass
class Stages:
    """Trains the models of one run, and keeps the folder's record of which stages have `ended`."""

    folder: RunFolder
    ended: dict[str, bool]
    progress: Progress
    verbose: bool
    budget: Budget
    first: Job
    every_minutes: float
    _recording: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def stage(self, name: str, what: str) -> Iterator[None]:
        """Says which stage begins, and records its end."""
        if label := self._label(name):
            self.progress.say(f"{label}: {what}.")
            self.progress.status = "Preparing"
        yield
        with self._recording:
            had_ended, self.ended[name] = self.ended[name], True
            if self.first.model.replicas.is_chief and not had_ended:
                write_json(self.folder.stage_record, self.ended)

    def trained_models(self, entries: list[str], base: Path | None) -> list[Seq2Seq]:
        """Trains the models that are to decide together, and back-translates any `entries`."""
        plan, first = self.first.plan, self.first.model
        if self.ended["search"] or not self._label("search"):
            self._train([self.first])
            return [first]
        start = self.folder.stage("start").model
        start = start if start.exists() or not base else base
        saved = models_of(load(start)) if start.exists() and plan.settings.models > 1 else []
        # A subclass may keep further variables, and a saved ensemble's models may differ.
        first.shared_steps = SharedSteps() if type(first) is Seq2Seq and not saved else None
        numbers = range(1, plan.settings.models + 1)
        if entries:  # The first model has not seen the text, so the others only start from it.
            with_text = _with_synthetic(plan, self._back_translated(entries))
            jobs = [self._member(number, with_text, saved, has_text=True) for number in numbers]
        else:
            jobs = [self.first, *(self._member(number, plan, saved) for number in numbers[1:])]
        self._train(jobs)
        if not (aside := self.folder.stage("model-1")).model.exists():
            make_folder(aside.path)  # The final model will take the first one's place.
            with replacing(aside.model) as scratch:
                shutil.copyfile(self.folder.model, scratch)
        for job in (self.first, *jobs):
            job.model.shared_steps = job.model.train_function = job.model.test_function = None
        return [job.model for job in jobs]

    def _label(self, name: str) -> str:
        """The stage's number, in words; or nothing, in a run that trains only one model."""
        names = [*self.ended]
        return f"Stage {names.index(name) + 1} of {len(names)}" if len(names) > 2 else ""

    def _member(self, number: int, plan: Plan, saved: list[Seq2Seq], has_text: bool = False) -> Job:
        first, count, share = self.first.model, plan.settings.models, plan.settings.backward_share
        plan = plan.changed(seed=(plan.settings.seed + number) % 2**31)
        keras.utils.set_random_seed(plan.settings.seed)
        if saved and number > 1:
            model = with_new_tokens(saved[number - 1], self.first.plan.seen)
            model.seed, model.max_training_length = plan.settings.seed, first.max_training_length
        else:  # With a share of 0.5, every second model is a backward one.
            is_backward = int(number * share) > int((number - 1) * share)
            model = another_model(first, BackwardSeq2Seq if is_backward else type(first), plan)
            if has_text:
                model.set_weights(first.get_weights())
        if model.is_backward or plan.settings.keep_last:  # No score of outputs chooses its epoch.
            plan = plan.changed(metric="loss", keep_last=True)
        if has_text:
            model.made_up = min(model.made_up, 0.1)  # Real words teach better than new stems.
        name = f"with-text-{number}" if has_text else f"model-{number}"
        what = narration.describe_model(number, count, model, has_text)
        job = Job(name, what, plan, model, work_with_text(plan) if has_text else 1)
        return self._prepared(job, is_new=not (has_text or saved))

    def _back_translated(self, entries: list[str]) -> Corpus:
        """Trains the first model and the reverse one, and has that translate the entries."""
        plan, file = self.first.plan, self.folder.back_translated
        # A reverse model of sentences starts from the embeddings that the first one has learned.
        jobs = [self.first]
        if file.exists() or not plan.has_words:
            self._train([jobs.pop()])
        if not file.exists():
            reverse_plan = plan.swapped().changed(metric="loss", keep_last=True)
            if plan.settings.pretrained:  # The reverse model starts from nothing.
                reverse_plan = reverse_plan.changed(epochs=4 * plan.settings.epochs)
            reverse = reverse_model(self.first.model, reverse_plan)
            what = "a reverse model, from the targets to the sources"
            self._train([*jobs, self._prepared(Job("reverse", what, reverse_plan, reverse), False)])
        self.ended["reverse"] = True
        with self.stage("back-translation", "back-translating the text"):
            if not file.exists():
                self.progress.status = "Back-translating"
                shown = work_with_text(plan) * plan.steps * plan.settings.batch_size
                share = _synthetic_per_real(plan) / (1 + _synthetic_per_real(plan))
                most = max(1, int(shown * share / _TIMES_SEEN))
                write_json_lines(file, back_translated(reverse, entries, plan, most))
                self.budget.allot(WORK_OF_BACK_TRANSLATING)
        synthetic = from_json_lines(file)
        narration.say_synthetic(self.progress, synthetic)
        return synthetic

    def _prepared(self, job: Job, is_new: bool) -> Job:
        """The job, with its model ready to train. A stage that has begun keeps its settings."""
        plan, (stopped, _) = job.plan, stopped_run(self.folder.stage(job.name))
        if stopped:
            kept = ["epochs", "metric", "keep_last"]
            if plan.settings.steps_per_epoch or plan.settings.minutes:
                kept.append("steps_per_epoch")
            plan = plan.changed(**{name: stopped.settings[name] for name in kept})
        prepare(plan, job.model, self.progress, is_new and not stopped)
        job.model.shared_steps = self.first.model.shared_steps
        return job._replace(plan=plan)

    def _train(self, jobs: list[Job]) -> None:
        gc.collect()  # The last stage's graphs take much memory.
        # A budget of minutes times each model's steps alone.
        lanes = 1 if self.first.plan.settings.minutes else count_lanes()
        side_by_side([partial(self._fit, job) for job in jobs], lanes)

    def _fit(self, job: Job, signals: DeferredSignals | None) -> None:
        """Trains a model, or resumes it; a finished one only gets its weights."""
        name, what, plan, model, work = job
        is_first, label = job is self.first, self._label(name)
        folder = self.folder if is_first else self.folder.stage(name)
        with self.stage(name, what):
            make_folder(folder.path)
            is_resumed_on_a_budget = plan.settings.minutes and stopped_run(folder)[0]
            if plan.settings.minutes and not (is_first or is_resumed_on_a_budget):
                self.progress.status = "Timing some steps"
                plan = self.budget.timed(plan, model, work)
            checkpoint = StageCheckpoint(folder, plan, self.every_minutes)
            checkpoint.is_stage, checkpoint.signals = bool(label), signals
            shown = plan.valid if is_first else Corpus([], [])
            narrator = self.verbose and narration.Narrator(self.progress, shown, label)
            model.fit(
                plan.train,
                validation_data=plan.valid,
                batch_size=plan.settings.batch_size,
                epochs=plan.settings.epochs,
                steps_per_epoch=plan.settings.steps_per_epoch,
                callbacks=[each for each in (checkpoint.scoring, narrator, checkpoint) if each],
                verbose=0,
            )
            if checkpoint.diverged:
                raise ValueError(
                    f"The run in {self.folder.path} diverged. Use a lower `learning_rate` in a new "
                    "folder."
                )
        if is_first:
            narration.say_best_epoch(self.progress, checkpoint, plan)
        if is_resumed_on_a_budget:
            self.budget.restart()


def _synthetic_per_real(plan: Plan) -> int:
    """How many back-translated pairs an epoch has for each real one, at most."""
    return 2 if plan.has_words else 3


def _with_synthetic(plan: Plan, synthetic: Corpus) -> Plan:
    """The plan for training on the real pairs and the synthetic ones together."""
    corpora, weights = zip(*parts_of(plan.train), strict=True)
    weight = min(1, _synthetic_per_real(plan) * plan.pairs_per_epoch / len(synthetic))
    # A short text is soon learned, and longer training would only overfit the real pairs.
    length = min(work_with_text(plan), 1 + weight * len(synthetic) / plan.pairs_per_epoch)
    epochs = min(plan.settings.epochs, 8)
    plan = plan.changed(epochs=epochs, steps_per_epoch=max(1, round(length * plan.steps / epochs)))
    return plan._replace(train=Mixture(*corpora, synthetic, weights=[*weights, weight]))
