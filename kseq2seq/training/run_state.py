"""What a run must remember in order to resume, and the file that holds it."""

import hashlib
import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.callbacks.checkpoint import Scoreboard
from kseq2seq.common.version import FORMAT_VERSION, check_format
from kseq2seq.common.writing import replacing
from kseq2seq.data.stream import Pairs

STATE_FILE = "checkpoint.npz"

_NOT_COMPARED = ("model.seed", "model.observed", "model.format_version", "model.placeholders")
"""The seed is restored. Observations and placeholders follow from the pairs, and train nothing."""


@dataclass(kw_only=True)
class RunState(Scoreboard):
    """Everything but the variables."""

    settings: dict[str, Any]
    """What must be the same for the run to resume."""

    seed: int
    step: int = 0
    began_in: int = FORMAT_VERSION
    """The format of the release that began the run, whose ways of preparing the data it keeps."""

    counters: dict[str, dict[str, float]] = field(default_factory=dict)
    """Those of Keras's own callbacks, which reset theirs when training begins."""

    def write(self, path: Path, values: list[np.ndarray]) -> None:
        """Saves the state and the variables' values in one file, atomically."""
        header = json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, *values, state=np.frombuffer(header.encode(), np.uint8))

    @classmethod
    def read(cls, path: Path) -> tuple["RunState", list[np.ndarray]]:
        """The reverse of `write`."""
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                header = json.loads(arrays["state"].tobytes())
                values = [arrays[f"arr_{index}"] for index in range(len(arrays) - 1)]
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            raise ValueError(
                f"{path} is truncated or damaged. Restore it, or start a new folder from this "
                "one's best model with --init-from."
            ) from None
        check_format(version := header.pop("format_version"), str(path))
        return cls(**{"began_in": version} | header), values

    def differences(self, settings: dict[str, Any]) -> list[str]:
        """How `settings` depart from the run's, in words. One that it never had is allowed."""
        return [
            f"{name} was {self.settings[name]} and is now {value}"
            for name, value in settings.items()
            if self.settings.get(name, value) != value
        ]


def began_in(folder: Path) -> int:
    """The format in which the folder's run began. Where none has begun, it is today's."""
    if not (folder / STATE_FILE).exists():
        return FORMAT_VERSION
    state, _ = RunState.read(folder / STATE_FILE)
    return state.began_in if state.step else FORMAT_VERSION


def describe(value: Any, name: str = "") -> dict[str, Any]:
    """Nested settings as flat, comparable ones. Corpora and vocabularies become checksums."""
    if isinstance(value, dict):
        # Keras numbers the names of layers.
        skipped = ("name", "module", "registered_name", "build_config", "shared_object_id")
        return {
            path: leaf
            for key, item in value.items()
            if key not in skipped and f"{name}.{key}" not in _NOT_COMPARED
            for path, leaf in describe(item, name if key == "config" else f"{name}.{key}").items()
        }
    if isinstance(value, Pairs):
        value = f"{len(value):,} pairs ({_checksum(value)})"
    text = json.dumps(value, default=repr)
    return {name.lstrip("."): json.loads(text) if len(text) < 80 else f"({_checksum([text])})"}


def _checksum(items: Any) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(json.dumps(item).encode())
    return f"checksum {digest.hexdigest()[:12]}"
