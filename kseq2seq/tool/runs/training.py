"""`train`, from the pairs to the best model.

`start` makes the first model from a plan, for which `planning` classifies and splits the pairs and
`presets` resolves the settings. `stages` trains it and any further ones; `finishing` tunes them.
"""

import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kseq2seq.common.startup import start_tensorflow

import keras

from kseq2seq.common import checks
from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.common.checks import FilePath
from kseq2seq.common.progress import Progress
from kseq2seq.common.writing import local_path, make_folder, write_json
from kseq2seq.folder import RunFolder
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus, write_json_lines
from kseq2seq.pairs.stream import Pairs
from kseq2seq.tool.documents.table import read_if_path
from kseq2seq.tool.runs import narration, replay, start
from kseq2seq.tool.runs.additions import in_folder, read_listing, write_listing
from kseq2seq.tool.runs.budget import Budget
from kseq2seq.tool.runs.finishing import Finisher
from kseq2seq.tool.runs.loading import load
from kseq2seq.tool.runs.onnx_cache import write_cache
from kseq2seq.tool.runs.planning import Plan, with_extra_pairs
from kseq2seq.tool.runs.recording import StageCheckpoint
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
        preset: `"translation"`, `"translation-best"`, `"words"`, `"g2p"` or `"dialogue"`. With
            `"auto"` it follows from the pairs, or is that of the model of `init_from`.
        valid: Validation pairs, or their path. By default some are split off.
        extra_pairs: A dictionary or pairs from another domain, or their path. They are trained
            on, and never validated on.
        target_text: Untranslated text or a word list in the target's language: a file or a list of
            lines. It is back-translated. For words, it also steers the choice among outputs.
        init_from: A model or training folder to fine-tune. It fixes the number of models and
            their shape; unseen words and characters join the vocabularies.
            A folder's pairs and corrections are trained on
            again, unless `replay` is False.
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
        stopped, _ = stopped_run(folder := RunFolder(out))
        if stopped and "preset" in stopped.settings:  # A script's own `Checkpoint` has none.
            plan, first = start.resumed_run(request, stopped, folder, base)
        elif base:
            if base.is_dir() and given.get("replay", True):
                request = start.with_replay(request, RunFolder(base))
            plan, first = start.fine_tuned_run(request, base)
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
        vocabularies = keras.saving.serialize_keras_object(first) | {"compile_config": None}
        if plan.settings.minutes and not stopped:
            progress.status = "Timing some steps"
            plan = budget.timed(plan, first, 1, may_add_models="models" not in given and not base)
        ended = folder.finished_stages() if stopped else {}
        ended = {name: ended.get(name, False) for name in stage_names(plan, back_translates)}

        def keep_inputs() -> None:
            write_json_lines(folder.given_valid if own_valid else folder.valid, plan.valid)
            if plan.tokens:
                answered = first.translator.pairs[0].last.without(plan.tokens)
                write_json_lines(folder.trained_on, plan.tokens + answered)
            write_json(folder.vocabularies, vocabularies)
            folder.record_stages(ended)
            if base and not stopped:
                _keep_of_base(RunFolder(base), folder, plan, request.replayed, pairs)

        # 2. Train it, and any further models.
        if count := len(request.replayed):
            progress.say(f"The {count:,} other pairs of {base} are trained on again.")
        narration.say_schedule(
            progress, plan, is_split_off=not (own_valid or base and request.valid)
        )
        job = Job(
            "model-1", "a model of the pairs alone" if text else "the first model", plan, first
        )
        checkpoint = StageCheckpoint(
            folder, plan, every_minutes, base, bool(own_valid), lines, keep_inputs
        )
        stages = Stages(folder, ended, progress, bool(verbose), budget, job, checkpoint)
        models = stages.trained_models(text.entries if text and back_translates else [], base)

        # 3. Finish.
        if ended["search"]:
            model, outputs = load(out), None
            model.history = first.history
        else:
            with stages.stage("search", "choosing the search's settings"):
                kept = read_listing(folder.stage("start"))
                model, outputs = Finisher(plan, progress).finished(models, first, text, kept)
                if is_chief:
                    if listing := model.translator.listing:
                        write_listing(folder, listing)
                    model.save(folder.model)
            first.replicas.wait_for_all()
            model.translator = in_folder(model.translator, folder)
            if is_chief:
                progress.status = "Converting the model, so that commands start at once"
                write_cache(model.translator, folder)
        if verbose:
            if base and (earlier := replay.earlier_validation(RunFolder(base), pairs)):
                narration.say_change(progress, load(base), model, plan, earlier)
            narration.say_result(progress, model.translator, plan, out, outputs)
    return model


def _keep_of_base(
    base: RunFolder, out: RunFolder, plan: Plan, replayed: Corpus, new: Pairs
) -> None:
    """Copies what a fine-tuned run still needs of the model that it starts from."""
    write_json_lines(out.replayed, replayed)
    replay.carry_corrections(base, out, new)
    kept, listing = out.stage("start"), read_listing(base)
    if listing or plan.settings.models > 1:
        make_folder(kept.path)
        load(base.path).save(kept.model)
    if listing:
        write_listing(kept, listing)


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
