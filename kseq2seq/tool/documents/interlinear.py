r"""Interlinear text, as pairs of a word and its gloss.

    \t mika tolun
    \g dog sleep-PST
    \machine 0.93

Toolbox calls the first two fields `\tx` and `\ge`. The third is the mark of `fill`.
Toolbox also pads the lines with spaces, so that each word has a column.
"""

import re
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise

from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.marks import MARK
from kseq2seq.tool.documents.reader import Answer, Row, Table

_GLOSS_MARKERS = {"t": "g", "tx": "ge"}
"""For each marker of a line of words, that of its glosses."""

_ROLES = {"g": "gloss", "ge": "gloss", "m": "morphemes", "mb": "morphemes", "ps": "ps", MARK: MARK}
_OTHER_MARKERS = ("_sh", "id", "ref", "p", "l", "ft", "nt")
"""These are known to hold no glosses."""

_Width = Callable[[str], int]
_WIDTHS: tuple[_Width, ...] = (len, lambda text: len(text.encode(errors="replace")))
"""A column is counted in characters, or in the bytes of UTF-8."""

_NO_GLOSS = "***"  # What Toolbox writes under a word that it cannot gloss.


@dataclass
class _Field:
    r"""A line such as `\t mika`, together with any lines without a marker that continue it."""

    marker: str
    first: int
    last: int
    content: str

    @property
    def words(self) -> list[str]:
        return self.content.split()

    def starts(self, width: _Width) -> list[int]:
        """The column at which each word begins."""
        return [width(self.content[: word.start()]) for word in re.finditer(r"\S+", self.content)]

    def cells(self, text: "_Field", width: _Width) -> list[str] | None:
        """What stands under each word of `text`, or None if the two lines are not aligned."""
        if (
            text.marker != "tx"
            or not text.words
            or text.last > text.first
            or self.last > self.first
        ):
            return None
        columns, cells = text.starts(width), [""] * len(text.words)
        for start, word in zip(
            self.starts(width), re.findall(r"\S+\s*", self.content), strict=True
        ):
            index = max(0, bisect(columns, start) - 1)
            if not (re.search(r"[\w*]", word) if cells[index] else start == columns[index]):
                return None
            cells[index] += word
        # Only punctuation may have nothing under it.
        pairs = zip(text.words, cells, strict=True)
        is_whole = all(cell or not re.search(r"\w", word) for word, cell in pairs)
        return [cell.rstrip() for cell in cells] if is_whole else None


def is_interlinear(file: TextFile) -> bool:
    """Whether the file begins with a marker, and soon has a line of words."""
    return file.first_line.startswith("\\") and any(re.match(r"\\tx?\s", x) for x in file.sample)


def open_interlinear(file: TextFile) -> Table:
    """A row for each word. A line whose glosses cannot be matched to its words is left out."""
    rows, unmatched = [], []
    for fields in _sentences(file):
        text, is_marked = fields["text"], MARK in fields and bool(fields[MARK].words)
        glosses = _glosses(text, fields.get("gloss"))
        if len(glosses) != len(text.words):
            unmatched.append(text.first)
            continue
        for index, (word, gloss) in enumerate(zip(text.words, glosses, strict=True)):
            if (is_marked or gloss != _NO_GLOSS) and (gloss or not any(glosses)):
                rows.append(Row(text.first, [word, gloss], is_marked, (fields, index, glosses)))
    notes = tuple(
        f"In {file.name}, lines with more or fewer glosses than words were left out: "
        f"{len(unmatched):,}, such as line {line:,}."
        for line in unmatched[:1]
    )
    table = Table(file.name, "interlinear", "interlinear text", rows.__iter__, ["word", "gloss"])
    return table._replace(sides=[0, 1], notes=notes, write=partial(_write, file))


def _glosses(text: _Field, gloss: _Field | None) -> list[str]:
    """The gloss of each word: by column if the lines are aligned, and otherwise by counting."""

    def with_affixes(glosses: str) -> str:  # Toolbox sets them apart, as in `sleep -PST`.
        return re.sub(r" (?=[-=]\S)|(?<=\S[-=]) ", "", " ".join(glosses.split()))

    if not (gloss and gloss.words):
        return [""] * len(text.words)
    if cells := next(filter(None, (gloss.cells(text, width) for width in _WIDTHS)), None):
        return [*map(with_affixes, cells)]
    is_plain = text.marker == "t" and len(gloss.words) == len(text.words)
    return gloss.words if is_plain else with_affixes(gloss.content).split()


def _sentences(file: TextFile) -> list[dict[str, _Field]]:
    """For each line of words, its fields by their roles: text, morphemes, gloss and the mark."""
    fields: list[_Field] = []
    for number, line in enumerate(file.lines(), 1):
        if line.startswith("\\"):
            marker = line.split()[0]
            fields.append(_Field(marker[1:], number, number, line[len(marker) + 1 :]))
        elif line.strip() and fields and fields[-1].last == number - 1:
            fields[-1].last = number
            fields[-1].content += f" {line}"
    markers = dict.fromkeys(field.marker for field in fields)
    unknown = markers.keys() - {*_GLOSS_MARKERS, *_ROLES, *_OTHER_MARKERS}
    if unknown and not markers.keys() & _GLOSS_MARKERS.values():
        found = " ".join(f"\\{marker}" for marker in markers)
        raise ValueError(
            f"{file.name} has no glosses under \\ge or \\g; its markers are {found:.200}. Rename "
            "the one that holds glosses. If none does, add an empty \\ge line to one sentence."
        )
    sentences: list[dict[str, _Field]] = []
    for field in fields:
        if field.marker in _GLOSS_MARKERS:
            sentences.append({"text": field})
        elif sentences and field.marker in _ROLES:
            sentences[-1].setdefault(_ROLES[field.marker], field)
    return sentences


def _write(file: TextFile, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
    """A line's mark holds the confidence of its least certain gloss."""
    text = EditedText(file)
    for _, group in groupby(answers, key=lambda answer: answer.row.line):
        of_line = list(group)
        fields, _, earlier = of_line[0].row.place
        # A space would part one word's gloss in two. The Leipzig rules put a full stop there.
        new = {answer.row.place[1]: ".".join(answer.text.split()) for answer in of_line}
        glosses = [new.get(index, gloss or _NO_GLOSS) for index, gloss in enumerate(earlier)]
        marker = (
            fields["gloss"].marker if "gloss" in fields else _GLOSS_MARKERS[fields["text"].marker]
        )
        lines = [
            f"\\{marker} {_aligned(glosses, fields, text)}",
            f"\\{MARK} {min(answer.confidence for answer in of_line):.2f}",
        ]
        if mark := fields.get(MARK):
            text.put(mark.first, mark.last, lines.pop())
        if gloss := fields.get("gloss"):
            text.put(gloss.first, gloss.last, *lines)
        else:
            above = fields.get("morphemes", fields["text"]).last
            text.put(above, None, text.get(above), *lines)
    return text.encoded()


def _aligned(glosses: list[str], fields: dict[str, _Field], edited: EditedText) -> str:
    """The glosses, each under its word. A column that is too narrow is widened in every line."""
    text, morphemes = fields["text"], fields.get("morphemes", fields["text"])
    if not text.cells(text, len):
        return " ".join(glosses)
    width = next((width for width in _WIDTHS if morphemes.cells(text, width)), len)
    old = [following - start for start, following in pairwise(text.starts(width))]
    new = [max(size, width(gloss) + 1) for size, gloss in zip(old, glosses, strict=False)]

    def line_of(cells: list[str]) -> str:
        padded = zip(cells, [*new, 0], strict=True)
        return "".join(cell + " " * (size - width(cell)) for cell, size in padded).rstrip()

    for field in (text, morphemes, fields.get("ps", text)) if new != old else ():
        if cells := field.cells(text, width):
            edited.put(field.first, None, f"\\{field.marker} {line_of(cells)}")
    return line_of(glosses)
