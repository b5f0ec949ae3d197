"""A table of pairs as a corpus: its format, its header, its columns, and then each row."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from kseq2seq import checks
from kseq2seq.checks import FilePath
from kseq2seq.data.corpus import SURROGATE, Corpus, NumberedPair
from kseq2seq.data.readers import lexicon
from kseq2seq.data.readers.columns import choose_columns, find_telling_column
from kseq2seq.data.readers.delimited import open_delimited
from kseq2seq.data.readers.files import MAX_LINE_LENGTH, TextFile
from kseq2seq.data.readers.header import Header, find_header
from kseq2seq.data.readers.json_records import is_json, open_json
from kseq2seq.data.readers.reader import Reader
from kseq2seq.data.readers.rows import SAMPLE_SIZE, Row, Table, column
from kseq2seq.data.readers.tmx import is_xml, open_tmx

_LARGE_SAMPLE_SIZE = 5000
"""How many rows are searched for equal sources, which lie far apart in a shuffled file."""


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str] | Sequence[int] | None = None,
    features: str | int | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    """Reads TSV, CSV, JSON, JSON Lines, TMX or a pronouncing dictionary, plain or `.gz`.

    `corpus.origin` says what was chosen, and `corpus.notes` which choices were uncertain.

    Args:
        path: The file, or `"-"` for standard input.
        columns: Two names or two 0-based positions, source first. By default the first two; in
            JSON objects, keys with usual names such as `source` and `target` come first. In TMX
            the names are languages.
        features: The name or position of a column of tags, which `;` separates. Each source
            then is its text, a tab, and its tags.
        delimiter: One or more characters. By default a tab if half of the first lines have one,
            and otherwise the comma, semicolon or bar that gives most rows of equal width.
        header: Whether the first row names the columns. By default it does if it holds usual
            names, such as `source` or `Q`, or a word above a column of numbers. Titles above a
            header are skipped.
        quoting: Whether quotes wrap cells, as a spreadsheet writes them, or are part of the text.
            By default they wrap cells in CSV, and in a TSV that shows a spreadsheet's quoting.
        encoding: The file's encoding, which is never guessed.
    """
    reader = open_table(path, columns, features, delimiter, header, quoting, encoding)
    return reader.gather(reader.pairs())


def open_table(
    path: FilePath,
    columns: Sequence[Any] | None,
    features: str | int | None,
    delimiter: str | None,
    header: bool | None,
    quoting: bool | None,
    encoding: str,
) -> Reader:
    """Decides how to read the table, and returns the reader that does so."""
    _check_options(columns, delimiter, header, quoting)
    file = TextFile(path, encoding, reread=True)
    table = _open_format(file, delimiter, quoting)
    top = list(islice(table.rows(), _LARGE_SAMPLE_SIZE))
    if table.names is None:
        found = find_header(top[:SAMPLE_SIZE], [*(columns or ()), features], header, file.name)
    else:
        found = Header(table.names)
    names = found.names

    def is_pair(row: Row) -> bool:
        is_repeated_header = found.is_certain and row.cells == names  # Joined files have these.
        return row.line > found.line and not is_repeated_header

    top = list(filter(is_pair, top))
    if not (sample := top[:SAMPLE_SIZE]):
        raise ValueError(f"{file.name} holds no pairs. Each row needs a source and a target.")
    chosen, tags = choose_columns(columns, features, table, names, sample, file.name)
    read = chosen if tags is None else [*chosen, tags]
    labels = [repr(names[index]) if index < len(names) else str(index) for index in read]
    width = len(names) or Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    source_cells, target_cells = (column(sample, index) for index in chosen)
    is_spelling_first = lexicon.are_pronunciations(source_cells, target_cells)
    is_spelling_second = lexicon.are_pronunciations(target_cells, source_cells)

    def pairs() -> Iterator[NumberedPair]:
        for row in filter(is_pair, table.rows()):
            # No separator can stray in JSON, so there the choice of `columns` settles the matter.
            if len(row.cells) != width and (table.delimiter or columns is None):
                _check_width(row, width, table, file.name)
            source = _text(row, chosen[0], labels[0], table, file.name)
            target = _text(row, chosen[1], labels[1], table, file.name)
            if is_spelling_first:
                source = lexicon.without_variant_mark(source)
            elif is_spelling_second:
                target = lexicon.without_variant_mark(target)
            if tags is not None:
                source = (
                    source.replace("\t", " ") + "\t" + _text(row, tags, labels[2], table, file.name)
                )
            yield row.line, source, target

    if tags is None and (telling := find_telling_column(top, chosen)) is not None:
        label = repr(names[telling]) if telling < len(names) else telling
        warnings.warn(
            f"In {file.name}, column {label} (such as {top[0].cells[telling]!r:.40}) tells equal "
            "sources apart, but it is not read, so a model cannot know which target is meant. "
            f"If it should know, pass features={label} (--features {label}).",
            stacklevel=3,
        )
    notes = found.notes + table.notes
    if table.names and not (columns or table.are_sides_named):
        notes += (
            f"In {file.name}, {labels[0]} was taken for the source and {labels[1]} for the target "
            "because of their order in the file. To choose otherwise, pass `columns` (--columns).",
        )
    layout = f"{table.description}, {'with a' if names else 'no'} header"
    reading = {
        "files": [str(path)],
        "format": table.format,
        "delimiter": table.delimiter,
        "header": bool(names),
        "columns": chosen,
        "column_names": [names[index] for index in chosen] if max(chosen) < len(names) else None,
        **({} if tags is None else {"features": tags}),
        "quoting": table.quoting,
        "encoding": encoding,
        "swapped": False,
    }
    shown = " and ".join(labels[:2]) + "".join(f", tags in {label}" for label in labels[2:])
    origin = f"{file.name} ({layout}, columns {shown})"
    return Reader(pairs, origin, reading, notes)


def _check_options(columns: Any, delimiter: Any, header: Any, quoting: Any) -> None:
    checks.choice("header", header, (None, True, False))
    checks.choice("quoting", quoting, (None, True, False))
    if delimiter is not None and not (isinstance(delimiter, str) and delimiter.strip('\r\n"')):
        raise ValueError(f"`delimiter` must be one or more characters; got {delimiter!r}.")
    if quoting and delimiter and len(delimiter) > 1:
        raise ValueError(f"`quoting` needs a `delimiter` of one character; got {delimiter!r}.")
    if columns is None:
        return
    is_pair = isinstance(columns, list | tuple) and len(columns) == 2
    if not (is_pair and {type(column) for column in columns} in ({str}, {int})):
        raise ValueError(f"`columns` must be two names or two 0-based positions; got {columns!r}.")
    if isinstance(columns[0], str) and header is False:
        raise ValueError(
            "`columns` holds names, which needs a header. Give positions, or leave out "
            "header=False (--no-header)."
        )


def _open_format(file: TextFile, delimiter: str | None, quoting: bool | None) -> Table:
    """The file as rows, in the format that its name or its first lines show."""
    first_line = next(filter(str.strip, file.pieces()), "")
    if delimiter is None and is_xml(file, first_line):
        return open_tmx(file)
    if delimiter is None and first_line and is_json(file, first_line):
        return open_json(file, first_line)
    sample = [line for line in islice(file.lines(), SAMPLE_SIZE) if line.strip()]
    may_be_spaces = not (delimiter or "").strip(" ")
    if may_be_spaces and not quoting and lexicon.is_lexicon(sample):
        return lexicon.open_lexicon(file)
    return open_delimited(file, sample, delimiter, quoting)


def _check_width(row: Row, width: int, table: Table, name: str) -> None:
    """Refuses a row whose cells may have moved to other columns."""
    if any(row.cells[width:]):
        raise ValueError(
            f"{name}, line {row.line:,}: {len(row.cells)} cells where the table has {width} "
            f"({table.description}). Take out a stray separator, or in CSV quote its text. If "
            "only some rows have a further column, name every column in a header."
        )
    if table.delimiter == "\t" and not table.quoting and re.fullmatch('"[^"]*', row.cells[-1]):
        raise ValueError(
            f"{name}, line {row.line:,}: a quoted cell goes on in the next line. Take the line "
            "break out, or if a spreadsheet saved the file, pass quoting=True (--quoting)."
        )


def _text(row: Row, index: int, label: str, table: Table, name: str) -> str:
    """The text in one of the row's chosen columns."""
    cell = row.cells[index] if index < len(row.cells) else ...
    remedy = "Mend or delete the line"
    if not isinstance(cell, str):
        fault = "is missing" if cell is ... else f"holds {cell!r:.40}, not text"
        remedy += ", or choose with `columns`" + " and `delimiter`" * bool(table.delimiter)
    elif len(cell) > MAX_LINE_LENGTH:
        fault = f"is longer than the limit of {MAX_LINE_LENGTH:,} characters"
    elif not table.delimiter and (half := SURROGATE.search(cell)):  # Only an escape can spell one.
        fault = f"holds {half[0]!a}, which is half of a character, as when an emoji is cut in two"
    else:
        return cell
    raise ValueError(
        f"{name}, line {row.line:,}: column {label} {fault} ({table.description}). {remedy}."
    )
