"""Workbooks of Excel and LibreOffice, which python-calamine reads."""

import io
import re
import zipfile
import zlib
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
from kseq2seq.tool.documents.xlsx_parts import Parts, index_of, letters_of

MAX_UNPACKED_BYTES = 500_000_000
MAX_CELLS = 10_000_000
"""In the rectangle from A1 to a sheet's last row and column, all of which is held in memory."""

_CELL_WITH_CONTENT = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


def open_workbook(file: TextFile) -> Table:
    """The visible sheet with the most pairs, since others tend to hold a title or instructions."""
    with file.open_bytes() as content:
        stored = content.read()
    try:
        parts = Parts(stored) if zipfile.is_zipfile(io.BytesIO(stored)) else None
        if parts and sum(x.file_size for x in parts.archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"{file.name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. Save "
                "the sheet with the pairs as CSV in UTF-8."
            )
        book = CalamineWorkbook.from_filelike(io.BytesIO(stored))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in names:
            with suppress(LookupError):  # The other kinds of workbook lack the parts of an .xlsx.
                if parts:
                    _check_extent(file, name, parts.archive.read(parts.path_of_sheet(name)))
        sheets = {name: _rows(book, name) for name in names}
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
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
    with suppress(LookupError):
        if parts:
            sheet = Sheet(file.name, parts, chosen, rows, left)
            return table._replace(hidden=sheet.hidden_columns(), write=sheet.write, fits=sheet.fits)
    return table


def _check_extent(file: TextFile, name: str, sheet: bytes) -> None:
    """Refuses a sheet in which a stray cell lies so far out that reading would fill the memory."""
    height, columns = 0, {b"A"}
    for cell in _CELL_WITH_CONTENT.finditer(sheet):
        height = max(height, int(cell[2]))
        columns.add(cell[1])
    last = max(index_of(letters.decode()) for letters in columns)
    if height * (last + 1) > MAX_CELLS:
        raise ValueError(
            f"In {file.name}, the sheet {name!r} reaches to row {height:,} and to column "
            f"{letters_of(last)}, which is past the limit of {MAX_CELLS:,} cells. Clear any stray "
            "cell there, or save the table as CSV in UTF-8."
        )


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
