"""Writes answers and their marks into a sheet of an `.xlsx` file."""

import copy
import re
from bisect import bisect
from functools import cached_property
from typing import Any, NoReturn

from lxml import etree

from kseq2seq.tool.documents.marks import MARK, changed_cells
from kseq2seq.tool.documents.reader import Answer, Row, Table
from kseq2seq.tool.documents.xlsx_parts import WORKBOOK, Area, Parts, index_of, letters_of

_TINT = "FFFFF2CC"  # Pale yellow.
_YES = ("1", "true")

_MOST_EMPTY_ROWS = 100_000
"""A row that is only formatted takes as much memory as any other while the sheet is written."""


class Sheet:
    """One sheet. Opening raises `LookupError` if the file is no `.xlsx`.

    Args:
        file_name: What messages call the file.
        parts: The file's parts.
        name: The sheet's name.
        rows: Its rows, as they were read.
        left: How many columns at the left those rows leave out.
    """

    def __init__(self, file_name: str, parts: Parts, name: str, rows: list[Row], left: int) -> None:
        self._file_name, self._parts, self._name = file_name, parts, name
        self._path, self._rows, self._left = parts.path_of_sheet(name), rows, left
        self._tinted_styles: dict[str, str] = {}
        self._taken: dict[int, set[int]] = {}

    @cached_property
    def _columns(self) -> list[tuple[range, dict[str, str]]]:
        """Runs of columns with their attributes. They are read without the cells after them."""
        found, tags = [], ["{*}col", "{*}sheetData"]
        with self._parts.archive.open(self._path) as part:
            for _, element in etree.iterparse(part, ["start"], tag=tags, resolve_entities=False):
                if "min" not in element.attrib:
                    break
                first, last = (int(element.get(end)) - self._left for end in ("min", "max"))
                found.append((range(first - 1, last), dict(element.attrib)))
        return found

    def hidden_columns(self) -> list[int]:
        """The columns that a spreadsheet program does not show."""
        return [i for run, given in self._columns if given.get("hidden") in _YES for i in run]

    def fits(self, row: Row, column: int, text: str) -> bool:
        """A formula stays, even if its result is empty. A merged cell would serve unmarked rows."""
        return row.line not in self._taken_lines(column)

    def write(self, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
        """The workbook with the answers in tinted cells, and with their marks."""
        if any(name.startswith("_xmlsignatures/") for name in self._parts.archive.namelist()):
            self._refuse("has a digital signature, which filling would break. Remove that")
        if any(x.get("sheet") in _YES for x in self._root.iterfind("{*}sheetProtection")):
            self._refuse("is protected, so no one could clear its marks. Unprotect the sheet")
        # A formula may have no stored result, and its column must still not be taken for free.
        formulas = {index - self._left for area in self._formulas for index in area.columns}
        taken = ["=" if index in formulas else "" for index in range(max(formulas, default=0) + 1)]
        rows = [Row(table.header_line, taken), *self._rows]
        mark_column, changes = changed_cells(table, rows, sides, answers)
        if mark_column in self.hidden_columns():
            letters = letters_of(mark_column + self._left)
            self._refuse(f"hides column {letters}, where the marks belong. Show that column")

        for line, texts in changes.items():
            for column, text in texts.items():
                cell = self._cell(line, column)
                if line in self._taken_lines(column):
                    self._refuse(f"has a formula or a merged cell in {cell.get('r')}. Move that")
                _set_text(cell, text)
                if line == table.header_line:
                    cell.set("s", self._cell(line, column - 1).get("s", "0"))
                elif column != mark_column and (column != sides[0] or line <= rows[-1].line):
                    cell.set("s", self._tinted(cell.get("s", "0")))
        if max(changes) > rows[-1].line:  # New rows were added at the end.
            self._root.find("{*}sheetData")[:] = [self._lines[x] for x in sorted(self._lines)]
        source, mark = sides[0] + self._left, mark_column + self._left
        self._widen_ranges(table.header_line, source, mark, max(changes))
        for size in self._root.iterfind("{*}dimension"):
            last = max(mark, Area.of(size.get("ref")).columns[-1])
            size.set("ref", f"A1:{letters_of(last)}{max(self._lines)}")
        for calculation in self._parts[WORKBOOK].iterfind("{*}calcPr"):
            calculation.set("fullCalcOnLoad", "1")  # A formula may refer to a filled cell.
        return self._parts.saved()

    def _refuse(self, fault_and_remedy: str) -> NoReturn:
        raise ValueError(f"{self._file_name} {fault_and_remedy}, and fill it again.")

    @cached_property
    def _root(self) -> Any:
        count = len(re.findall(rb"<(?:\w+:)?row\b", self._parts.archive.read(self._path)))
        if count - len(self._rows) > _MOST_EMPTY_ROWS:
            self._refuse(
                f"has more than the limit of {_MOST_EMPTY_ROWS:,} rows that are formatted but "
                "empty. Delete the rows below the table"
            )
        return self._parts[self._path]

    @cached_property
    def _lines(self) -> dict[int, Any]:
        """Each <row> by its number. Rows and cells that leave out their places get them here."""
        lines, number, data = {}, 0, self._root.find("{*}sheetData")
        for row in data:
            lines[number := int(row.get("r", number + 1))] = row
            row.set("r", str(number))
        for cell in data.xpath("*/*[local-name()='c' and not(@r)]"):
            before = cell.getprevious()
            index = 0 if before is None else index_of(_name_of(before)) + 1
            cell.set("r", letters_of(index) + cell.getparent().get("r"))
        return lines

    @cached_property
    def _formulas(self) -> list[Area]:
        """Where formulas stand. An array formula stands in all the cells of its result."""
        formulas = (x for row in self._lines.values() for x in row.iterfind("{*}c/{*}f"))
        return [
            Area.of((x.get("t") != "shared" and x.get("ref")) or x.getparent().get("r"))
            for x in formulas
        ]

    def _taken_lines(self, column: int) -> set[int]:
        """The lines in which this column has a formula or is part of a merged cell."""
        if column not in self._taken:
            merged = self._root.iterfind("{*}mergeCells/{*}mergeCell")
            areas = [*self._formulas, *(Area.of(each.get("ref")) for each in merged)]
            runs = (area.rows for area in areas if column + self._left in area.columns)
            self._taken[column] = {line for run in runs for line in run}
        return self._taken[column]

    def _cell(self, line: int, column: int) -> Any:
        """The cell's element. A new one has the style of its row or its column."""
        if line not in self._lines:
            data = self._root.find("{*}sheetData")
            self._lines[line] = _add(data, "row", r=str(line))
        row, name = self._lines[line], letters_of(column + self._left)
        names = [_name_of(cell) for cell in row.iterfind("{*}c")]
        if name in names:
            return row[names.index(name)]
        style = next((given.get("style") for run, given in self._columns if column in run), None)
        cell = _add(row, "c", r=f"{name}{line}", s=row.get("s") or style or "0")
        row.insert(bisect(names, column + self._left, key=index_of), cell)
        row.attrib.pop("spans", None)  # It only hints at which columns the row has.
        return cell

    def _tinted(self, style: str) -> str:
        """The number of a style that is like this one but for its background."""
        if style not in self._tinted_styles:
            [path] = self._parts.links(WORKBOOK, "styles").values()
            fills, formats = map(self._parts[path].find, ("{*}fills", "{*}cellXfs"))
            if not (tints := fills.xpath("*[*/*/@rgb=$tint]", tint=_TINT)):
                tints = [_add(fills, "fill")]
                _add(_add(tints[0], "patternFill", patternType="solid"), "fgColor", rgb=_TINT)
            tinted, fill = formats[int(style)], str(fills.index(tints[0]))
            if tinted.get("fillId") != fill:
                formats.append(tinted := copy.deepcopy(tinted))
                tinted.attrib.update({"fillId": fill, "applyFill": "1"})
            for listing in (fills, formats):
                listing.set("count", str(len(listing)))
            self._tinted_styles[style] = str(formats.index(tinted))
        return self._tinted_styles[style]

    def _widen_ranges(self, header: int, source: int, mark: int, last_line: int) -> None:
        """Takes the marks and any new rows into the table or filter that sorts the sources.

        Otherwise sorting would leave each mark beside another row.
        """
        paths = self._parts.links(self._path, "table").values()
        tables = [self._parts[path] for path in paths]
        filters = [x for part in [self._root, *tables] for x in part.iterfind("{*}autoFilter")]
        new_lines = range(self._rows[-1].line + 1, last_line + 1)
        for element in [*tables, *filters]:
            old = columns, rows = Area.of(element.get("ref", ""))
            if source not in columns:
                continue
            if (header, mark) == (rows.start, columns.stop):
                columns = range(columns.start, mark + 1)
            if new_lines and new_lines[0] <= rows.stop <= last_line:
                rows = range(rows.start, last_line + 1)
            if element.get("tableType") == "queryTable":
                self._refuse("holds a table that a query fills anew. Unlink it from the query")
            if mark not in columns or (new_lines and element.get("totalsRowCount", "0") != "0"):
                self._refuse(
                    f"has a table or a filter over {old.name()}, which would not sort the marks "
                    f"or new rows with the others. Give it a column {MARK!r} and no row of totals"
                )
            element.set("ref", Area(columns, rows).name())
            for names in element.iterfind("{*}tableColumns") if columns != old.columns else ():
                key = 1 + max(int(name.get("id")) for name in names)
                _add(names, "tableColumn", id=str(key), name=MARK)
                names.set("count", str(len(names)))
            if element.getparent() is self._root:
                self._move_filter_name(Area(columns, rows))

    def _move_filter_name(self, area: Area) -> None:
        """A hidden name repeats the range of the sheet's filter, and LibreOffice sorts by that."""
        book = self._parts[WORKBOOK]
        sheets = [sheet.get("name") for sheet in book.iterfind("{*}sheets/{*}sheet")]
        for name in book.iterfind("*/{*}definedName[@name='_xlnm._FilterDatabase']"):
            if name.get("localSheetId") == str(sheets.index(self._name)):
                name.text = f"{name.text.rpartition('!')[0]}!{area.name('$')}"


def _set_text(cell: Any, text: str) -> None:
    """A text is stored as an inline string, which no program takes for a formula or a date."""
    cell[:] = []
    cell.set("t", "inlineStr")
    # `_x0041_` would be read as the character with that code.
    _add(_add(cell, "is"), "t").text = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)


def _add(parent: Any, tag: str, **attributes: str) -> Any:
    """Appends an element that is in its parent's namespace."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag), attributes)


def _name_of(cell: Any) -> str:
    """The name of the cell's column."""
    return cell.get("r", "").rstrip("0123456789")
