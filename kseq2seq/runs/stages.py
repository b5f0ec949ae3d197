"""The stages of a run, in order. Each keeps its result, so that the run can resume in any of them.

    1. The first model, on the pairs. Most runs have no other stage.
    2. With `target_text`: a reverse model, which then back-translates the text.
    3. The further `models`. With `target_text`, all N go on from the first, with its pairs.
    4. The search's settings, which `finishing` chooses.

The first model trains in the run's own folder, and each other one in a folder under `stages`.
What a fine-tuned run still needs of `init_from` is kept there too, as `start`.
"""

import gc
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import keras

from kseq2seq.common.progress import Progress
from kseq2seq.common.writing import make_folder, replacing
from kseq2seq.documents.corpus import Corpus, from_json_lines, write_json_lines
from kseq2seq.documents.stream import Mixture, parts_of
from kseq2seq.ensemble import BackwardSeq2Seq
from kseq2seq.folder import RunFolder
from kseq2seq.model import Seq2Seq
from kseq2seq.runs import narration
from kseq2seq.runs.budget import WORK_OF_BACK_TRANSLATING, Budget, work_with_text
from kseq2seq.runs.building import another_model, load_vectors, reverse_model, with_new_tokens
from kseq2seq.runs.opening import load, models_of
from kseq2seq.runs.planning import Plan
from kseq2seq.runs.recording import StageCheckpoint
from kseq2seq.runs.target_text import back_translated
from kseq2seq.training.optimizer import CosineAdamW
from kseq2seq.training.run_state import stopped_run
from kseq2seq.training.validation import MetricCallback

_TIMES_SEEN = 4
"""No more text is back-translated than training can show the model about this many times."""


def stage_names(plan: Plan, back_translates: bool) -> list[str]:
    """Those of a run, in order."""
    numbers = range(1, plan.settings.models + 1)
    if not back_translates:
        return [*(f"model-{number}" for number in numbers), "search"]
    with_text = (f"with-text-{number}" for number in numbers)
    return ["model-1", "reverse", "back-translation", *with_text, "search"]


def prepare(plan: Plan, model: Seq2Seq, progress: Progress, needs_vectors: bool) -> None:
    """Gives the model its pretrained vectors, if any, and its optimizer."""
    chosen = plan.settings
    if chosen.vectors and needs_vectors:
        progress.status = "Fetching the vectors"
        progress.say(load_vectors(model, chosen.vectors))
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
    every_minutes: float
    budget: Budget
    is_chief: bool

    @property
    def are_several(self) -> bool:
        """A lone model's search settings are not counted as a stage."""
        return len(self.ended) > 2

    @contextmanager
    def stage(self, name: str, what: str) -> Iterator[None]:
        """Says which stage begins, and records its end."""
        if self.are_several:
            self.progress.stage = f"Stage {[*self.ended].index(name) + 1} of {len(self.ended)}"
            self.progress.say(f"{self.progress.stage}: {what}.")
            self.progress.status = "Preparing"
        yield
        had_ended, self.ended[name] = self.ended[name], True
        if self.is_chief and not had_ended:
            self.folder.record_stages(self.ended)

    def fit(self, plan: Plan, model: Seq2Seq, checkpoint: StageCheckpoint) -> None:
        """Trains the model, or resumes it; a finished one only gets its weights."""
        chosen, callbacks = plan.settings, list[Any]()
        checkpoint.is_stage = self.are_several
        if chosen.metric != "loss":
            callbacks.append(MetricCallback(plan.valid, plan.scorers[chosen.metric]))
        if self.verbose:
            shown = plan.valid[:0] if model.is_backward else plan.valid
            callbacks.append(narration.Narrator(self.progress, shown))
        model.fit(
            plan.train,
            validation_data=plan.valid,
            batch_size=chosen.batch_size,
            epochs=chosen.epochs,
            steps_per_epoch=chosen.steps_per_epoch,
            callbacks=[*callbacks, checkpoint],
            verbose=0,
        )
        if checkpoint.diverged:
            raise ValueError(
                f"The run in {self.folder.path} diverged. Use a lower `learning_rate` in a new "
                "folder."
            )

    def further_models(self, plan: Plan, first: Seq2Seq, entries: list[str]) -> list[Seq2Seq]:
        """All the models that are to decide together. `entries` are those to back-translate."""
        aside, start = self.folder.stage("model-1"), self.folder.stage("start").model
        if not aside.model.exists():  # The final model will take its place.
            make_folder(aside.path)
            for file in (self.folder.settings, self.folder.model):
                with replacing(aside.path / file.name) as scratch:
                    shutil.copyfile(file, scratch)
        saved, seen = models_of(load(start)) if start.exists() else [], plan.seen
        models, count = [first], plan.settings.models
        if entries:
            plan = _with_synthetic(plan, self._back_translate(plan, first, entries))
            models = []  # The first has not seen the text, so it is only where the others start.
        for number in range(len(models) + 1, count + 1):
            own = plan.changed(seed=(plan.settings.seed + number) % 2**31)
            keras.utils.set_random_seed(own.settings.seed)
            if saved and number > 1:
                model = with_new_tokens(saved[number - 1], seen)
                model.seed, model.max_training_length = own.settings.seed, first.max_training_length
            else:  # With a share of 0.5, every second model is a backward one.
                share = plan.settings.backward_share
                is_backward = int(number * share) > int((number - 1) * share)
                model = another_model(first, BackwardSeq2Seq if is_backward else type(first), own)
                if entries:
                    model.set_weights(first.get_weights())
            if model.is_backward:  # It writes no outputs that could be scored.
                own = own.changed(metric="loss", keep_last=True)
            if entries:
                model.made_up = min(model.made_up, 0.1)  # Real words teach better than new stems.
            name = f"with-text-{number}" if entries else f"model-{number}"
            with self.stage(name, narration.describe_model(number, count, model, bool(entries))):
                self._train(name, own, model, work_with_text(plan) if entries else 1, not entries)
            models.append(model)
        return models

    def _back_translate(self, plan: Plan, first: Seq2Seq, entries: list[str]) -> Corpus:
        file = self.folder.back_translated
        with self.stage("reverse", "a reverse model, from the targets to the sources"):
            if not file.exists():
                swapped = plan._replace(
                    train=plan.train.swap(),
                    valid=plan.valid.swap(),
                    sample=plan.sample.swap(),
                    tokenizers=(plan.tokenizers[1], plan.tokenizers[0]),
                ).changed(metric="loss", keep_last=True)
                reverse = reverse_model(first, swapped.sample, plan.settings.seed)
                self._train("reverse", swapped, reverse, work=1, needs_vectors=False)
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

    def _train(
        self, name: str, plan: Plan, model: Seq2Seq, work: float, needs_vectors: bool
    ) -> None:
        gc.collect()  # The last stage's graphs take much memory.
        stopped, _ = stopped_run(folder := self.folder.stage(name))
        prepare(plan, model, self.progress, needs_vectors and not stopped)
        if stopped:
            plan = plan.changed(
                **{key: stopped.settings[key] for key in ("epochs", "steps_per_epoch")}
            )
        elif plan.settings.minutes:
            self.progress.status = "Timing some steps"
            plan = self.budget.timed(plan, model, work)
        self.fit(plan, model, StageCheckpoint(folder, plan, self.every_minutes))
        if stopped:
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
    settings = replace(
        plan.settings, epochs=epochs, steps_per_epoch=max(1, round(length * plan.steps / epochs))
    )
    mixture = Mixture(*corpora, synthetic, weights=[*weights, weight])
    return plan._replace(train=mixture, settings=settings)
