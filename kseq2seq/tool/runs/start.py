"""The two ways for a run of `train` to begin. Each gives the run's plan and its first model."""

import math
from dataclasses import replace
from pathlib import Path

import keras

from kseq2seq.folder import RunFolder
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import check_tags
from kseq2seq.tool.runs import replay
from kseq2seq.tool.runs.budget import sized_for_budget
from kseq2seq.tool.runs.building import new_model, with_new_tokens
from kseq2seq.tool.runs.loading import load, models_of
from kseq2seq.tool.runs.planning import Plan, Request, plan, primary_sample
from kseq2seq.tool.runs.presets import resolve
from kseq2seq.tool.runs.replay import Inheritance
from kseq2seq.tool.runs.settings import MODEL_SETTINGS, Given, Settings


def new_run(request: Request) -> tuple[Plan, Seq2Seq]:
    """New vocabularies, and an untrained model."""
    pairs, valid, preset, given, text, _ = request
    planned = plan(pairs, preset, valid, given, text_lines=len(text))
    if planned.settings.minutes and not planned.settings.pretrained:
        planned = sized_for_budget(planned, given, back_translates=bool(text))
    keras.utils.set_random_seed(planned.settings.seed)
    return planned, new_model(planned)


def fine_tuned_run(request: Request, base: Path) -> tuple[Plan, Seq2Seq, Inheritance]:
    """Saved models, whose vocabularies gain the new pairs' tokens, at a lower learning rate."""
    keras.utils.set_random_seed(request.seed)
    model, *others = models_of(saved := load(base))
    check_tags(primary_sample(request.pairs, request.seed), model.source_tokenizer.has_tags)
    # The folder around a model's file still tells how the model was trained, and on what.
    folder = RunFolder(base.parent if base == RunFolder(base.parent).model else base)
    reason = ", as in the run that it starts from" if request.preset == "auto" else ""
    if reason:
        request = request._replace(preset=folder.record().get("preset") or _preset_of(model))
    inherited = replay.inheritance(request, RunFolder(base))
    held_out = request.valid or replay.unseen_validation(request, folder, inherited.replayed)

    usual = {"learning_rate": 1e-3, "models": 1 + len(others), "replay": request.replays}
    given = {**usual, **request.given, "copy": model.copy}  # Copying rules out a sampled softmax.
    if given["models"] != 1 + len(others):
        raise ValueError(f"`models` does not apply: `init_from` has {1 + len(others)}.")
    given["pretrained"] = request.preset == "g2p" and model.statistics.is_from_wikipron
    tokenizers = model.source_tokenizer, model.target_tokenizer
    pairs = inherited.mixed_into(request.pairs)
    planned = plan(pairs, request.preset, request.valid, given, tokenizers, held_out=held_out)
    planned = _no_longer_than_a_new_run(planned, given, folder)

    model = with_new_tokens(model, planned.seen)
    model.seed = planned.settings.seed
    model.max_training_length = planned.settings.max_training_length
    model.translator = replace(saved.translator.alone(), pairs=(folder.training_pairs(),))
    # The saved model has its shape, so what the preset would have chosen means nothing.
    unused = {name: getattr(Settings, name) for name in MODEL_SETTINGS if name != "pretrained"}
    tokenizers = model.source_tokenizer, model.target_tokenizer
    planned = planned.changed(**unused)._replace(reason=reason, tokenizers=tokenizers)
    return planned, model, inherited


def _no_longer_than_a_new_run(planned: Plan, given: Given, base: RunFolder) -> Plan:
    """At most the steps of a new run on all the pairs; and half of those, if no pair is new.

    A preset gives few pairs many passes, which a model that has learned the task does not need.
    """
    if "epochs" in given or not (old := base.training_pairs().all()):
        return planned
    size, chosen = max(1, planned.count_trained_on()), planned.settings
    settings = resolve(given, planned.preset, planned.sample.filled(), size)
    steps = settings.epochs * (settings.steps_per_epoch or size / settings.batch_size)
    steps *= (1 + min(1, len(planned.sample.without(old).filled()) / size)) / 2
    if planned.steps <= steps:
        return planned
    if "steps_per_epoch" in given:
        return planned.changed(epochs=math.ceil(chosen.epochs * steps / planned.steps))
    epochs = min(chosen.epochs, settings.epochs)
    return planned.changed(epochs=epochs, steps_per_epoch=math.ceil(steps / epochs))


def _preset_of(model: Seq2Seq) -> str:
    """The preset that suits a model's task."""
    habits = model.translator.card.habits
    if habits.task.kind == "words":
        return "words" if model.shares_tokenizer and not habits.writes_sounds else "g2p"
    return "sequence" if habits.task.kind == "sequences" else "translation"
