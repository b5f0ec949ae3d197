"""Treebanks in CoNLL-U, the format of Universal Dependencies, as pairs of a form and its lemma."""

import re
from collections.abc import Iterator
from functools import partial

from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Answer, Row, Table

_COLUMNS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_MARK = "Machine="
_TOKEN = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){5}\t(\d+|_)(\t[^\t]+){3}")


def is_treebank(file: TextFile) -> bool:
    """Whether the file's name or its first lines say that it is CoNLL-U."""
    tokens = [line for line in file.sample if not line.startswith("#")]
    has_blank_field = any("\t_" in line for line in tokens)
    return file.has_suffix(".conllu") or (has_blank_field and all(map(_TOKEN.fullmatch, tokens)))


def open_treebank(file: TextFile) -> Table:
    """A row for each word. A range such as 2-3 and an empty node such as 5.1 are not words."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            cells = [cell.strip() for cell in line.strip().split("\t")]
            if not cells[0] or line.startswith("#"):
                continue
            if len(cells) != len(_COLUMNS):
                raise ValueError(
                    f"{file.name}, line {number:,}: {len(cells)} cells where CoNLL-U has 10. "
                    "Separate them with tabs, and write _ for an empty one."
                )
            # The later parts of a wrongly split word must stay without a lemma.
            if cells[0].isdecimal() and (cells[2], cells[7]) != ("_", "goeswith"):
                # `_` stands for no value, except as a word itself and as that word's lemma.
                kept = 3 if cells[1] == "_" else 2
                values = cells[:kept] + ["" if cell == "_" else cell for cell in cells[kept:]]
                misc = "|".join(_without_mark(values[-1]))
                yield Row(number, [*values[:-1], misc], f"|{_MARK}" in f"|{cells[-1]}")

    return Table(
        file.name, "conllu", "CoNLL-U", rows, _COLUMNS, [1, 2], write=partial(_write, file)
    )


def _without_mark(misc: str) -> list[str]:
    return [item for item in misc.strip().split("|") if item != "_" and not item.startswith(_MARK)]


def _write(file: TextFile, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
    text = EditedText(file)
    for row, _, output, confidence in answers:
        cells = text.get(row.line).split("\t")
        cells[sides[1]] = " ".join(output.split())
        cells[9] = "|".join([*_without_mark(cells[9]), f"{_MARK}{confidence:.2f}"])
        text.put(row.line, None, "\t".join(cells))
    return text.encoded()
