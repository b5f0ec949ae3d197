"""A sheet of an `.xlsx` file, which is a zip archive of XML parts.

Only the parts that change are written anew. So charts, pictures, macros and the stored results of
formulas all stay, which they would not if a library loaded the workbook and saved it again.
"""

import copy
import io
import posixpath
import re
import zipfile
from bisect import bisect
from functools import cached_property
from typing import Any

from lxml import etree

from kseq2seq.tool.documents.marks import MARK, changed_cells
from kseq2seq.tool.documents.reader import Answer, Row, Table

_WORKBOOK = "xl/workbook.xml"
_RANGE = re.compile(r"([A-Z]+)(\d+):([A-Z]+)(\d+)")
_TINT = "FFFFF2CC"  # Pale yellow.


class Sheet:
    """One sheet. Opening raises `zipfile.BadZipFile` or `LookupError` if the file is no `.xlsx`.

    Args:
        stored: The file's bytes.
        name: The sheet's name.
        rows: Its rows, as they were read.
        left: How many columns at the left those rows leave out.
    """

    def __init__(self, stored: bytes, name: str, rows: list[Row], left: int) -> None:
        self._archive, self._rows, self._left = zipfile.ZipFile(io.BytesIO(stored)), rows, left
        self._parts: dict[str, Any] = {}
        self._tinted_styles: dict[str, str] = {}
        key = self._part(_WORKBOOK).xpath("*/*[@name=$name]/@*[local-name()='id']", name=name)[0]
        self._path = self._links(_WORKBOOK, "worksheet")[key]

    @cached_property
    def _columns(self) -> list[tuple[range, dict[str, str]]]:
        """Runs of columns with their attributes. They are read without the cells after them."""
        found, tags = [], ["{*}col", "{*}sheetData"]
        with self._archive.open(self._path) as part:
            for _, element in etree.iterparse(part, ["start"], tag=tags, resolve_entities=False):
                if "min" not in element.attrib:
                    break
                first, last = (int(element.get(end)) - self._left for end in ("min", "max"))
                found.append((range(first - 1, last), dict(element.attrib)))
        return found

    def hidden_columns(self) -> list[int]:
        """The columns that a spreadsheet program does not show."""
        return [i for run, own in self._columns if own.get("hidden") in ("1", "true") for i in run]

    def fits(self, row: Row, column: int, text: str) -> bool:
        """A formula stays, even if its result is empty. A merged cell would serve unmarked rows."""
        index, cells = column + self._left, self._lines.get(row.line, ())
        formulas = [_name_of(cell) for cell in cells if cell.find("{*}f") is not None]
        return _letters(index) not in formulas and not any(
            int(top) <= row.line <= int(bottom) and _index(first) <= index <= _index(last)
            for first, top, last, bottom in self._merged
        )

    def write(self, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
        """The workbook with the answers in tinted cells, and with their marks."""
        if any(name.startswith("_xmlsignatures/") for name in self._archive.namelist()):
            raise ValueError(
                f"{table.name} has a digital signature, which filling would break. Save a copy "
                "without it, and fill that."
            )
        # A formula may have no stored result, and its column must still not be taken for free.
        data = self._part(self._path).find("{*}sheetData")
        formulas = {_name_of(formula.getparent()) for formula in data.iter("{*}f")}
        indices = {_index(name) - self._left for name in formulas}
        cells = ["=" if index in indices else "" for index in range(max(indices, default=0) + 1)]
        taken = Row(table.header_line, cells)
        mark_column, changes = changed_cells(table, [taken, *self._rows], sides, answers)
        for line, values in changes.items():
            for column, value in values.items():
                if (cell := self._cell(line, column)).find("{*}f") is not None:
                    raise ValueError(
                        f"{table.name}: filling would replace the formula in {cell.get('r')}. "
                        "Move it, or clear the cell."
                    )
                _set_text(cell, value)
                if line == table.header_line:
                    cell.set("s", self._cell(line, column - 1).get("s", "0"))
                    self._widen_ranges(line, column + self._left)
                elif column == sides[1]:
                    cell.set("s", self._tinted(cell.get("s", "0")))
        if not all(answer.row.line for answer in answers):  # New rows were added at the end.
            data[:] = [self._lines[line] for line in sorted(self._lines)]
        for size in self._part(self._path).iterfind("{*}dimension"):
            last = max(
                mark_column + self._left, *map(_index, re.findall("[A-Z]+", size.get("ref")))
            )
            size.set("ref", f"A1:{_letters(last)}{max(self._lines)}")
        for calculation in self._part(_WORKBOOK).iterfind("{*}calcPr"):
            calculation.set("fullCalcOnLoad", "1")  # A formula may refer to a filled cell.

        written = io.BytesIO()
        with zipfile.ZipFile(written, "w") as archive:
            for entry in self._archive.infolist():
                content = self._archive.read(entry)
                if (part := self._parts.get(entry.filename)) is not None:
                    content = etree.tostring(part, encoding="UTF-8", standalone=True)
                archive.writestr(copy.copy(entry), content)
        return written.getvalue()

    def _part(self, path: str) -> Any:
        if path not in self._parts:
            self._parts[path] = _parsed(self._archive.read(path))
        return self._parts[path]

    def _links(self, path: str, kind: str) -> dict[str, str]:
        """The paths of the parts of one kind that a part refers to, by their keys."""
        folder, name = posixpath.split(path)
        listing = f"{folder}/_rels/{name}.rels"
        links = _parsed(self._archive.read(listing)) if listing in self._archive.namelist() else ()
        return {
            link.get("Id"): posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip(
                "/"
            )
            for link in links
            if link.get("Type", "").endswith(f"/{kind}")
        }

    @cached_property
    def _lines(self) -> dict[int, Any]:
        """Each <row> by its number. Rows and cells that leave out their places get them here."""
        lines, number, data = {}, 0, self._part(self._path).find("{*}sheetData")
        for row in data:
            lines[number := int(row.get("r", number + 1))] = row
            row.set("r", str(number))
        for cell in data.xpath("*/*[local-name()='c' and not(@r)]"):
            before = cell.getprevious()
            index = 0 if before is None else _index(_name_of(before)) + 1
            cell.set("r", _letters(index) + cell.getparent().get("r"))
        return lines

    @cached_property
    def _merged(self) -> list[tuple[str, ...]]:
        ranges = self._part(self._path).iterfind("{*}mergeCells/{*}mergeCell")
        return _RANGE.findall(" ".join(each.get("ref") for each in ranges))

    def _cell(self, line: int, column: int) -> Any:
        """The cell's element. A new one has the style of its row or its column."""
        if line not in self._lines:
            data = self._part(self._path).find("{*}sheetData")
            self._lines[line] = _add(data, "row", r=str(line))
        row, name = self._lines[line], _letters(column + self._left)
        names = [_name_of(cell) for cell in row.iterfind("{*}c")]
        if name in names:
            return row[names.index(name)]
        style = next((own.get("style") for run, own in self._columns if column in run), None)
        cell = _add(row, "c", r=f"{name}{line}", s=row.get("s") or style or "0")
        row.insert(bisect(names, column + self._left, key=_index), cell)
        row.attrib.pop("spans", None)  # It only hints at which columns the row has.
        return cell

    def _tinted(self, style: str) -> str:
        """The number of a style that is like this one but for its background."""
        if style not in self._tinted_styles:
            [path] = self._links(_WORKBOOK, "styles").values()
            fills, formats = map(self._part(path).find, ("{*}fills", "{*}cellXfs"))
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

    def _widen_ranges(self, header: int, column: int) -> None:
        """Takes the marks into the table or filter beside them, so that sorting moves them too."""
        tables = [*map(self._part, self._links(self._path, "table").values())]
        filters = (part.find("{*}autoFilter") for part in [self._part(self._path), *tables])
        for element in [*tables, *(each for each in filters if each is not None)]:
            for first, top, last, bottom in _RANGE.findall(element.get("ref", "")):
                if (int(top), last) == (header, _letters(column - 1)):
                    element.set("ref", f"{first}{top}:{_letters(column)}{bottom}")
                    for names in element.iterfind("{*}tableColumns"):
                        key = 1 + max(int(name.get("id")) for name in names)
                        _add(names, "tableColumn", id=str(key), name=MARK)
                        names.set("count", str(len(names)))


def _set_text(cell: Any, text: str) -> None:
    """A text is stored as an inline string, which no program takes for a formula or a date."""
    cell[:] = []
    cell.set("t", "inlineStr")
    # `_x0041_` would be read as the character with that code.
    _add(_add(cell, "is"), "t").text = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)


def _parsed(content: bytes) -> Any:
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def _add(parent: Any, tag: str, **attributes: str) -> Any:
    """Appends an element that is in its parent's namespace."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag), attributes)


def _letters(column: int) -> str:
    """A column's name.

    >>> _letters(0), _letters(25), _letters(26)
    ('A', 'Z', 'AA')
    """
    return (_letters(column // 26 - 1) if column > 25 else "") + chr(ord("A") + column % 26)


def _name_of(cell: Any) -> str:
    """The name of the cell's column."""
    return cell.get("r", "").rstrip("0123456789")


def _index(letters: str) -> int:
    """The reverse of `_letters`."""
    return 26 * (_index(letters[:-1]) + 1) + ord(letters[-1]) - ord("A") if letters else -1
