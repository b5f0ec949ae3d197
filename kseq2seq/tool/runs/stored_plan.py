"""A run's plan in its folder: `train` writes it before the first step, and resumes from it.

The plan is the settings, the validation pairs and the first model's configuration. The training
pairs may be too many to keep, so they are read again, and must have the same checksum.
"""

import shutil
import zlib
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras

from kseq2seq import upgrades
from kseq2seq.common.version import __version__
from kseq2seq.common.writing import make_folder, write_json
from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.folder import RunFolder
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import write_json_lines
from kseq2seq.pairs.corrections import add_corrections
from kseq2seq.pairs.training_pairs import read_kept_pairs
from kseq2seq.tool.runs import planning
from kseq2seq.tool.runs.additions import read_listing, write_listing
from kseq2seq.tool.runs.building import new_model, with_new_tokens
from kseq2seq.tool.runs.loading import load, models_of
from kseq2seq.tool.runs.planning import Plan, Request
from kseq2seq.tool.runs.replay import Inheritance
from kseq2seq.tool.runs.settings import MODEL_SETTINGS, Settings
from kseq2seq.training.identity import describe, differences, refuse_changes
from kseq2seq.training.migrations import subwords_of_format_2
from kseq2seq.training.run_state import RunState, stopped_run


def claim(folder: RunFolder, request: Request) -> None:
    """Marks the folder as a new run's, unless that would replace anything. It must be locked."""
    if stopped_run(folder)[0]:
        raise ValueError(f"Another run has just trained in {folder.path}. Name another folder.")
    if not request.valid and folder.valid.exists() and folder.record().get("valid_reading"):
        raise ValueError(
            f"Training would replace {folder.valid}, which it did not write. Pass it as `valid`, "
            "or name another folder."
        )
    files = folder.files_of_train()
    folder.check_nothing_is_replaced(files if request.valid else [*files, folder.valid])
    RunState(settings={}, seed=0).write(folder, {})


def write_plan(
    folder: RunFolder, request: Request, plan: Plan, model: Seq2Seq, inherited: Inheritance
) -> None:
    """Writes the plan, and the pairs that the folder answers or that resuming needs."""
    pairs = model.translator.pairs[0].after(plan.train)
    answered = pairs.last
    if plan.unthinned_pairs or inherited.old_tokens:  # The memory counts every token.
        tokens = (plan.unthinned_pairs or plan.sample.filled()) + inherited.old_tokens
        answered = tokens + answered.without(tokens)
    for file, corpus in {
        folder.given_valid if request.valid else folder.valid: plan.valid,
        folder.trained_on: answered,
        folder.trained_on_earlier: pairs.earlier,
        folder.replayed: inherited.replayed,
        folder.overruled: inherited.overruled,
    }.items():
        if corpus or file.exists():
            write_json_lines(file, corpus)
    base, settings = request.init_from, asdict(plan.settings)
    of_saved_model = set(MODEL_SETTINGS) - {"pretrained"} if base else ()
    record = {
        "version": __version__,
        "preset": plan.preset,
        "init_from": base and str(base.resolve()),
        **{name: value for name, value in settings.items() if name not in of_saved_model},
        "target_text": f"{len(request.text):,} lines" if request.text else None,
        "reading": plan.train.reading,
        "valid_reading": plan.valid.reading if request.valid else None,
        "inputs": _other_inputs(request),
    }
    write_json(folder.settings, record)
    config = keras.saving.serialize_keras_object(model)
    write_json(folder.vocabularies, config | {"compile_config": None})


def keep_of_base(folder: RunFolder, base: RunFolder, plan: Plan, inherited: Inheritance) -> None:
    """Copies what a fine-tuned run still needs of the folder or the model that it starts from."""
    if base.corrections.is_file() and not folder.corrections.exists():
        shutil.copy(base.corrections, folder.corrections)
        if inherited.new_corrections:
            has_tags = plan.tokenizers[0].has_tags
            add_corrections(folder.corrections, inherited.new_corrections, has_tags)
    kept, listing = folder.stage("start"), read_listing(base)
    if listing or plan.settings.models > 1:
        make_folder(kept.path)
        load(base.path).save(kept.model)
    if listing:
        write_listing(kept, listing)


def resumed_run(request: Request, folder: RunFolder, stopped: RunState) -> tuple[Plan, Seq2Seq]:
    """The stopped run's plan, and a model of its shape, into which `fit` restores the checkpoint.

    No preset has a say. A request that differs from the plan is refused, and the difference named.
    """
    if not (record := folder.record()):
        raise ValueError(
            f"{folder.path} holds a run that is a script's, or has lost its settings.json. Name a "
            f"new folder, and start from this one's model with `--init-from {folder.path}`."
        )
    stored = {each.name: record.get(each.name, each.default) for each in fields(Settings)}
    # The run may have moved to another machine, with another precision and other paths.
    local = {name: request.given.get(name, stored[name]) for name in ("precision", "vectors")}
    settings, conventions = Settings(**dict[str, Any](stored | local)), stopped.conventions

    valid = request.valid or folder.validation_pairs()
    inherited = Inheritance(read_kept_pairs(folder.replayed), read_kept_pairs(folder.overruled))
    pairs = inherited.mixed_into(request.pairs)
    if not request.valid:
        pairs, valid.reading = pairs.without(valid), dict(pairs.reading)
    if settings.thin:
        pairs = planning.with_primary_thinned(pairs, conventions.thins_blanks)

    then = stopped.settings | record | stored | record.get("inputs", {})
    now = {name: value for name, value in request.given.items() if name != "precision"}
    now |= {"preset": request.preset} if request.preset != "auto" else {}
    now |= _other_inputs(request) | describe({"training data": pairs, "validation data": valid})
    if then["vectors"] and "vectors" in now:
        then["vectors"], now["vectors"] = (Path(str(each["vectors"])).name for each in (then, now))
    refuse_changes(folder, differences(then, now))

    sample = planning.primary_sample(pairs, settings.seed)
    seen = planning.vocabulary_pairs(sample, pairs, valid)
    plan_with = partial(Plan, record["preset"], "", settings, pairs, valid, sample=sample)
    if config := upgrades.first_model(folder):
        model = keras.saving.deserialize_keras_object(config | {"compile_config": None})
        if model.placeholders and model.placeholders.private:  # No file holds those rare words.
            model = with_new_tokens(model, seen)
    elif request.init_from:  # An older run may have stopped before it had stored any model.
        model = models_of(load(request.init_from))[0]
        model = with_new_tokens(model, seen) if conventions.adds_new_tokens else model
    else:
        learn = subwords_of_format_2 if conventions.keeps_rare_subwords else SubwordTokenizer.train
        model = new_model(plan_with(planning.train_tokenizers(seen, settings, learn)))
    model.max_training_length = settings.max_training_length
    model.translator = replace(model.translator.alone(), pairs=(folder.training_pairs(),))
    return plan_with((model.source_tokenizer, model.target_tokenizer)), model


def _other_inputs(request: Request) -> dict[str, Any]:
    """What must be the same on resuming, beside the pairs and the settings, as messages name it."""
    base, text = request.init_from, request.text
    checksum = zlib.crc32("\n".join(text).encode(errors="replace"))
    inputs: dict[str, Any] = {"fine-tuning": bool(base)}
    inputs["`target_text`"] = f"{len(text):,} lines ({checksum:x})" if text else "none"
    file = RunFolder(base).model if base and base.is_dir() else base
    if file and file.is_file():
        inputs["the checksum of init_from"] = zlib.crc32(file.read_bytes())
    return inputs
