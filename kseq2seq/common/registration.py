"""Lets `keras.saving.load_model` open a kseq2seq model after a mere `import kseq2seq`.

Keras finds a saved class by the name under which it was registered. Our classes register themselves
when their modules are imported, which `import kseq2seq` puts off. So until then a stand-in holds
each name, and imports the real class when Keras first asks for it.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from kseq2seq.common.native_log import loading_quietly


def register_with_keras(names: Sequence[str]) -> None:
    """Registers a stand-in for each public class: now if Keras is imported, or else once it is."""
    if "keras" in sys.modules:
        _register(sys.modules["keras"], names)
    else:
        sys.meta_path.insert(0, _KerasFinder(names))


@dataclass
class _StandIn:
    name: str

    def from_config(self, config: dict[str, Any]) -> Any:
        return getattr(import_module("kseq2seq"), self.name).from_config(config)


@dataclass
class _KerasFinder:
    """An import hook, which loads Keras without TensorFlow's idle log lines and then leaves."""

    names: Sequence[str]

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "keras" else None
        if spec is None:
            return None
        run_module = spec.loader.exec_module

        def run_and_register(keras: ModuleType) -> None:
            sys.meta_path.remove(self)
            with loading_quietly():
                run_module(keras)
            _register(keras, self.names)

        spec.loader.exec_module = run_and_register
        return spec


def _register(keras: ModuleType, names: Sequence[str]) -> None:
    for name in filter(lambda name: name[0].isupper(), names):
        keras.saving.get_custom_objects().setdefault(f"kseq2seq>{name}", _StandIn(name))
