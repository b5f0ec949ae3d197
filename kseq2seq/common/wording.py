"""Phrases that several messages share."""

from collections.abc import Sequence


def first_lines(lines: Sequence[int], unit: str = "line") -> str:
    """The first few line numbers, for a message."""
    lines = [*dict.fromkeys(lines)]  # A line of interlinear text holds several pairs.
    listed = ", ".join(map(str, lines[:5])) + (", …" if len(lines) > 5 else "")
    return f"{unit}s {listed}" if len(lines) > 1 else f"{unit} {listed}"
