"""The apostrophe that keeps a spreadsheet from running a text, such as `-en`, as a formula.

Reading drops it whether or not the table still has marks, since people also approve all rows at
once by deleting the marks' column.
"""

import re

from kseq2seq.tool.documents.marks import is_review
from kseq2seq.tool.documents.reader import Row, Table

_FORMULA = re.compile(r"""['"]*([=＝@＠].|[+\-＋－](?![\d.,]*$))""")
_QUOTED_SIGN = re.compile(r"'[^\s']+'\s|'[^\w\s']+'")  # As in: '-v' is unknown.
_STRESSED = re.compile(r"'[^\W\d]")


def escaped(table: Table, text: str) -> str:
    """The text as a cell of TSV or CSV must hold it."""
    is_schwa = table.has_stress_marks and text.lstrip("'").startswith("@")
    return f"'{text}" if _FORMULA.match(text) and not is_schwa else text


def without_apostrophes(table: Table) -> Table:
    """The table whose cells are as they were before `escaped`, or before a report was written."""
    # `evaluate --outputs` and a review also put an apostrophe before what looks like a number.
    is_report = is_review(table.names) or {"output", "right", "chrf"} <= {*table.names}
    if not (table.delimiter or (is_report and table.format == "workbook")):
        return table
    sample = table.first_rows()
    stressed = sum(any(map(_STRESSED.match, row.cells)) for row in sample)
    table = table._replace(has_stress_marks=10 * stressed > len(sample))

    def unescaped(cell: str) -> str:
        is_escaped = escaped(table, cell[1:]) == cell and not _QUOTED_SIGN.match(cell)
        return cell.removeprefix("'") if is_report or is_escaped else cell

    def change(row: Row) -> Row:
        has_apostrophe = "'" in "".join(row.cells)
        return row._replace(cells=[*map(unescaped, row.cells)]) if has_apostrophe else row

    return table.mapped(change)
