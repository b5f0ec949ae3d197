"""`train`, from the pairs to the best model.

`start` makes the model from a plan, for which `planning` classifies and splits the pairs and
`presets` resolves the settings. `Seq2Seq.fit` does the rest.
"""

import sys
import time
from pathlib import Path
from typing import Any

from kseq2seq.callbacks.validation import MetricCallback
from kseq2seq.common import checks
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.common.checks import FilePath
from kseq2seq.common.progress import Progress
from kseq2seq.common.startup import start_tensorflow
from kseq2seq.common.writing import local_path
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.stream import Pairs
from kseq2seq.inference.baselines import metrics_for
from kseq2seq.model import Seq2Seq
from kseq2seq.recipes import narration, start
from kseq2seq.recipes.budget import timed_for_budget
from kseq2seq.recipes.building import load_vectors
from kseq2seq.recipes.folder import TrainingFolder
from kseq2seq.recipes.planning import Plan, read_if_path
from kseq2seq.recipes.settings import MODEL_SETTINGS, Given, checked_settings
from kseq2seq.training.optimizer import CosineAdamW
from kseq2seq.training.run_state import stopped_run


def train(
    corpus: Pairs | FilePath,
    out: FilePath,
    *,
    preset: str = "auto",
    valid: Corpus | FilePath | None = None,
    init_from: FilePath | None = None,
    every_minutes: float = 5,
    verbose: int | str = "auto",
    **settings: Any,
) -> Seq2Seq:
    """Trains a model with settings that suit the corpus, and returns the best one.

    The same call again resumes the run, with the settings that the run has stored.

    Args:
        corpus: The pairs, or the path of a table. For a `Stream`, settings and vocabularies
            come from a sample; for a `Mixture`, from its primary corpus.
        out: The folder for `model.keras`, `settings.json`, `history.csv`, `curves.png`, the
            checkpoint, the training pairs and, if they were split off, the validation pairs. The
            folder is private; only `model.keras` is fit to hand over.
        preset: `"translation"`, `"translation-best"`, `"words"`, `"g2p"` or `"dialogue"`. With
            `"auto"` it follows from the pairs, or is that of the model of `init_from`.
        valid: Validation pairs, or their path. By default some are split off.
        init_from: A model or training folder to fine-tune. It fixes the shape; unseen words
            and characters join its vocabularies.
        every_minutes: The most time between two checkpoints.
        verbose: With 0, nothing is printed.
        **settings: They overrule the preset. Each is named like its flag, which
            `kseq2seq train --help` explains: `batch_size` for `--batch-size`.
    """
    start_tensorflow()
    keep_freed_memory()
    began, out, given = time.monotonic(), local_path("out", out), checked_settings(settings)
    base = None if init_from is None else Path(init_from)
    _refuse_conflicts(given, is_tuning=base is not None)
    with Progress(sys.stdout if verbose else None, "Reading the pairs") as progress:
        pairs, own_valid = read_if_path(corpus), read_if_path(valid)
        narration.say_reading(progress, pairs, own_valid)

        progress.status = "Preparing the vocabulary and the model"
        request, (stopped, _) = start.Request(pairs, own_valid, preset, given), stopped_run(out)
        if stopped and "preset" in stopped.settings:  # A script's own `Checkpoint` has none.
            plan, model = start.resumed_run(request, stopped, out, base)
        elif base:
            plan, model = start.fine_tuned_run(request, base)
        else:
            plan, model = start.new_run(request)
        narration.say_model(progress, plan, model)

        chosen = plan.settings
        if chosen.vectors and not stopped:
            progress.status = "Fetching the vectors"
            progress.say(load_vectors(model, chosen.vectors))
        optimizer = CosineAdamW(
            chosen.learning_rate,
            weight_decay=chosen.weight_decay,
            embedding_rate=chosen.embedding_rate,
        )
        model.compile(optimizer, precision=chosen.precision, sampled_softmax=chosen.sampled_softmax)
        if chosen.minutes and not stopped:
            progress.status = "Timing some steps"
            plan = timed_for_budget(plan, model, chosen.minutes, began)
        narration.say_schedule(progress, plan, is_split_off=not own_valid)

        folder = TrainingFolder(out, plan, base, bool(own_valid), every_minutes)
        narrators = [narration.Narrator(progress, plan.valid)] if verbose else []
        model.fit(
            plan.train,
            validation_data=plan.valid,
            batch_size=plan.settings.batch_size,
            epochs=plan.settings.epochs,
            steps_per_epoch=plan.settings.steps_per_epoch,
            callbacks=[*_scorers(plan, model), *narrators, folder],
            verbose=0,
        )
        if folder.diverged:
            raise ValueError(
                f"The run in {out} diverged. Use a lower `learning_rate` in a new folder."
            )
        if verbose:
            narration.say_result(progress, folder, plan)
    return model


def _refuse_conflicts(given: Given, is_tuning: bool) -> None:
    if is_tuning:
        fixed = {name: given.get(name) for name in MODEL_SETTINGS}
        checks.reject_if_given("the model of `init_from` has fixed it.", **fixed)
    if "minutes" in given:
        lengths = {name: given.get(name) for name in ("epochs", "steps_per_epoch")}
        checks.reject_if_given("`minutes` sets the run's length.", **lengths)


def _scorers(plan: Plan, model: Seq2Seq) -> list[MetricCallback]:
    name, tokenize = plan.settings.metric, plan.settings.tokenize
    if name == "loss":
        return []
    return [MetricCallback(plan.valid, metrics_for(tokenize, model.target_tokenizer)[name])]
