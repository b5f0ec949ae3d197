"""Twins: texts that differ only in case, spacing or final punctuation. They count as one text."""

from collections.abc import Iterable

from kseq2seq.text.patterns import canonical


def twin_key(text: str) -> str:
    """What twins have in common.

    >>> twin_key("Call  Okafor!") == twin_key("call okafor")
    True
    """
    folded = canonical(text).casefold()
    return folded.rstrip(" .!?…。！？") or folded


def without_twins(texts: Iterable[str]) -> list[str]:
    """The first text of each group of twins."""
    firsts: dict[str, str] = {}
    for text in texts:
        firsts.setdefault(twin_key(text), text)
    return [*firsts.values()]
