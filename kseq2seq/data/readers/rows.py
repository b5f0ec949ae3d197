"""What the reader of each format gives: rows of cells."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

SAMPLE_SIZE = 200
"""How many lines at the top of a table decide how it is read."""


class Row(NamedTuple):
    """The cells of a row, and the line that it starts on."""

    line: int
    cells: list[Any]
    """Text; in JSON also other values, which are refused if their column is chosen."""


class Table(NamedTuple):
    """A file as rows, before its header and the columns of its pairs are chosen."""

    format: str
    """The name that `Corpus.reading` gives."""
    description: str
    """The format in words, for messages."""
    rows: Callable[[], Iterator[Row]]
    """Each call starts a pass over the rows that are neither blank nor comments."""
    names: list[str] | None = None
    """The columns' names, if the format itself has them. Otherwise a row may be a header."""
    sides: list[int] | None = None
    """The columns of the source and the target, if the format itself tells them."""
    are_sides_named: bool = False
    """Whether the file also says which of `sides` is the source."""
    delimiter: str | None = None
    quoting: bool = False
    notes: tuple[str, ...] = ()


def column(rows: list[Row], index: int) -> list[str]:
    """One cell of each row. It is empty where the row has no text in that column."""
    cells = (row.cells[index] if index < len(row.cells) else "" for row in rows)
    return [cell if isinstance(cell, str) else "" for cell in cells]
