"""What each format is opened as, a `Table` of rows, and the `Reader` of pairs made of that."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from kseq2seq.pairs.corpus import Corpus, NumberedPair, gather
from kseq2seq.tool.documents.files import SAMPLE_SIZE


class Row(NamedTuple):
    """The cells of a row, and the line that it starts on."""

    line: int
    cells: list[Any]
    """Text; in JSON also other values, which are refused if their column is chosen."""
    is_marked: bool = False
    """Whether it is no pair yet, because it waits to be translated or to be reviewed."""
    place: Any = None
    """What its format needs, besides the line, to write into it."""
    is_draft: bool = False
    """Whether its target is a person's although it is marked. `fill` never replaces that."""
    mark: str = ""
    """What a table has in the column of the marks."""
    column: int | None = None
    """The column that an answer belongs in, if the table has several for its targets."""

    @property
    def may_be_pair(self) -> bool:
        """Whether two of its cells are filled. A title fills only one."""
        return sum(map(bool, self.cells)) > 1


class Answer(NamedTuple):
    """An output to write into a row. A row that the document does not have yet has the line 0."""

    row: Row
    source: str
    text: str
    confidence: float


class Table(NamedTuple):
    """A file as rows, before the columns of its pairs are chosen."""

    name: str
    """What messages call the file."""
    format: str
    """The name that `Corpus.reading` gives."""
    description: str
    """The format in words, for messages."""
    rows: Callable[[], Iterator[Row]]
    """Each call starts a pass over the rows that are neither blank nor comments."""
    names: Sequence[str] = ()
    """The columns' names, from the format itself or from a header."""
    sides: list[int] | None = None
    """The columns of the source and the target, if the format itself tells them."""
    is_direction_known: bool = True
    """False if only the order of named columns says which of them is the source."""
    hidden: Sequence[int] = ()
    """The columns that a spreadsheet program does not show."""
    languages: Sequence[str] = ()
    """The columns' language codes, if the format tells them. An unknown one is blank."""
    delimiter: str | None = None
    quoting: bool = False
    notes: tuple[str, ...] = ()
    header_line: int = 0
    """The line of the row that gave the names, if a row did."""
    mark_column: int | None = None
    """The column of `fill`'s marks, if the header names one."""
    has_stress_marks: bool = False
    """Whether an apostrophe that begins a cell is a phonetic sign, as in `'@baUt`."""
    write: Callable[["Table", list[int], list[Answer]], bytes] | None = None
    """From this table, its two sides and some answers, the file with those written and marked."""
    fits: Callable[[Row, int, str], bool] | None = None
    """Whether a row's column can take a text, for a format in which some cannot."""

    @property
    def is_grid(self) -> bool:
        """Whether the user decides what the columns mean. Other formats fix that themselves."""
        return self.format in ("delimited", "workbook", "json", "jsonl")

    def mapped(self, change: Callable[[Row], Row]) -> "Table":
        """The table in which each row has gone through a function."""
        return self._replace(rows=lambda: map(change, self.rows()))

    def first_rows(self, count: int = SAMPLE_SIZE) -> list[Row]:
        """The rows at the top, which decide how the table is read."""
        return [*islice(self.rows(), count)]

    def label(self, index: int) -> str:
        """What messages call a column: its name, or else its position."""
        return repr(self.names[index]) if index < len(self.names) else str(index)


class Reader(NamedTuple):
    """A table or two aligned files whose layout is known. `Corpus` explains the last fields."""

    pairs: Callable[[], Iterator[NumberedPair]]
    """Each call starts a pass from the first pair."""
    origin: str
    reading: dict[str, Any]
    notes: tuple[str, ...] = ()
    notes_of_pass: Callable[[], tuple[str, ...]] = tuple
    """Says how many rows the last whole pass has left out, if it left out any."""

    def gather(self, pairs: Iterable[NumberedPair]) -> Corpus:
        """Some or all of this reader's pairs, as a corpus."""
        corpus = gather(pairs, self.origin, self.reading, self.notes)
        corpus.notes += self.notes_of_pass()
        return corpus


def column(rows: list[Row], index: int) -> list[str]:
    """One cell of each row. It is empty where the row has no text in that column."""
    cells = (row.cells[index] if index < len(row.cells) else "" for row in rows)
    return [cell if isinstance(cell, str) else "" for cell in cells]
