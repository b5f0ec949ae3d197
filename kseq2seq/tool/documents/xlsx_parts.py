"""An `.xlsx` file as a zip archive of XML parts, and the names of its cells.

Only the parts that change are written anew. So charts, pictures, macros and the stored results of
formulas all stay, which they would not if a library loaded the workbook and saved it again.
"""

import copy
import io
import posixpath
import re
import zipfile
from typing import Any, NamedTuple

from lxml import etree

WORKBOOK = "xl/workbook.xml"


class Parts:
    """The parts of a workbook. Opening raises `zipfile.BadZipFile` if it is no zip archive."""

    def __init__(self, stored: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(stored))
        self._opened: dict[str, Any] = {}

    def __getitem__(self, path: str) -> Any:
        """A part's root element. Changes to it are saved."""
        if path not in self._opened:
            self._opened[path] = self._parsed(path)
        return self._opened[path]

    def links(self, path: str, kind: str) -> dict[str, str]:
        """The paths of the parts of one kind that a part refers to, by their keys."""
        folder, name = posixpath.split(path)
        listing = f"{folder}/_rels/{name}.rels"
        links = self._parsed(listing) if listing in self.archive.namelist() else ()
        return {
            link.get("Id"): posixpath.normpath(posixpath.join("/", folder, link.get("Target")))[1:]
            for link in links
            if link.get("Type", "").endswith(f"/{kind}")
        }

    def path_of_sheet(self, name: str) -> str:
        """Raises `LookupError` in another kind of workbook, which lacks these parts."""
        key = self[WORKBOOK].xpath("*/*[@name=$name]/@*[local-name()='id']", name=name)[0]
        return self.links(WORKBOOK, "worksheet")[key]

    def saved(self) -> bytes:
        """The workbook with all changes."""
        written = io.BytesIO()
        with zipfile.ZipFile(written, "w") as archive:
            for entry in self.archive.infolist():
                content = self.archive.read(entry)
                if (part := self._opened.get(entry.filename)) is not None:
                    content = etree.tostring(part, encoding="UTF-8", standalone=True)
                archive.writestr(copy.copy(entry), content)
        return written.getvalue()

    def _parsed(self, path: str) -> Any:
        return etree.fromstring(self.archive.read(path), etree.XMLParser(resolve_entities=False))


class Area(NamedTuple):
    """A rectangle of cells. Its columns count from 0, and its rows from 1."""

    columns: range
    rows: range

    @classmethod
    def of(cls, name: str) -> "Area":
        """From a name such as `A1:C4`, `$A$1:$C$4` or `B2`."""
        corners = re.findall(r"([A-Z]+)\$?(\d+)", name) or [("A", "0")]
        (first, top), (last, bottom) = corners[0], corners[-1]
        return cls(range(index_of(first), index_of(last) + 1), range(int(top), int(bottom) + 1))

    def name(self, sign: str = "") -> str:
        """The reverse of `of`. With the sign `$`, the name is absolute."""
        corners = (f"{sign}{letters_of(self.columns[i])}{sign}{self.rows[i]}" for i in (0, -1))
        return ":".join(corners)


def letters_of(column: int) -> str:
    """A column's name.

    >>> letters_of(0), letters_of(25), letters_of(26)
    ('A', 'Z', 'AA')
    """
    return (letters_of(column // 26 - 1) if column > 25 else "") + chr(ord("A") + column % 26)


def index_of(letters: str) -> int:
    """The reverse of `letters_of`."""
    return 26 * (index_of(letters[:-1]) + 1) + ord(letters[-1]) - ord("A") if letters else -1
