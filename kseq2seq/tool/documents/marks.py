"""How a table shows which of its rows the machine has filled.

A further column, `machine`, holds the confidence. A table without a header cannot name that column,
so its cells say `machine=0.93`. A person approves a row by clearing the cell.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from kseq2seq.tool.documents.reader import Answer, Row, Table, column

MARK = "machine"

REVIEW_COLUMNS = ["source", "target", "tags", "flags", "line", MARK]
"""Those of the table that `fill --review` writes. It has `tags` only if the model does."""

FORMULA = re.compile(r"""['"]*([=@＝＠].|[+\-＋－](?![\d.,]*$))""")
"""How a text begins that a spreadsheet would run. An apostrophe before it prevents that."""

_CONFIDENCE = re.compile(r"\d*[.,]?\d+ ?%?")  # A spreadsheet may save 0.93 as 0,93 or as 93%.


def is_confidence(cell: Any) -> bool:
    """Whether a cell of the column `machine` marks its row. A remark such as "ok" does not."""
    return isinstance(cell, str) and bool(_CONFIDENCE.fullmatch(cell))


def is_review(names: Sequence[str]) -> bool:
    """Whether these are the columns of a review."""
    return {*REVIEW_COLUMNS} - {"tags", MARK} <= {*names}


def with_marks(table: Table) -> Table:
    """The table whose rows know whether they are marked, without what we added to their cells."""
    named = _named_column(table.names)
    # `evaluate --outputs` and a review also put an apostrophe before what looks like a number.
    is_report = is_review(table.names) or {"output", "right", "chrf"} <= {*table.names}

    def rows() -> Iterator[Row]:
        for row in table.rows():
            cells = row.cells
            is_named = named and any(map(is_confidence, cells[named : named + 1]))
            if index := named if is_named else _labelled_column(row):
                cells = [*cells[:index], "", *cells[index + 1 :]]
            # Without a header, an empty last cell is all that is left of a cleared mark.
            was_filled = named or index or (not table.names and cells[2:][-1:] == [""])
            if is_report and table.format not in ("json", "jsonl"):
                cells = [cell.removeprefix("'") for cell in cells]
            elif was_filled and table.delimiter:
                cells = [c[1:] if c.startswith("'") and FORMULA.match(c) else c for c in cells]
            is_marked = row.is_marked or bool(index)
            yield row if cells is row.cells else Row(row.line, cells, is_marked, row.place)

    return table._replace(rows=rows)


def changed_cells(
    table: Table, rows: list[Row], sides: list[int], answers: list[Answer]
) -> tuple[int, dict[int, dict[int, str | float]]]:
    """The column of the marks, and what to write: for each line, a value for some of its columns.

    `rows` are all the rows that the file stores. Those for new words are numbered after them.
    """
    changes: dict[int, dict[int, str | float]] = {}
    if (index := _named_column(table.names)) is None:
        used = (i + 1 for row in rows for i, cell in enumerate(row.cells) if cell != "")
        free = max(len(table.names), max(sides) + 1, *used)
        index = next(filter(None, map(_labelled_column, rows)), free)
        if table.header_line:
            changes[table.header_line] = {index: MARK}
    new_lines = count(rows[-1].line + 1)
    for row, source, text, confidence in answers:
        if remark := column([row], index)[0]:
            raise ValueError(
                f"{table.name}, line {row.line:,}: the mark would replace {remark!r:.40} in the "
                f"column {MARK!r}. Clear that cell, or give your own column another name."
            )
        mark = round(confidence, 2) if table.names else f"{MARK}={confidence:.2f}"
        own: dict[int, str | float] = {sides[1]: text, index: mark}
        changes[row.line or next(new_lines)] = own if row.line else own | {sides[0]: source}
    return index, changes


def _named_column(names: Sequence[Any]) -> int | None:
    """The column that the header names `machine`. The first two columns are never that."""
    return next((i for i, name in enumerate(names) if i > 1 and str(name).lower() == MARK), None)


def _labelled_column(row: Row) -> int | None:
    """The column in which the row has a cell such as `machine=0.93`."""
    for index, cell in enumerate(row.cells[2:], 2):
        if isinstance(cell, str) and cell.startswith(f"{MARK}="):
            return index
    return None
