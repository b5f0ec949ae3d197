"""The three ways for a run of `train` to start. Each gives the run's plan and its model."""

from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import keras

from kseq2seq.common.storage import MODEL_FILE, load
from kseq2seq.data.tags import check_tags
from kseq2seq.data.tokenizers import CharacterTokenizer
from kseq2seq.documents.corpus import Corpus, from_json_lines
from kseq2seq.documents.stream import Pairs
from kseq2seq.model import Seq2Seq
from kseq2seq.runs import replay
from kseq2seq.runs.budget import sized_for_budget
from kseq2seq.runs.building import new_model, with_new_tokens
from kseq2seq.runs.folder import (
    FIRST_MODEL,
    REPLAYED_FILE,
    first_model_in,
    read_record,
    validation_pairs,
)
from kseq2seq.runs.planning import Plan, mixed, plan, vocabulary_pairs
from kseq2seq.runs.settings import Given, Settings
from kseq2seq.training.migrations import TODAY, OldWays
from kseq2seq.training.run_state import RunState

_REPLAYED_PER_NEW = 3
"""An epoch has at most this many of the earlier pairs for each new one."""


class Request(NamedTuple):
    """What the user has asked to train on, and how."""

    pairs: Pairs
    valid: Corpus | None
    preset: str
    given: Given
    text_lines: int = 0
    """How many lines `target_text` has."""


def with_replay(
    request: Request, base: Path, out: Path, stopped: RunState | None
) -> tuple[Request, Corpus]:
    """The request with the pairs of the folder `base` mixed in, if `replay` is on; and those."""
    is_on = stopped.settings.get("replay") if stopped else base.is_dir()
    if not (is_on and request.given.get("replay", True)):
        return request, Corpus([], [])
    pairs, valid = request.pairs, request.valid
    if stopped:  # The run has kept what it needs, whatever has become of `base`.
        replayed = from_json_lines(out / REPLAYED_FILE) if (out / REPLAYED_FILE).exists() else None
        valid = valid or validation_pairs(out)
    else:
        if not valid and replay.are_too_few_to_split(pairs):
            valid = replay.earlier_validation(base, pairs) or None
        replayed = replay.pairs_to_replay(base, pairs).without(valid or Corpus([], []))
    pairs = mixed(pairs, replayed, times=_REPLAYED_PER_NEW) if replayed else pairs
    pairs = pairs.without(valid) if valid and not request.valid else pairs
    given = {"replay": True, **request.given}
    return request._replace(pairs=pairs, valid=valid, given=given), replayed or Corpus([], [])


def new_run(request: Request, old: OldWays = TODAY) -> tuple[Plan, Seq2Seq]:
    """New vocabularies, and an untrained model."""
    pairs, valid, preset, given, text_lines = request
    planned = plan(pairs, preset, valid, given, old=old, text_lines=text_lines)
    if planned.settings.minutes and "epochs" not in given:
        planned = sized_for_budget(planned, given, back_translates=text_lines > 0)
    keras.utils.set_random_seed(planned.settings.seed)
    return planned, new_model(planned)


def fine_tuned_run(request: Request, base: Path, old: OldWays = TODAY) -> tuple[Plan, Seq2Seq]:
    """A saved model, whose vocabularies gain the new pairs' tokens, at a lower learning rate."""
    given = {"learning_rate": 1e-3, "models": 1, **request.given}
    planned, model = _with_saved_model(request._replace(given=given), base, old)
    check_tags(model.source_tokenizer, planned.sample)
    if not old.tunes_without_new_tokens:
        model = with_new_tokens(model, _seen(planned))
    return planned._replace(tokenizers=(model.source_tokenizer, model.target_tokenizer)), model


def resumed_run(
    request: Request, stopped: RunState, folder: Path, base: Path | None
) -> tuple[Plan, Seq2Seq]:
    """The stopped run's plan, and a model of its shape, into which `fit` restores the checkpoint.

    Every setting counts as given, so a preset that has changed since has no say. Only the precision
    is chosen anew. If the user gives another value than before, `fit` refuses it by name.
    """
    stored = {f.name: stopped.settings.get(f.name, f.default) for f in fields(Settings)}
    del stored["precision"]
    # The checkpoint has only the end of the vectors' name, and a later stage may need to load them.
    stored["vectors"] = read_record(folder).get("vectors") or stored["vectors"]
    preset = stopped.settings["preset"] if request.preset == "auto" else request.preset
    request = request._replace(preset=preset, given=stored | dict(request.given))
    if not (folder / MODEL_FILE).exists():  # It stopped in its first epoch.
        old = stopped.old_ways
        return fine_tuned_run(request, base, old) if base else new_run(request, old)
    # The run's own model has the right vocabularies, wherever `init_from` has gone.
    planned, model = _with_saved_model(request, first_model_in(folder), stopped.old_ways)
    model.observed.open_folder(folder)
    if model.placeholders and model.placeholders.private:
        model = with_new_tokens(model, _seen(planned))
    return planned, model


def _with_saved_model(request: Request, path: Path, old: OldWays) -> tuple[Plan, Seq2Seq]:
    pairs, valid, preset, given, _ = request
    keras.utils.set_random_seed(int(given.get("seed") or 0))
    if not isinstance(model := load(path), Seq2Seq):
        raise ValueError(
            f"`init_from` is {path}, which holds several models, and only one can be fine-tuned. "
            f"Name the one that its training folder keeps in {FIRST_MODEL.parent}."
        )
    if model.copy:  # The plan must know, since a model that copies has no sampled softmax.
        given = {**given, "copy": True}
    tokenizers = model.source_tokenizer, model.target_tokenizer
    if preset == "auto":
        planned = plan(pairs, _preset_of(model, path), valid, given, tokenizers, old)
        planned = planned._replace(reason=", as in the run that it starts from")
    else:
        planned = plan(pairs, preset, valid, given, tokenizers, old)
    model.seed = planned.settings.seed
    model.max_training_length = planned.settings.max_training_length
    return planned, model


def _seen(planned: Plan) -> Corpus:
    return vocabulary_pairs(planned.sample, planned.train, planned.valid)


def _preset_of(model: Seq2Seq, path: Path) -> str:
    """The preset that trained a model: as its folder records it, or else as its tokens show."""
    if record := read_record(path.parent if path.name == MODEL_FILE else path):
        return record["preset"]
    if not isinstance(model.source_tokenizer.untagged(), CharacterTokenizer):
        return "translation"
    return "words" if model.source_tokenizer.untagged() is model.target_tokenizer else "g2p"
