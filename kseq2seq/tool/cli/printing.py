"""How the commands print notes and tables."""

import re
import warnings
from collections.abc import Container
from typing import Any


def with_flags(message: str, options: Container[str], prefix: str = "") -> str:
    """A message of the library, in which each of these options is spelled as its flag.

    >>> with_flags("Pass `header=False` or `columns=(0, 2)`.", {"header", "columns"})
    'Pass --no-header or --columns 0 2.'
    """

    def flag(match: re.Match[str]) -> str:
        name, value = (prefix + match[1]).replace("_", "-"), match[2]
        if match[1] not in options:
            return match[0]
        if value in (None, "True", "False"):
            return f"--no-{name}" if value == "False" else f"--{name}"
        return f"--{name} {value.strip('()').replace(', ', ' ')}"

    return re.sub(r"`(\w+)(?:=([^`]+))?`", flag, message)


def note(*notices: str | None) -> None:
    """Prints notices as `main` prints warnings, though no filter of warnings applies to them."""
    for notice in filter(None, notices):
        warnings.showwarning(notice, UserWarning, "", 0)


def print_table(rows: dict[str, Any]) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:{width}}  {value:{',' if isinstance(value, int) else ''}}")


def beside_baselines(score: float, rivals: dict[str, float]) -> str:
    return "  ".join([f"{score:<6.2f}", *(f"{name} {x:<6.2f}" for name, x in rivals.items())])
