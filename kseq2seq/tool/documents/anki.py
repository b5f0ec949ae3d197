"""Notes that Anki exports as text. Lines such as `#separator:tab` at the top give the layout."""

import html
import re
from collections.abc import Iterator
from itertools import count, islice, takewhile

from kseq2seq.tool.documents.delimited import open_delimited
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Row, Table

_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|", "colon": ":"}
_BREAKS = re.compile(r"</?(br|div|p|li)\b[^<>]*>|\[sound:[^\]]*\]")


def is_anki(file: TextFile) -> bool:
    """Whether the file begins as Anki's exports do."""
    return file.first_line.startswith("#separator:")


def open_anki(file: TextFile, quoting: bool | None) -> Table:
    """A row for each note. The pair is its first two fields, wherever its deck and type stand."""
    top = list(takewhile(lambda line: line.startswith("#") or not line.strip(), file.lines()))
    settings = {key: value for key, _, value in (line[1:].partition(":") for line in top)}
    separator = _SEPARATORS.get(settings["separator"].strip().lower(), settings["separator"][:1])
    table = open_delimited(file, separator, quoting is not False)
    has_html = settings.get("html", "").startswith("true")

    def rows() -> Iterator[Row]:
        for line, cells, *_ in table.rows():
            if line > len(top):
                yield Row(line, [_without_html(cell) for cell in cells] if has_html else cells)

    # A line such as `#deck column:2` names a column that is no field, and counts from 1.
    others = {value.strip() for key, value in settings.items() if key.endswith(" column")}
    fields = (index for index in count() if str(index + 1) not in others)
    names = settings["columns"].split(table.delimiter) if "columns" in settings else []
    return table._replace(
        format="anki",
        description="Anki's notes",
        rows=rows,
        write=None,
        names=names,
        sides=[*islice(fields, 2)],
    )


def _without_html(field: str) -> str:
    text = re.sub("</?[A-Za-z][^<>]*>", "", _BREAKS.sub(" ", field))
    return " ".join(html.unescape(text).split())
