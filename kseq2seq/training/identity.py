"""A run's identity: all that must be the same for it to resume, as flat values that JSON holds."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import keras

from kseq2seq.folder import RunFolder
from kseq2seq.pairs.stream import Mixture, Pairs
from kseq2seq.search.options import SearchOptions
from kseq2seq.training.checkpoint import Checkpoint
from kseq2seq.training.optimizer import cosine_optimizers
from kseq2seq.training.plan import FitPlan
from kseq2seq.training.scheduled_sampling import ScheduledSampling
from kseq2seq.training.validation import MetricCallback

Identity = dict[str, Any]

_NOT_COMPARED = ("model.seed", "model.observed", "model.format_version", "model.placeholders")
"""The seed is restored. Statistics and placeholders follow from the pairs, and train nothing."""


def identity_of(model: keras.Model, plan: FitPlan, checkpoint: Checkpoint) -> Identity:
    """The checkpoint's `settings`, and the run's data, schedule, callbacks, optimizer and model."""
    parts = checkpoint.settings | {
        "training data": plan.training_data,
        "validation data": plan.validation_data,
        "batch_size": plan.batch_size,
        "shuffle": plan.shuffle,
        "steps_per_epoch": plan.steps_per_epoch,
        "validation_freq": plan.validation_freq,
        "monitor": checkpoint.chosen_monitor,
        "mode": checkpoint.mode,
    }
    # Where no schedule depends on the number of epochs, a run may be made longer.
    if cosine_optimizers(model.optimizer):
        parts["epochs"] = plan.epochs
    for callback in plan.callbacks:
        if isinstance(callback, ScheduledSampling):
            schedule = [callback.probability_at(epoch, plan.epochs) for epoch in range(plan.epochs)]
            parts |= {"epochs": plan.epochs, "sampling": schedule}
        if isinstance(callback, MetricCallback):
            scoring = getattr(callback.metric, "keywords", {})
            search = asdict(SearchOptions.of(callback.options))
            parts[callback.key] = {"data": callback.corpus, **scoring, **search}
    parts["optimizer"] = keras.optimizers.serialize(model.optimizer)
    config = {"class_name": type(model).__name__, **model.get_config()}
    return {"sampling": None} | describe(parts) | describe(config, "model")


def differences(then: Identity, now: Identity) -> list[str]:
    """What has changed, in words. An entry that only one of the two has is no change."""
    changed = [name for name in now if then.get(name, now[name]) != now[name]]
    return [f"{name} was {then[name]} and is now {now[name]}" for name in changed]


def refuse_changes(folder: RunFolder, changes: list[str]) -> None:
    """Refuses to resume the folder's run if there are any `differences`."""
    if changes:
        raise ValueError(
            f"{folder.path} holds another run: {'; '.join(changes[:4])}. "
            "Restore that to resume it. Or name a new folder, and start from this one's model "
            f"with `--init-from {folder.path}` (in Python, `kseq2seq.load`)."
        )


def describe(value: Any, name: str = "") -> Identity:
    """Nested settings as flat, comparable ones. Corpora and vocabularies become checksums."""
    if isinstance(value, dict):
        # Keras numbers the names of layers, so they differ between equal models.
        skipped = ("name", "module", "registered_name", "build_config", "shared_object_id")
        return {
            path: leaf
            for key, item in value.items()
            if key not in skipped and f"{name}.{key}" not in _NOT_COMPARED
            for path, leaf in describe(item, name if key == "config" else f"{name}.{key}").items()
        }
    if isinstance(value, Mixture):
        value = [f"{weight:g} × {len(part):,} ({_checksum(part)})" for part, weight in value.parts]
    elif isinstance(value, Pairs):
        value = f"{len(value):,} pairs ({_checksum(value)})"
    text = json.dumps(value, default=repr)
    return {name.lstrip("."): json.loads(text) if len(text) < 80 else f"({_checksum([text])})"}


def _checksum(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(json.dumps(item).encode())
    return f"checksum {digest.hexdigest()[:12]}"
