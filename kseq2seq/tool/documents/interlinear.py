r"""Interlinear text, as pairs of a word and its gloss.

    \t mika tolun
    \g dog sleep-PST
    \machine 0.93

Toolbox calls the first two fields `\tx` and `\ge`. The third is the mark of `fill`.
"""

import re
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.marks import MARK, is_confidence
from kseq2seq.tool.documents.reader import Answer, Row, Table

_GLOSS_MARKERS = {"t": "g", "tx": "ge"}
"""For each marker of a line of words, that of its glosses."""

_MORPHEME_MARKERS = ("m", "mb")
_NO_GLOSS = "***"  # What Toolbox writes under a word that it cannot gloss.


@dataclass
class _Field:
    r"""A line such as `\t mika`, together with any lines without a marker that continue it."""

    marker: str
    first: int
    last: int
    words: list[str]


def is_interlinear(file: TextFile) -> bool:
    """Whether the file begins with a marker, and soon has a line of words."""
    return file.first_line.startswith("\\") and any(re.match(r"\\tx?\s", x) for x in file.sample)


def open_interlinear(file: TextFile) -> Table:
    """A row for each word. A line whose glosses cannot be matched to its words is left out."""
    rows, unmatched = [], []
    for fields in _sentences(file):
        text, gloss = fields["text"], fields.get("gloss")
        glosses = gloss.words if gloss and gloss.words else [""] * len(text.words)
        if len(glosses) != len(text.words):  # Toolbox sets affixes apart, as in `sleep -PST`.
            glosses = re.sub(" (?=[-=])|(?<=[-=]) ", "", " ".join(glosses)).split()
        if len(glosses) != len(text.words):
            unmatched.append(text.first)
            continue
        is_marked = MARK in fields and any(map(is_confidence, fields[MARK].words))
        for index, (word, own) in enumerate(zip(text.words, glosses, strict=True)):
            if is_marked or own != _NO_GLOSS:
                rows.append(Row(text.first, [word, own], is_marked, (fields, index)))
    notes = tuple(
        f"In {file.name}, lines with more or fewer glosses than words were left out: "
        f"{len(unmatched):,}, such as line {line:,}."
        for line in unmatched[:1]
    )
    table = Table(file.name, "interlinear", "interlinear text", rows.__iter__, ["word", "gloss"])
    return table._replace(sides=[0, 1], notes=notes, write=partial(_write, file))


def _sentences(file: TextFile) -> list[dict[str, _Field]]:
    """For each line of words, its fields by their roles: text, morphemes, gloss and the mark."""
    fields: list[_Field] = []
    for number, line in enumerate(file.lines(), 1):
        if line.startswith("\\"):
            marker, *words = line.split()
            fields.append(_Field(marker[1:], number, number, words))
        elif line.strip() and fields and fields[-1].last == number - 1:
            fields[-1].last = number
            fields[-1].words += line.split()
    roles = dict.fromkeys(_GLOSS_MARKERS.values(), "gloss") | {MARK: MARK}
    roles |= dict.fromkeys(_MORPHEME_MARKERS, "morphemes")
    sentences: list[dict[str, _Field]] = []
    for field in fields:
        if field.marker in _GLOSS_MARKERS:
            sentences.append({"text": field})
        elif sentences and field.marker in roles:
            sentences[-1].setdefault(roles[field.marker], field)
    return sentences


def _write(file: TextFile, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
    """A line's mark holds the confidence of its least certain gloss."""
    text = EditedText(file)
    for _, group in groupby(answers, key=lambda answer: answer.row.line):
        own = list(group)
        fields, _ = own[0].row.place
        # A space would part one word's gloss in two. The Leipzig rules put a full stop there.
        gloss_of = {answer.row.place[1]: ".".join(answer.text.split()) for answer in own}
        glosses = [gloss_of.get(index, _NO_GLOSS) for index in range(len(fields["text"].words))]
        marker = (
            fields["gloss"].marker if "gloss" in fields else _GLOSS_MARKERS[fields["text"].marker]
        )
        lines = [
            f"\\{marker} {' '.join(glosses)}",
            f"\\{MARK} {min(a.confidence for a in own):.2f}",
        ]
        if mark := fields.get(MARK):
            text.put(mark.first, mark.last, lines.pop())
        if gloss := fields.get("gloss"):
            text.put(gloss.first, gloss.last, *lines)
        else:
            above = fields.get("morphemes", fields["text"]).last
            text.put(above, None, text.get(above), *lines)
    return text.encoded()
