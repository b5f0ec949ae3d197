"""Paradigms in a wide table: a row for each word, and a column for each cell.

One step turns such a table into the long one that Paralex would have. Each of its rows knows where
it came from, so all reading and writing is that of the table's own format.

    lemma   PRS.1SG  PRS.2SG          lexeme  form    cell
    hablar  hablo    hablas     →     hablar  hablo   PRS.1SG
                                      hablar  hablas  PRS.2SG
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import median
from typing import Any

from rapidfuzz import fuzz

from kseq2seq.tool.documents.columns import Columns, listing_of, position_of
from kseq2seq.tool.documents.files import SAMPLE_SIZE
from kseq2seq.tool.documents.header import key_of, named_sides
from kseq2seq.tool.documents.marks import judged
from kseq2seq.tool.documents.morphology import LETTER, is_cell_name, tags_of_cell
from kseq2seq.tool.documents.reader import Answer, Row, Table, column

_LEMMA_NAMES = re.compile(
    "lemma|lexeme|infinitive|(head)?word|stem|root|verb|noun|adjective|기본형"
)
_FEATURE_NAMES = re.compile("tense|mood|aspect|voice|polarity")

_LEAST_LIKENESS = 50
"""In per cent of their letters, what a word's forms usually share with its lemma."""


def find_paradigms(
    table: Table,
    top: list[Row],
    columns: Sequence[Any] | None,
    features: Sequence[str | int],
    is_asked: bool,
) -> Columns | None:
    """The columns of a wide table, whose `sides` are the lemma's and then the cells'.

    Unless the user has said that it is wide, the result is None for a table that is plainly not.
    """
    remedy = (
        f"Its columns are {listing_of(table, top)}. Pass `paradigms=True`, and if need be the "
        "lemma's column and then the cells' as `columns`. For pairs, pass `paradigms=False`."
    )
    if not is_asked and (len(table.names or top[0].cells) < 3 or columns):
        return None
    tags = [position_of(table, top, wanted, remedy) for wanted in features]
    sides = [position_of(table, top, wanted, remedy) for wanted in columns or ()]
    others: list[int] = []
    if not sides:
        lemma, named, others = _guess(table, top, tags)
        has_header = table.names or not any(_are_alike(top[:1], lemma, i) for i in others)
        has_pairs = named_sides([*map(key_of, table.names)])
        if is_asked:
            named, others = sorted(named + others), []
        elif has_pairs or (len(named) < 2 and not (len(others) > 2 and has_header)):
            return None
        if len(named) < (1 if is_asked else 2):
            raise ValueError(f"In {table.name}, it is unclear which columns are cells. {remedy}")
        sides = [lemma, *named]

    seen: dict[frozenset[str], int] = {}
    for index in sides[1:]:
        name = "".join(table.names[index : index + 1])
        if not name or seen.setdefault(frozenset(tags_of_cell(name).split(";")), index) != index:
            raise ValueError(
                f"In {table.name}, the header of column {index}, {name!r}, does not tell its cell "
                "from the others. Give each cell all its tags in one row, as in PRS.1SG."
            )
    notes = []
    if others:
        notes.append(
            f"In {table.name}, {' and '.join(map(table.label, others))} may hold forms too, and "
            "were left alone. To read them as cells, pass `paradigms=True`."
        )
    return Columns(sides, tags or _telling_columns(table, top, sides), tuple(notes))


def _guess(table: Table, top: list[Row], tags: list[int]) -> tuple[int, list[int], list[int]]:
    """The lemma's column, the columns that tags name, and the others that look like its forms."""
    sample, width = top[:: 1 + len(top) // SAMPLE_SIZE], len(table.names or top[0].cells)
    free = [i for i in range(width) if i not in {*tags, *table.hidden, table.mark_column}]
    named = [i for i in free if table.names and is_cell_name(table.names[i])]
    unnamed = [i for i in free if i not in named]

    @cache
    def forms_of(lemma: int) -> list[int]:
        return [i for i in free if i != lemma and _are_alike(sample, lemma, i)]

    def merit(lemma: int) -> tuple[bool, bool, int]:
        count = len({*forms_of(lemma)} & {*(named or unnamed)})
        is_called_so = table.names and _LEMMA_NAMES.fullmatch(key_of(table.names[lemma]))
        return count > 0, bool(is_called_so), count

    lemma = max(unnamed[:10], key=merit, default=0)
    if named and not (unnamed and any(merit(lemma))):  # The first cell is the citation form.
        lemma = named.pop(0)
    # A lone tag may be a language's code, as `pl` is. Its column must then show forms.
    if not any(";" in tags_of_cell(table.names[i]) or i in forms_of(lemma) for i in named):
        named = []
    return lemma, named, [index for index in forms_of(lemma) if index in unnamed]


def _are_alike(rows: list[Row], lemma: int, other: int) -> bool:
    """Whether one column holds words that are mostly like those of another."""
    shares = [
        fuzz.ratio(*(unicodedata.normalize("NFD", text.lower()) for text in (word, form)))
        for word, form in zip(column(rows, lemma), column(rows, other), strict=True)
        if word != form and word.count(" ") < 3 and LETTER.search(word) and LETTER.search(form)
    ]
    return bool(shares) and median(shares) >= _LEAST_LIKENESS


def _telling_columns(table: Table, top: list[Row], sides: list[int]) -> list[int]:
    """The columns, such as a tense, whose few values tell the rows of one word apart."""
    keys: list[Any] = column(top, sides[0])
    found = []
    for index in (i for i in range(len(table.names)) if i not in sides):
        values = column(top, index)
        longer = [*zip(keys, values, strict=True)]
        is_telling = 2 * len({*values}) <= len(top) and len({*longer}) > 1.2 * len({*keys})
        if is_telling or _FEATURE_NAMES.fullmatch(key_of(table.names[index])):
            keys = longer
            found.append(index)
    return found


def lengthened(wide: Table, chosen: Columns) -> tuple[Table, Columns]:
    """The table with a row for each cell, and that table's columns.

    Its last column holds all else of the wide row, so that `fill` can check that too.
    """
    (lemma, *cells), width = chosen.sides, len(wide.names)
    rest = [index for index in range(width) if index not in {*chosen.sides, *chosen.tags}]

    def rows() -> Iterator[Row]:
        for row in wide.rows():
            texts = [*row.cells, *[""] * (width - len(row.cells))]
            features = [texts[index] for index in chosen.tags]
            others = repr([texts[index] for index in rest if texts[index] not in ("", ...)])
            for index in cells:
                place = judged(wide, row, [index, lemma, *chosen.tags]) if row.mark else row
                long = [texts[lemma], texts[index], wide.names[index], *features, others]
                yield place._replace(cells=long, mark="", place=row._replace(column=index))

    def write(_: Table, sides: list[int], answers: list[Answer]) -> bytes:
        assert wide.write
        if sides != [0, 1]:
            raise ValueError(f"In {wide.name}, only cells can be filled. Pass `swap=False`.")
        placed = [answer._replace(row=answer.row.place) for answer in answers]
        return wide.write(wide, chosen.sides, placed)

    def fits(row: Row, _: int, text: str) -> bool:
        return not wide.fits or wide.fits(row.place, row.place.column, text)

    names = ["lexeme", "form", "cell", *(wide.names[i] for i in chosen.tags), "others"]
    table = wide._replace(rows=rows, names=names, write=write if wide.write else None, fits=fits)
    return table, Columns([0, 1], [*range(3, len(names) - 1), 2], chosen.notes)
