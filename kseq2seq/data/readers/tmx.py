"""Translation memories in TMX, as a table with a column for each language."""

import re
from collections.abc import Iterator
from typing import Any, NoReturn
from xml.parsers import expat

from kseq2seq.data.readers.files import MAX_LINE_LENGTH, TextFile
from kseq2seq.data.readers.rows import Row, Table

_FORMATTING_CODES = {"bpt", "ept", "it", "ph", "ut"}
"""Elements inside a segment that hold the original document's markup, and not its text."""


def is_xml(file: TextFile, first_line: str) -> bool:
    """Whether the file's name or its first line says that it is XML."""
    is_declared = re.match(r"\s*<(\?xml |!DOCTYPE tmx|tmx version)", first_line)
    return file.has_suffix(".tmx") or bool(is_declared)


def open_tmx(file: TextFile) -> Table:
    """The memory's units as rows. The header's source language is the first column."""
    parser = _Parser(file)
    found = dict.fromkeys(language for _, texts in parser.units() for language in texts)
    source = parser.source_language
    languages = sorted(found, key=lambda name: (name != source, name[:2] != source[:2]))

    def rows() -> Iterator[Row]:
        for line, texts in _Parser(file).units():
            yield Row(line, [texts.get(language, "") for language in languages])

    sides = [0, 1] if len(languages) == 2 else None
    is_source_named = any(language[:2] == source[:2] for language in languages)
    return Table("tmx", "TMX", rows, languages, sides, are_sides_named=is_source_named)


class _Parser:
    """Collects units from expat's events. expat fetches no DTD, and we refuse every entity."""

    def __init__(self, file: TextFile) -> None:
        self.source_language = ""
        self._file = file
        self._open_elements: list[str] = []
        self._finished: list[tuple[int, dict[str, str]]] = []
        self._line, self._language = 0, ""
        self._texts: dict[str, str] = {}
        self._expat = expat.ParserCreate()
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._add_text
        self._expat.EntityDeclHandler = self._expat.SkippedEntityHandler = self._refuse_entity

    def units(self) -> Iterator[tuple[int, dict[str, str]]]:
        """The line of each translation unit, and its text in each language."""
        try:
            for piece in self._file.pieces():
                self._expat.Parse(piece)
                yield from self._finished
                self._finished.clear()
            self._expat.Parse("", True)
            yield from self._finished
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            self._refuse(f"not valid XML ({reason}). Mend it, or export the memory again.")

    def _start(self, element: str, attributes: dict[str, str]) -> None:
        if not self._open_elements and element != "tmx":
            self._refuse(f"this XML is <{element:.40}>, not TMX. Export the pairs as TMX or CSV.")
        if len(self._open_elements) > 100:
            self._refuse("its elements are nested too deeply. Export the memory again.")
        self._open_elements.append(element)
        if element == "header":
            self.source_language = attributes.get("srclang", "").lower()
        elif element == "tu":
            self._line, self._texts = self._expat.CurrentLineNumber, {}
        elif element == "tuv":  # Version 1.1 calls the attribute `lang`.
            self._language = attributes.get("xml:lang", attributes.get("lang", "")).lower()
            if not self._language:
                self._refuse("a <tuv> names no language. Give it an xml:lang attribute.")
            if self._language in self._texts:
                self._refuse(f"a unit has two texts in {self._language!r}. Give each its own <tu>.")
            self._texts[self._language] = ""

    def _end(self, element: str) -> None:
        self._open_elements.pop()
        if element == "tu" and self._texts:
            texts = {language: text.strip() for language, text in self._texts.items()}
            self._finished.append((self._line, texts))

    def _add_text(self, text: str) -> None:
        inside = self._open_elements
        if "seg" in inside and self._language in self._texts and not _FORMATTING_CODES & {*inside}:
            self._texts[self._language] += text
            if len(self._texts[self._language]) > MAX_LINE_LENGTH:
                self._refuse(
                    f"a segment is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                    "Split it into sentences."
                )

    def _refuse_entity(self, name: str, *_: Any) -> NoReturn:
        self._refuse(f"the entity {name!r:.40} is not expanded. Write its text in its place.")

    def _refuse(self, fault: str) -> NoReturn:
        line = self._expat.CurrentLineNumber
        raise ValueError(f"{self._file.name}, line {line:,}: {fault}") from None
