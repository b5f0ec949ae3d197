"""The stages of a run, in order. Each keeps its result, so that the run can resume in any of them.

    1. The first model, on the pairs. Most runs have no other stage.
    2. With `target_text`: a reverse model, which then back-translates the text.
    3. The further `models`. With `target_text`, all N go on from the first, with its pairs.
    4. The search's settings, which `finishing` chooses.

The first model trains in the run's own folder, and each other one in a folder under `stages`.
"""

import gc
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kseq2seq.backward import BackwardSeq2Seq
from kseq2seq.common.progress import Progress
from kseq2seq.common.storage import MODEL_FILE, PAIRS_FILE
from kseq2seq.common.writing import make_folder, replacing
from kseq2seq.documents.corpus import Corpus, from_json_lines, write_json_lines
from kseq2seq.documents.stream import Mixture, parts_of
from kseq2seq.model import Seq2Seq
from kseq2seq.runs import narration
from kseq2seq.runs.budget import WORK_OF_BACK_TRANSLATING, Budget, work_with_text
from kseq2seq.runs.building import another_model, load_vectors, reverse_model
from kseq2seq.runs.folder import FIRST_MODEL, SETTINGS_FILE, STAGES, TrainingFolder
from kseq2seq.runs.planning import Plan
from kseq2seq.runs.target_text import back_translated
from kseq2seq.training.optimizer import CosineAdamW
from kseq2seq.training.run_state import stopped_run
from kseq2seq.training.validation import MetricCallback
from kseq2seq.translator.baselines import metrics_for

BACK_TRANSLATED = STAGES / "back_translated.jsonl"

_TIMES_SEEN = 4
"""No more text is back-translated than training can show the model about this many times."""


@dataclass
class Stages:
    """Trains the models of one run."""

    out: Path
    progress: Progress
    verbose: bool
    every_minutes: float
    budget: Budget
    count: int = 1
    _begun: int = field(default=0, init=False)

    def announce(self, what: str) -> None:
        """Says which stage begins, if there are several."""
        self._begun += 1
        if self.count > 1:
            self.progress.stage = f"Stage {self._begun} of {self.count}"
            self.progress.say(f"{self.progress.stage}: {what}.")
            self.progress.status = "Preparing"

    def prepare(self, plan: Plan, model: Seq2Seq, needs_vectors: bool) -> None:
        """Gives the model its pretrained vectors, if any, and its optimizer."""
        chosen = plan.settings
        if chosen.vectors and needs_vectors:
            self.progress.status = "Fetching the vectors"
            self.progress.say(load_vectors(model, chosen.vectors))
        optimizer = CosineAdamW(
            chosen.learning_rate,
            weight_decay=chosen.weight_decay,
            embedding_rate=chosen.embedding_rate,
        )
        model.compile(optimizer, precision=chosen.precision, sampled_softmax=chosen.sampled_softmax)

    def fit(self, plan: Plan, model: Seq2Seq, folder: TrainingFolder) -> None:
        """Trains the model, or resumes it; a finished one only gets its weights."""
        chosen, callbacks = plan.settings, list[Any]()
        folder.is_stage = self.count > 1
        if chosen.metric != "loss":
            metric = metrics_for(chosen.tokenize, model.target_tokenizer)[chosen.metric]
            callbacks.append(MetricCallback(plan.valid, metric))
        if self.verbose:
            shown = plan.valid[:0] if isinstance(model, BackwardSeq2Seq) else plan.valid
            callbacks.append(narration.Narrator(self.progress, shown))
        model.fit(
            plan.train,
            validation_data=plan.valid,
            batch_size=chosen.batch_size,
            epochs=chosen.epochs,
            steps_per_epoch=chosen.steps_per_epoch,
            callbacks=[*callbacks, folder],
            verbose=0,
        )
        if folder.diverged:
            raise ValueError(
                f"The run in {self.out} diverged. Use a lower `learning_rate` in a new folder."
            )

    def further_models(self, plan: Plan, first: Seq2Seq, entries: list[str]) -> list[Seq2Seq]:
        """All the models that are to decide together. `entries` are those to back-translate."""
        if not (self.out / FIRST_MODEL).exists():  # The final model will take its place.
            make_folder(home := (self.out / FIRST_MODEL).parent)
            for name in (SETTINGS_FILE, MODEL_FILE):
                with replacing(home / name) as scratch:
                    shutil.copyfile(self.out / name, scratch)
        models, count = [first], plan.settings.models
        if entries:
            plan = _with_synthetic(plan, self._back_translate(plan, first, entries))
            models = []  # The first has not seen the text, so it is only where the others start.
        for number in range(len(models) + 1, count + 1):
            # With a share of 0.5, every second model is a backward one.
            share = plan.settings.backward_share
            is_backward = int(number * share) > int((number - 1) * share)
            self.announce(narration.describe_model(number, count, is_backward, bool(entries)))
            own = plan.changed(seed=(plan.settings.seed + number) % 2**31)
            kind = BackwardSeq2Seq if is_backward else type(first)
            model = another_model(first, kind, own.settings.seed)
            if is_backward:  # It writes no outputs that could be scored.
                own = own.changed(metric="loss", keep_last=True)
            if entries:
                model.set_weights(first.get_weights())
                model.made_up = min(model.made_up, 0.1)  # Real words teach better than new stems.
            name = f"with-text-{number}" if entries else f"model-{number}"
            work = work_with_text(plan) if entries else 1
            self._train(name, own, model, work, needs_vectors=not entries)
            models.append(model)
        return models

    def _back_translate(self, plan: Plan, first: Seq2Seq, entries: list[str]) -> Corpus:
        self.announce("a reverse model, from the targets to the sources")
        if not (file := self.out / BACK_TRANSLATED).exists():
            swapped = plan._replace(
                train=plan.train.swap(),
                valid=plan.valid.swap(),
                sample=plan.sample.swap(),
                tokenizers=(plan.tokenizers[1], plan.tokenizers[0]),
            ).changed(metric="loss", keep_last=True)
            reverse = reverse_model(first, swapped.sample, plan.settings.seed)
            self._train("reverse", swapped, reverse, work=1, needs_vectors=False)
        self.announce("back-translating the text")
        if not file.exists():
            self.progress.status = "Back-translating"
            shown = work_with_text(plan) * plan.steps * plan.settings.batch_size
            share = _synthetic_per_real(plan) / (1 + _synthetic_per_real(plan))
            most = shown * share / _TIMES_SEEN
            write_json_lines(file, back_translated(reverse, entries, plan, max(1, int(most))))
            self.budget.allot(WORK_OF_BACK_TRANSLATING)
        synthetic = from_json_lines(file)
        narration.say_synthetic(self.progress, synthetic)
        return synthetic

    def _train(
        self, name: str, plan: Plan, model: Seq2Seq, work: float, needs_vectors: bool
    ) -> None:
        gc.collect()  # The last stage's graphs take much memory.
        stopped, _ = stopped_run(self.out / STAGES / name)
        self.prepare(plan, model, needs_vectors and not stopped)
        if stopped:
            plan = plan.changed(
                **{key: stopped.settings[key] for key in ("epochs", "steps_per_epoch")}
            )
        elif plan.settings.minutes:
            self.progress.status = "Timing some steps"
            plan = self.budget.timed(plan, model, work)
        folder = TrainingFolder(self.out / STAGES / name, plan, None, True, self.every_minutes)
        self.fit(plan, model, folder)
        (folder.directory / PAIRS_FILE).unlink(missing_ok=True)  # The run's folder has the pairs.
        if stopped:
            self.budget.restart()


def count_stages(plan: Plan, has_text: bool, back_translates: bool) -> int:
    """How many stages the run has. A lone model's search settings are not counted as one."""
    if plan.settings.models == 1 and not has_text:
        return 1
    before = 3 if back_translates else 0  # The first model, the reverse one, and its translating.
    return before + plan.settings.models + 1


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
