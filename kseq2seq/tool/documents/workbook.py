"""Workbooks of Excel and LibreOffice, which python-calamine reads."""

import io
import zipfile
from contextlib import suppress
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Row, Table
from kseq2seq.tool.documents.xlsx import Sheet


def open_workbook(file: TextFile) -> Table:
    """The visible sheet with the most pairs, since others tend to hold a title or instructions."""
    with file.open_bytes() as content:
        stored = content.read()
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stored))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {name: _rows(book, name) for name in names}
    except CalamineError as error:
        raise ValueError(
            f"{file.name} cannot be read as a workbook ({error}). Save it again without a "
            "password, as .xlsx or as CSV in UTF-8."
        ) from None
    sizes = {name: sum(row.may_be_pair for row in rows) for name, rows in sheets.items()}
    chosen = max(names, key=sizes.__getitem__, default="")
    others = ", ".join(repr(name) for name in names if sizes[name] and name != chosen)
    note = (
        f"Of {file.name}, only the longest sheet, {chosen!r}, was read, and not {others}. To read "
        "another, hide the longer ones or save it as a file of its own."
    )
    rows, notes = sheets.get(chosen, []), (note,) if others else ()
    # Empty columns at the left are dropped. A title may stand there, so only pairs count.
    filled = ([index for index, cell in enumerate(row.cells) if cell] for row in rows)
    left = min((indices[0] for indices in filled if len(indices) > 1), default=0)
    rows = [Row(line, cells[left:]) for line, cells, *_ in rows if any(cells[left:])]
    table = Table(file.name, "workbook", f"sheet {chosen!r}", rows.__iter__, notes=notes)
    # The other kinds of workbook are no zip archives, or lack the parts of an .xlsx file.
    with suppress(zipfile.BadZipFile, LookupError):
        sheet = Sheet(stored, chosen, rows, left)
        return table._replace(hidden=sheet.hidden_columns(), write=sheet.write, fits=sheet.fits)
    return table


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    """The rows under the numbers that the sheet shows."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # The library cannot see them in an .ods file.
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    numbered = enumerate(sheet.to_python(skip_empty_area=False), 1)
    rows = [Row(number, [_text(value) for value in values]) for number, values in numbered]
    # A merged value counts for each of its rows. It stays in one column, so a title is no pair.
    for (top, index), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row.cells[index : index + 1] = rows[top].cells[index : index + 1]
    return rows


def _text(value: Any) -> str:
    """A cell's value without its formatting: 3 and not 3.0, and a date as 2024-01-05."""
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
