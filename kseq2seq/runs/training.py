"""`train`, from the pairs to the best model.

`start` makes the first model from a plan, for which `planning` classifies and splits the pairs and
`presets` resolves the settings. `stages` trains it and any further ones; `finishing` saves them.
"""

import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kseq2seq.common import checks
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.common.checks import FilePath
from kseq2seq.common.progress import Progress
from kseq2seq.common.startup import start_tensorflow
from kseq2seq.common.storage import load
from kseq2seq.common.writing import local_path
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.documents.corpus import Corpus
from kseq2seq.documents.stream import Pairs
from kseq2seq.ensemble import Ensemble
from kseq2seq.model import Seq2Seq
from kseq2seq.runs import narration, replay, start
from kseq2seq.runs.budget import Budget
from kseq2seq.runs.finishing import Finisher, publish
from kseq2seq.runs.folder import GIVEN_VALID_FILE, REPLAYED_FILE, VALID_FILE, TrainingFolder
from kseq2seq.runs.planning import Plan, read_if_path, with_extra_pairs
from kseq2seq.runs.settings import MODEL_SETTINGS, Given, checked_settings
from kseq2seq.runs.stages import Stages, count_stages
from kseq2seq.runs.target_text import read_target_text, target_text_of
from kseq2seq.training.run_state import stopped_run


def train(
    corpus: Pairs | FilePath,
    out: FilePath,
    *,
    preset: str = "auto",
    valid: Corpus | FilePath | None = None,
    extra_pairs: Corpus | FilePath | None = None,
    target_text: Iterable[str] | FilePath | None = None,
    init_from: FilePath | None = None,
    every_minutes: float = 5,
    verbose: int | str = "auto",
    **settings: Any,
) -> Seq2Seq | Ensemble:
    """Trains a model with settings that suit the corpus, and returns it as `load(out)` would.

    With `models`, a long budget of `minutes` or `"translation-best"`, that is an `Ensemble`.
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
        extra_pairs: A dictionary or pairs from another domain, or their path. They are trained
            on, and never validated on.
        target_text: Untranslated text or a word list in the target's language: a file or a list of
            lines. It is back-translated. For words, it also steers the choice among outputs.
        init_from: A model or training folder to fine-tune. It fixes the shape; unseen words
            and characters join its vocabularies. A folder's pairs and corrections are trained on
            again, unless `replay` is False.
        every_minutes: The most time between two checkpoints.
        verbose: With 0, nothing is printed.
        **settings: They overrule the preset. Each is named like its flag, which
            `kseq2seq train --help` explains: `batch_size` for `--batch-size`.
    """
    start_tensorflow()
    keep_freed_memory()
    began, out, given = time.monotonic(), local_path("out", out), checked_settings(settings)
    base = None if init_from is None else Path(init_from)
    _refuse_conflicts(given, base)
    with Progress(sys.stdout if verbose else None, "Reading the pairs") as progress:
        pairs, own_valid, extra = map(read_if_path, (corpus, valid, extra_pairs))
        narration.say_reading(progress, pairs, own_valid, extra)
        if extra is not None:
            pairs = with_extra_pairs(pairs, extra, own_valid)
        lines = [] if target_text is None else read_target_text(target_text)

        # 1. Plan the run, and make its first model.
        progress.status = "Preparing the vocabulary and the model"
        request = start.Request(pairs, own_valid, preset, given, text_lines=len(lines))
        stopped, _ = stopped_run(out)
        replayed = Corpus([], [])
        if base:
            request, replayed = start.with_replay(request, base, out, stopped)
        if stopped and "preset" in stopped.settings:  # A script's own `Checkpoint` has none.
            plan, first = start.resumed_run(request, stopped, out, base)
        elif base:
            plan, first = start.fine_tuned_run(request, base)
        else:
            plan, first = start.new_run(request)
        narration.say_model(progress, plan, first)
        first.observed.takes_proposals = plan.settings.proposals
        text = target_text_of(lines, plan) if lines else None
        back_translates = _can_back_translate(plan, first, bool(text))
        budget = Budget(plan, back_translates, began)
        stages = Stages(out, progress, bool(verbose), every_minutes, budget)
        stages.prepare(plan, first, needs_vectors=not stopped)
        if plan.settings.minutes and not stopped:
            progress.status = "Timing some steps"
            plan = budget.timed(plan, first, 1, may_add_models="models" not in given and not base)

        # 2. Train it.
        stages.count = count_stages(plan, bool(text), back_translates)
        stages.announce("a model of the pairs alone" if text else "the first model")
        if replayed:
            progress.say(f"The {len(replayed):,} other pairs of {base} are trained on again.")
        narration.say_schedule(progress, plan, is_split_off=not request.valid)
        kept = {GIVEN_VALID_FILE if own_valid else VALID_FILE: plan.valid}
        kept |= {REPLAYED_FILE: replayed} if replayed else {}
        folder = TrainingFolder(out, plan, base, bool(own_valid), every_minutes, lines, kept)
        stages.fit(plan, first, folder)
        narration.say_best_epoch(progress, folder, plan)
        plan = plan.changed(steps_per_epoch=folder.params["steps"])  # As a resumed run has it.
        if base and first.replicas.is_chief:
            replay.carry_corrections(base, out, pairs)
        if stopped:
            budget.restart()

        # 3. Train any further models, and finish.
        model: Seq2Seq | Ensemble = first
        outputs = None
        saved = load(out) if stopped else None
        if saved and saved.observed.scores:  # Only a finished run has saved its scores.
            model = saved
            model.history = first.history
        elif stages.count > 1 or plan.settings.tune_search:
            models = [first]
            if stages.count > 1:
                models = stages.further_models(
                    plan, first, text.entries if text and back_translates else []
                )
            stages.announce("choosing the search's settings")
            model, outputs = Finisher(plan, progress).finished(models, first, text)
            if first.replicas.is_chief:
                publish(model, out)
            first.replicas.wait_for_all()
        model.observed.open_folder(out)
        if verbose:
            if base and base.is_dir() and (earlier := replay.earlier_validation(base, pairs)):
                narration.say_change(progress, load(base), model, plan, earlier)
            narration.say_result(progress, model, plan, out, outputs)
    return model


def _refuse_conflicts(given: Given, base: Path | None) -> None:
    if base is None or base.is_file():
        reason = "it needs a training folder as `init_from`."
        checks.reject_if_on(reason, replay=given.get("replay"))
    if base:
        fixed = {name: given.get(name) for name in MODEL_SETTINGS}
        checks.reject_if_given("the model of `init_from` has fixed it.", **fixed)
        checks.reject_if_on("`init_from` is one model.", models=given.get("models", 1) != 1)
    if "minutes" in given:
        lengths = {name: given.get(name) for name in ("epochs", "steps_per_epoch")}
        checks.reject_if_given("`minutes` sets the run's length.", **lengths)
    if given.get("keep_last"):
        checks.reject_if_given(
            "with `keep_last`, no epoch is best.", patience=given.get("patience")
        )


def _can_back_translate(plan: Plan, model: Seq2Seq, has_text: bool) -> bool:
    """Refuses the stages that this run cannot have. Words with tags use a text only as a list."""
    if model.replicas.has_workers:
        reason = "several workers train only one model."
        checks.reject_if_on(reason, target_text=has_text, models=plan.settings.models > 1)
    has_tags = isinstance(model.source_tokenizer, TaggedTokenizer)
    if has_tags and not plan.has_words:
        checks.reject_if_on("back-translation cannot make up tags.", target_text=has_text)
    return has_text and not has_tags
