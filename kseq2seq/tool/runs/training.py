"""`train`, from the pairs to the best model.

A run is a plan, then stages. `start` makes the plan and the first model, for which `planning`
splits the pairs and `presets` resolves the settings. `stored_plan` writes the plan into the folder,
and reads it to resume. `stages` trains the models, and `finishing` tunes them.
"""

import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from kseq2seq.common.startup import start_tensorflow

from kseq2seq import upgrades
from kseq2seq.common import checks
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.common.checks import FilePath
from kseq2seq.common.progress import Progress
from kseq2seq.common.writing import local_path, write_json
from kseq2seq.folder import RunFolder
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.stream import Pairs
from kseq2seq.tool.documents.table import read_if_path
from kseq2seq.tool.runs import narration, replay, start, stored_plan
from kseq2seq.tool.runs.additions import in_folder, read_listing, write_rankers
from kseq2seq.tool.runs.budget import Budget
from kseq2seq.tool.runs.finishing import Finisher
from kseq2seq.tool.runs.loading import load
from kseq2seq.tool.runs.onnx_cache import write_cache
from kseq2seq.tool.runs.planning import Plan, Request, with_extra_pairs
from kseq2seq.tool.runs.replay import Inheritance
from kseq2seq.tool.runs.settings import MODEL_SETTINGS, Given, checked_settings
from kseq2seq.tool.runs.stages import Job, Stages, prepare, stage_names
from kseq2seq.tool.runs.target_text import read_target_text, target_text_of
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
    languages: Sequence[str] | None = None,
    every_minutes: float = 5,
    verbose: int | str = "auto",
    **settings: Any,
) -> Any:
    """Trains a model with settings that suit the corpus, and returns it as `load(out)` would.

    With `models`, a long budget of `minutes` or `"translation-best"`, that is an `Ensemble`.
    The same call again resumes the run, with the settings that the run has stored.

    Args:
        corpus: The pairs, or the path of a table. For a `Stream`, settings and vocabularies
            come from a sample; for a `Mixture`, from its primary corpus.
        out: The folder for `model.keras`, `settings.json`, `history.csv`, `curves.png`, the
            checkpoint, the training pairs and, if they were split off, the validation pairs. The
            folder is private; only `model.keras` is fit to hand over.
        preset: `"translation"`, `"translation-best"`, `"words"`, `"g2p"`, `"sequence"` or
            `"dialogue"`. With `"auto"` it follows from the pairs, or from `init_from`.
        valid: Validation pairs, or their path. By default some are split off.
        extra_pairs: A dictionary or pairs from another domain, or their path. They are trained
            on, and never validated on.
        target_text: Untranslated text or a word list in the target's language: a file or a list of
            lines. It is back-translated. For words, it also steers the choice among outputs.
        init_from: A model or training folder to fine-tune. It fixes the number of models and
            their shape; unseen words and characters join the vocabularies. A folder's corrections
            stay. Its pairs are trained on again, unless `replay` is False or `corpus` holds most
            of them, and so is their new edition.
        languages: The codes of the source's and the target's language, for the page, the README and
            the server. A translation memory or a catalogue names its own.
        every_minutes: The most time between two checkpoints.
        verbose: With 0, nothing is printed.
        **settings: They overrule the preset. Each is named like its flag, which
            `kseq2seq train --help` explains: `batch_size` for `--batch-size`.
    """
    start_tensorflow()
    keep_freed_memory()
    began, out, given = time.monotonic(), local_path("out", out), checked_settings(settings)
    base, folder = None if init_from is None else Path(init_from), RunFolder(out)
    _refuse_conflicts(given, base)
    with Progress(sys.stdout if verbose else None, "Reading the pairs") as progress:
        pairs, given_valid, extra = map(read_if_path, (corpus, valid, extra_pairs))
        narration.say_reading(progress, pairs, given_valid, extra)
        if extra is not None:
            pairs = with_extra_pairs(pairs, extra, given_valid)
        lines = [] if target_text is None else read_target_text(target_text)

        # 1. Plan the run, or read its plan, and make its first model.
        progress.status = "Preparing the vocabulary and the model"
        request, inherited = Request(pairs, given_valid, preset, given, lines, base), Inheritance()
        if stopped := stopped_run(folder)[0]:
            plan, first = stored_plan.resumed_run(request, folder, stopped)
        elif base:
            plan, first, inherited = start.fine_tuned_run(request, base)
        else:
            plan, first = start.new_run(request)
        tuning = replace(first.translator.own_tuning, takes_proposals=plan.settings.proposals)
        named = languages or pairs.reading.get("languages")
        first.translator = replace(first.translator, own_tuning=tuning).in_languages(named)
        narration.say_model(progress, plan, first)
        text = target_text_of(lines, plan) if lines else None
        back_translates = _can_back_translate(plan, first, bool(text))
        budget, is_chief = Budget(plan, back_translates, began), first.replicas.is_chief
        prepare(plan, first, progress, is_new=not (stopped or base))
        if plan.settings.minutes and not stopped:
            progress.status = "Timing some steps"
            plan = budget.timed(plan, first, 1, may_add_models="models" not in given and not base)
        recorded = upgrades.finished_stages(folder) if stopped else {}
        has_ended = recorded.get("search", False)
        ended = {name: recorded.get(name, has_ended) for name in stage_names(plan, back_translates)}

        with folder.locked() if is_chief else nullcontext():
            # 2. Write the plan. An older run gains the files that it lacks.
            if is_chief and not (stopped and folder.vocabularies.exists()):
                if not stopped:
                    stored_plan.claim(folder, request)
                if base and not stopped:
                    stored_plan.keep_of_base(folder, RunFolder(base), plan, inherited)
                stored_plan.write_plan(folder, request, plan, first, inherited)
                write_json(folder.stage_record, ended)
            narration.say_inheritance(progress, inherited, base)
            narration.say_schedule(progress, plan, is_split_off=not (given_valid or base))

            # 3. Train the models.
            what = "a model of the pairs alone" if text else "the first model"
            job = Job("model-1", what, plan, first)
            stages = Stages(folder, ended, progress, bool(verbose), budget, job, every_minutes)
            models = stages.trained_models(text.entries if text and back_translates else [], base)

            # 4. Finish.
            if has_ended:
                model, outputs = load(out), None
                model.history = first.history
            else:
                with stages.stage("search", "choosing the search's settings"):
                    kept = read_listing(folder.stage("start"))
                    model, outputs = Finisher(plan, progress).finished(models, first, text, kept)
                    if is_chief:
                        write_rankers(folder, model.translator)
                        model.save(folder.model)
                first.replicas.wait_for_all()
                model.translator = in_folder(model.translator, folder)
                if is_chief:
                    progress.status = "Converting the model, so that commands start at once"
                    write_cache(model.translator, folder)
        if verbose:
            if base and (earlier := replay.earlier_validation(RunFolder(base), folder)):
                narration.say_change(progress, load(base), model, plan, earlier)
            narration.say_result(progress, model.translator, plan, out, outputs)
    return model


def _refuse_conflicts(given: Given, base: Path | None) -> None:
    if base is None or base.is_file():
        reason = "it needs a training folder as `init_from`."
        checks.reject_if_on(reason, replay=given.get("replay"))
    if base:
        fixed = {name: given.get(name) for name in MODEL_SETTINGS}
        checks.reject_if_given("the model of `init_from` has fixed it.", **fixed)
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
    has_tags = model.source_tokenizer.has_tags
    if has_tags and not plan.has_words:
        checks.reject_if_on("back-translation cannot make up tags.", target_text=has_text)
    return has_text and not has_tags
