"""`checkpoint.npz`: a run's state, and the values of its variables by name."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

import keras
import numpy as np

from kseq2seq import upgrades
from kseq2seq.common.version import FORMAT_VERSION
from kseq2seq.common.writing import replacing
from kseq2seq.folder import RunFolder
from kseq2seq.training.checkpoint import Scoreboard
from kseq2seq.training.identity import Identity

_OWNERS = (keras.Layer, keras.Optimizer, keras.random.SeedGenerator)
_KERAS_LISTS = ("_layers", "_variables", "_trainable_variables", "_non_trainable_variables")


@dataclass(kw_only=True)
class RunState(Scoreboard):
    """Everything but the variables."""

    settings: Identity
    seed: int
    step: int = 0
    began_in: int = FORMAT_VERSION
    counters: dict[str, dict[str, float]] = field(default_factory=dict)
    """The counters of Keras's own callbacks, which reset them when training begins."""

    @property
    def conventions(self) -> upgrades.Conventions:
        """How the release that began the run has trained."""
        return upgrades.conventions(self.began_in)

    def write(self, folder: RunFolder, values: dict[str, np.ndarray]) -> None:
        """Saves the state and the variables' values in one file, atomically."""
        header = json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})
        state = np.frombuffer(header.encode(), np.uint8)
        with replacing(folder.checkpoint) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, state=state, **values)


def stopped_run(folder: RunFolder) -> tuple[RunState | None, dict[str, np.ndarray]]:
    """The state and the values in the folder's checkpoint, if its run has taken a step."""
    path = folder.checkpoint
    if not path.exists():
        return None, {}
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            values = dict(arrays)
        header = json.loads(values.pop("state").tobytes())
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
        raise ValueError(
            f"{path} is truncated or damaged. Restore it, or start a new folder from this "
            "one's best model with --init-from."
        ) from None
    state = RunState(**upgrades.run_state(header, str(path)))
    return state if state.step else None, values


def named_variables(model: keras.Model) -> dict[str, keras.Variable]:
    """The weights, dropout's seeds, the optimizer's state and the epoch's running means.

    A name is the path of attributes that leads to the variable, as in `model/core/encoder/…`.
    Keras's own names would not do, since it numbers them in the order in which they are made.
    """
    paths: dict[int, str] = {}

    def visit(node: object, path: str, weights: list[str]) -> None:
        children: Iterable[tuple[object, object]] = ()
        if isinstance(node, (keras.Variable, *_OWNERS)):
            if paths.setdefault(id(node), path) != path:
                return
            children = _attributes(node) if isinstance(node, _OWNERS) else ()
        elif isinstance(node, list | tuple | dict):
            items = list(node.values() if isinstance(node, dict) else node)
            # An optimizer's list of momenta, say, has one entry for each weight.
            names = weights if len(items) == len(weights) else range(len(items))
            children = zip(names, items, strict=True)
        for name, child in children:
            if child is not model.optimizer:
                visit(child, f"{path}/{name}", weights)

    visit(model, "model", [])
    visit(model.optimizer, "optimizer", [paths[id(weight)] for weight in model.trainable_weights])
    named = {paths[id(each)]: each for each in (*model.variables, *model.optimizer.variables)}
    return named | {f"metrics/{m.name}/{v.name}": v for m in model.metrics for v in m.variables}


def _attributes(owner: object) -> list[tuple[str, object]]:
    """By the alphabet, but with Keras's own lists last, for what no other attribute holds."""
    names = [name for name in vars(owner) if not name.startswith("_self_")]  # TensorFlow's copies.
    names.sort(key=lambda name: (name in _KERAS_LISTS, name.startswith("_"), name))
    return [(name, vars(owner)[name]) for name in names]
