"""The three ways for a run of `train` to start. Each gives the run's plan and its first model."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import keras

from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.folder import RunFolder, read_json, stored_config
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus, check_tags
from kseq2seq.pairs.stream import Pairs
from kseq2seq.pairs.training_pairs import read_kept_pairs
from kseq2seq.tool.runs import replay
from kseq2seq.tool.runs.budget import sized_for_budget
from kseq2seq.tool.runs.building import new_model, with_new_tokens
from kseq2seq.tool.runs.loading import load, models_of
from kseq2seq.tool.runs.planning import Plan, mixed, plan
from kseq2seq.tool.runs.settings import Given, Settings
from kseq2seq.training.migrations import subwords_of_format_2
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

    replayed: Corpus = Corpus([], [])
    """Those of the pairs that come from the folder of `init_from`."""

    def validating_on(self, valid: Corpus) -> "Request":
        """With these validation pairs, if there are any and the user has given none."""
        if self.valid or not valid:
            return self
        valid.reading = dict(self.pairs.reading)
        return self._replace(pairs=self.pairs.without(valid), valid=valid)

    def replaying(self, replayed: Corpus) -> "Request":
        """With these pairs mixed in."""
        pairs = mixed(self.pairs, replayed, _REPLAYED_PER_NEW) if replayed else self.pairs
        return self._replace(pairs=pairs, replayed=replayed)


def with_replay(request: Request, base: RunFolder) -> Request:
    """The request with the pairs of the folder that it fine-tunes."""
    pairs, valid = request.pairs, request.valid or Corpus([], [])
    if not valid and replay.are_too_few_to_split(pairs):
        valid = replay.earlier_validation(base, pairs)
    request = request.replaying(replay.pairs_to_replay(base, pairs).without(valid))
    return request.validating_on(valid)._replace(given={"replay": True, **request.given})


def new_run(request: Request, subwords: Any = SubwordTokenizer.train) -> tuple[Plan, Seq2Seq]:
    """New vocabularies, and an untrained model."""
    pairs, valid, preset, given, text_lines, _ = request
    planned = plan(pairs, preset, valid, given, text_lines=text_lines, subwords=subwords)
    if planned.settings.minutes and not ("epochs" in given or planned.settings.pretrained):
        planned = sized_for_budget(planned, given, back_translates=text_lines > 0)
    keras.utils.set_random_seed(planned.settings.seed)
    return planned, new_model(planned)


def fine_tuned_run(request: Request, base: Path, adds_tokens: bool = True) -> tuple[Plan, Seq2Seq]:
    """Saved models, whose vocabularies gain the new pairs' tokens, at a lower learning rate."""
    keras.utils.set_random_seed(int(request.given.get("seed") or 0))
    model, *others = models_of(saved := load(base))
    given = {"learning_rate": 1e-3, "models": 1 + len(others), **request.given}
    if given["models"] != 1 + len(others):
        raise ValueError(f"`models` does not apply: `init_from` has {1 + len(others)}.")
    preset = _preset_of(model, base) if request.preset == "auto" else request.preset
    given["pretrained"] = preset == "g2p" and model.statistics.is_from_wikipron  # Its schedule.
    planned = _plan_for(model, request._replace(given=given, preset=preset))
    if request.preset == "auto":
        planned = planned._replace(reason=", as in the run that it starts from")
    check_tags(planned.sample, model.source_tokenizer.has_tags)
    model = with_new_tokens(model, planned.seen) if adds_tokens else model
    model.translator = replace(saved.translator.alone(), pairs=saved.translator.pairs[:1])
    return planned._replace(tokenizers=(model.source_tokenizer, model.target_tokenizer)), model


def resumed_run(
    request: Request, stopped: RunState, folder: RunFolder, base: Path | None
) -> tuple[Plan, Seq2Seq]:
    """The stopped run's plan, and a model of its shape, into which `fit` restores the checkpoint.

    The folder has kept the split and the vocabularies, whatever has become of `base`. Every setting
    counts as given, so a preset that has changed since has no say. Only the precision is chosen
    anew. If the user gives another value than before, `fit` refuses it by name.
    """
    stored = {f.name: stopped.settings.get(f.name, f.default) for f in fields(Settings)}
    del stored["precision"]
    # The checkpoint has only the end of the vectors' name, and a later stage may need to load them.
    # It has the number of steps in an epoch even if that was not set.
    stored |= {
        x: value for x, value in folder.record().items() if x in ("vectors", "steps_per_epoch")
    }
    preset = stopped.settings["preset"] if request.preset == "auto" else request.preset
    request = request._replace(preset=preset, given=stored | dict(request.given))
    request = request.replaying(read_kept_pairs(folder.replayed))
    request = request.validating_on(folder.validation_pairs())
    if folder.vocabularies.exists():
        config = read_json(folder.vocabularies)
    elif folder.first_model.exists():  # Up to format 3, only a saved model held them.
        config = stored_config(folder.first_model)
    elif base:  # A run that had saved none learns them once more, as its release did.
        return fine_tuned_run(request, base, adds_tokens=stopped.began_in > 1)
    else:
        return new_run(request, *([subwords_of_format_2] if stopped.began_in < 3 else []))
    model = keras.saving.deserialize_keras_object(config | {"compile_config": None})
    planned = _plan_for(model, request)
    if model.placeholders and model.placeholders.private:
        model = with_new_tokens(model, planned.seen)
    model.translator = replace(model.translator.alone(), pairs=(folder.training_pairs(),))
    return planned, model


def _plan_for(model: Seq2Seq, request: Request) -> Plan:
    # The plan must know if the model copies, since then it has no sampled softmax.
    given = {**request.given, "copy": True} if model.copy else request.given
    tokenizers = model.source_tokenizer, model.target_tokenizer
    planned = plan(request.pairs, request.preset, request.valid, given, tokenizers)
    model.seed = planned.settings.seed
    model.max_training_length = planned.settings.max_training_length
    return planned


def _preset_of(model: Seq2Seq, path: Path) -> str:
    """The preset that trained a model: as its folder records it, or else as its task shows."""
    if record := RunFolder(path.parent if path == RunFolder(path.parent).model else path).record():
        return record["preset"]
    habits = model.translator.card.habits
    if habits.task.kind == "words":
        return "words" if model.shares_tokenizer and not habits.writes_sounds else "g2p"
    return "sequence" if habits.task.kind == "sequences" else "translation"
