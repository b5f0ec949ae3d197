"""How a table shows which of its cells the machine has filled.

A further column, `machine`, names each such cell of its row with the confidence, the least first:

    0.41 french / 0.93 english

That is text, so a spreadsheet sorts by it and never turns it into a date. A table without a header
cannot name its columns, so there a mark reads `machine=0.93 column 1`.

A person approves a row by clearing the cell. Anything else in it, such as a remark, withholds the
whole row. So does a bare confidence, which is the mark of a review and of format 4.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count, islice
from typing import Any

from kseq2seq.tool.documents.reader import Answer, Row, Table, column

MARK = "machine"

REVIEW_COLUMNS = ["source", "target", "tags", "flags", "line", MARK]
"""The columns of the table that `fill --review` writes. It has `tags` only if the model does."""

_LABEL = f"{MARK}="
_BETWEEN_PARTS = " / "
_PART = re.compile(r"[01]\.\d\d (.+)")
_CONFIDENCE = re.compile(r"\d*[.,]?\d+ ?%?")  # A spreadsheet may save 0.93 as 0,93 or as 93%.

_MOST_SEARCHED = 100_000
"""How many rows of a table without a header are searched for the column of its marks."""


def is_confidence(cell: Any) -> bool:
    """Whether the cell is a mark as `fill` writes them, and not a remark or other text."""
    return isinstance(cell, str) and bool(_CONFIDENCE.fullmatch(cell) or _PART.fullmatch(cell))


def is_review(names: Sequence[str]) -> bool:
    """Whether these are the columns of a review."""
    return {*REVIEW_COLUMNS} - {"tags", MARK} <= {*names}


def with_marks(table: Table, wanted: Sequence[Any]) -> Table:
    """The table in which each row's mark has moved from its cell to `Row.mark`.

    `wanted` are the columns that the user has chosen as texts, by name or position.
    """
    named = _named_column(table, wanted)

    @cache
    def labelled() -> int | None:
        with suppress(ValueError):  # A broken line is refused once the reading comes to it.
            return _labelled_column(islice(table.rows(), _MOST_SEARCHED))
        return None

    def change(row: Row) -> Row:
        index, cells = named, row.cells
        if index is None and any(cells[2:]):
            index = _labelled_column([row]) or (None if table.names else labelled())
        if index is None or index >= len(cells) or cells[index] in ("", ...):
            return row
        return row._replace(cells=[*cells[:index], "", *cells[index + 1 :]], mark=str(cells[index]))

    return table.mapped(change)._replace(mark_column=named)


def judged(table: Table, row: Row, columns: Sequence[int]) -> Row:
    """The row of a pair, with `is_marked` and `is_draft` as its mark says.

    `columns` are those that the pair is made of, with the target's first.
    """
    parts, names = _parts(row.mark), _names_in_marks(*table.names)
    # A position says too little, since a column may have been inserted after the mark was written.
    covers_row = not parts.keys() <= {*names}
    is_marked = covers_row or any(_name_of(names, index) in parts for index in columns)
    is_machines = _name_of(names, columns[0]) in parts or any(map(_CONFIDENCE.fullmatch, parts))
    return row._replace(is_marked=is_marked, is_draft=is_marked and not is_machines)


def changed_cells(
    table: Table, rows: list[Row], sides: list[int], answers: list[Answer]
) -> tuple[int, dict[int, dict[int, str]]]:
    """The column of the marks, and what to write: for each line, a text for some of its columns.

    `rows` are all the rows that the file stores. Rows for new words are numbered after them.
    """
    changes: dict[int, dict[int, str]] = {}
    if (index := table.mark_column) is None:
        # Beside the table, the marks are sorted with their rows. Beyond a gap they would not be.
        below_titles = (row for row in rows if row.line >= table.header_line)
        used = {i for row in below_titles for i, cell in enumerate(row.cells) if cell != ""}
        free = next(i for i in count(max(sides) + 1) if i not in used)
        index = _labelled_column(rows) or free
        if table.header_line:
            changes[table.header_line] = {index: MARK}
    new_lines, names = count(rows[-1].line + 1), _names_in_marks(*table.names)
    for row, source, text, confidence in answers:
        line, target = row.line or next(new_lines), sides[1] if row.column is None else row.column
        cells = changes.setdefault(line, {} if row.line else {sides[0]: source})
        parts, name = _parts(cells.get(index, row.mark)), _name_of(names, target)
        if not all(map(is_confidence, parts.values())):
            raise ValueError(
                f"{table.name}, line {row.line:,}: the mark would replace {row.mark!r:.40} in the "
                f"column {MARK!r}. Clear that cell, or give your own column another name."
            )
        if column([row], target)[0] and name not in parts:  # A mark of format 4 is renewed.
            parts = {key: part for key, part in parts.items() if not _CONFIDENCE.fullmatch(key)}
        parts[name] = f"{confidence:.2f} {name}"
        mark = ("" if table.names else _LABEL) + _BETWEEN_PARTS.join(sorted(parts.values()))
        cells.update({target: text, index: mark})
    return index, changes


def _parts(mark: str) -> dict[str, str]:
    """The parts of a mark, each under the name of its column, or under itself if it names none."""
    parts = mark.removeprefix(_LABEL).split(_BETWEEN_PARTS) if mark else []
    return {named[1] if (named := _PART.fullmatch(part)) else part: part for part in parts}


@lru_cache(maxsize=1)
def _names_in_marks(*header: str) -> list[str]:
    """What a mark calls each column: its name if no other has that, or else its position."""
    names = [" ".join(name.split()).replace(_BETWEEN_PARTS, "/") for name in header]
    return [x if x and names.count(x) == 1 else f"column {i}" for i, x in enumerate(names)]


def _name_of(names: list[str], index: int) -> str:
    return names[index] if index < len(names) else f"column {index}"


def _named_column(table: Table, wanted: Sequence[Any]) -> int | None:
    """The column that the header names `machine`, unless it holds one side of a dialogue."""
    named = [index for index, name in enumerate(table.names) if name.lower() == MARK]
    if len(table.names) < 3 or not named or {named[-1], MARK} & {*wanted}:
        return None
    cells = column(table.first_rows(), named[-1])
    has_marks = any(map(is_confidence, cells)) or not any(cells)
    return named[-1] if named[-1] > 1 or wanted or has_marks else None


def _labelled_column(rows: Iterable[Row]) -> int | None:
    """The first column in which a row has a cell such as `machine=0.93`."""
    for row in rows:
        for index, cell in enumerate(row.cells[2:], 2):
            if isinstance(cell, str) and cell.startswith(_LABEL):
                return index
    return None
