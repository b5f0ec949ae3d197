"""Fields of a dataclass that are also flags of the command line."""

from dataclasses import field
from typing import TypeVar

_T = TypeVar("_T")


def flag(default: _T, kind: object, meaning: str) -> _T:
    """`kind` is a type, or a collection of choices. `meaning` is the flag's help."""
    return field(default=default, metadata={"type": kind, "help": meaning})
