"""Argument checks, worded once. Each raises a `ValueError` that names the argument."""

import math
import os
import re
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

FilePath = str | os.PathLike[str]


def integer(name: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> int:
    """Returns `value` if it is a whole number from `minimum` to `maximum`."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and minimum <= value <= maximum):
        span = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
        raise ValueError(f"`{name}` must be a whole number {span}; got {value!r}.")
    return int(value)


def number(name: str, value: Any, minimum: float = 0, maximum: float = math.inf) -> float:
    """Returns `value` if it is a finite number from `minimum` to `maximum`."""
    if not (
        isinstance(value, Real) and math.isfinite(value) and minimum <= float(value) <= maximum
    ):
        span = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise ValueError(f"`{name}` must be a number {span}; got {value!r}.")
    return float(value)


def positive(name: str, value: Any, maximum: float = math.inf) -> float:
    """Returns `value` if it is a number above 0, up to `maximum`."""
    if number(name, value, 0, maximum) == 0:
        raise ValueError(f"`{name}` must be above 0; got {value!r}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    """Returns `value` if it is at least 0 and below 1."""
    if number(name, value, 0, 1) == 1:
        raise ValueError(f"`{name}` must be below 1; got {value!r}.")
    return float(value)


def choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Returns `value` if it is one of `choices`."""
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{name}` must be one of {listed}; got {value!r}.")
    return value


def instance(name: str, value: Any, kind: type, example: str) -> Any:
    """Returns `value` if it is a `kind`."""
    if not isinstance(value, kind):
        raise ValueError(
            f"`{name}` must be of type {kind.__name__}, such as {example}; "
            f"got {type(value).__name__}."
        )
    return value


def texts(name: str, values: Any) -> list[str]:
    """Returns an iterable of strings as a list. A lone string is refused, not spelled out."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ValueError(
            f"`{name}` must be a list of str; got {type(values).__name__}. "
            "Put a single text in a list."
        )
    listed = list(values)
    for index, value in enumerate(listed):
        if not isinstance(value, str):
            raise ValueError(f"`{name}[{index}]` must be a str; got {value!r:.60}.")
    return listed


def languages(codes: Any) -> list[str]:
    """Returns the source's and the target's language code, in the usual case: `zh-Hant-TW`."""
    listed = texts("languages", codes)
    if len(listed) != 2 or not all(re.fullmatch(r"[A-Za-z]{2,8}([-_@]\w+)*", x) for x in listed):
        raise ValueError(f"`languages` must be two codes, such as ko and en; got {codes!r:.60}.")

    def in_case(subtag: re.Match[str]) -> str:
        return subtag[0].upper() if len(subtag[0]) == 2 else subtag[0].title()

    return [re.sub(r"(?<=[-_])([a-z]{2}){1,2}(?![a-z])", in_case, x.lower()) for x in listed]


def same_length(**lists: Collection[Any]) -> None:
    """Refuses lists that should pair up and do not."""
    if len({len(values) for values in lists.values()}) > 1:
        counts = " and ".join(f"{len(values):,} `{name}`" for name, values in lists.items())
        raise ValueError(f"Got {counts}; there must be equally many.")


def reject_if_given(reason: str, **arguments: Any) -> None:
    """Raises for the first of `arguments` that is not None; `reason` ends the message."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"`{name}` does not apply: {reason}")


def reject_if_on(reason: str, **arguments: Any) -> None:
    """Raises for the first of `arguments` that is true, not zero, or not empty."""
    reject_if_given(reason, **{name: value for name, value in arguments.items() if value})
