"""A table of pairs as a corpus: its format, its header, its columns, and then each row."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.data.corpus import SURROGATE, Corpus, NumberedPair
from kseq2seq.data.readers import conllu, json_records, lexicon, translations
from kseq2seq.data.readers.columns import choose_columns, find_tag_column, find_telling_column
from kseq2seq.data.readers.delimited import one_column_error, open_delimited
from kseq2seq.data.readers.files import MAX_LINE_LENGTH, TextFile
from kseq2seq.data.readers.header import Header, find_header
from kseq2seq.data.readers.reader import SAMPLE_SIZE, Reader, Row, Table, column
from kseq2seq.data.readers.workbook import open_workbook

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
    """Reads a file of pairs, plain or `.gz`.

    It may be TSV, CSV, a workbook, JSON or JSON Lines of records or chats, TMX, XLIFF, a gettext
    catalogue, CoNLL-U or a pronouncing dictionary.

    `corpus.origin` says what was chosen, and `corpus.notes` which choices were uncertain.

    Args:
        path: The file, or `"-"` for standard input.
        columns: Two names or two 0-based positions, source first. By default the first two; in
            JSON objects, keys with usual names such as `source` and `target` come first. In TMX
            and XLIFF the names are languages.
        features: The name or position of a column of tags, which `;` separates. Each source
            then is its text, a tab, and its tags. Unless `columns` is given, UniMorph's tags in
            column 1 or 2 are found without it.
        delimiter: One or more characters. By default a tab or `|||` if half of the first lines
            have it, and otherwise the comma, semicolon or bar that gives most rows of equal width.
        header: Whether the first row names the columns. By default it does if it holds usual
            names, such as `source` or `Q`, or a word above a column of numbers. Titles above a
            header are skipped.
        quoting: Whether quotes wrap cells, as a spreadsheet writes them, or are part of the text.
            By default they wrap cells in CSV, and in a TSV that shows a spreadsheet's quoting.
        encoding: The file's encoding, which is never guessed. XML and workbooks name their own.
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
    table = _open_format(file, columns, features, delimiter, quoting)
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
    _check_for_pairs(top[:SAMPLE_SIZE], table, file.name)
    # A title, or a source without its target, says nothing about what the columns hold.
    top = [row for row in top if sum(map(bool, row.cells)) > 1 or table.sides] or top
    sample = top[:SAMPLE_SIZE]
    # Where the format gives each column its meaning, no column can be overlooked.
    is_layout_open = table.format in ("delimited", "workbook", "json", "jsonl")
    may_hide_tags = is_layout_open and columns is None and features is None
    if may_hide_tags:
        features = find_tag_column(sample, table.sides)
    chosen, tags = choose_columns(columns, features, table, names, sample, file.name)
    read = chosen if tags is None else [*chosen, tags]
    labels = [repr(names[index]) if index < len(names) else str(index) for index in read]
    width = len(names) or Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    source_cells, target_cells = (column(sample, index) for index in chosen)
    read_sources = lexicon.find_entry_reader(source_cells, target_cells)
    read_targets = lexicon.find_entry_reader(target_cells, source_cells)

    def pairs() -> Iterator[NumberedPair]:
        for row in filter(is_pair, table.rows()):
            # No separator can stray in JSON, so there the choice of `columns` settles the matter.
            if len(row.cells) != width and (table.delimiter or columns is None):
                _check_width(row, width, table, file.name)
            source = _text(row, chosen[0], labels[0], table, file.name)
            target = _text(row, chosen[1], labels[1], table, file.name)
            for one_source, one_target in product(read_sources(source), read_targets(target)):
                if tags is not None:
                    bundle = _text(row, tags, labels[2], table, file.name)
                    bundle = bundle.replace("|", ";") if table.format == "conllu" else bundle
                    one_source = one_source.replace("\t", " ") + "\t" + bundle
                yield row.line, one_source, one_target

    notes = found.notes + table.notes
    if may_hide_tags and tags is not None:
        notes += (
            f"In {file.name}, column {labels[2]} (such as {column(sample, tags)[0]!r:.40}) was "
            "read as tags. To read two columns without them, pass `columns` (--columns).",
        )
    elif may_hide_tags and (telling := find_telling_column(top, chosen)) is not None:
        label = repr(names[telling]) if telling < len(names) else telling
        raise ValueError(
            f"In {file.name}, column {label} (such as {max(column(top, telling))!r:.40}) tells "
            "equal sources apart, so without it a model cannot know which target is meant. Read "
            f"it as tags with `features` (--features {label}), or leave it out with `columns` "
            f"(--columns {chosen[0]} {chosen[1]})."
        )
    if table.names and not (columns or table.is_direction_known):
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


def _open_format(
    file: TextFile,
    columns: Sequence[Any] | None,
    features: str | int | None,
    delimiter: str | None,
    quoting: bool | None,
) -> Table:
    """The file as rows, in the format that its name or its first lines show."""
    if delimiter is None:
        if file.is_workbook():
            return open_workbook(file)
        if translations.is_xml(file):
            return translations.open_xml(file)
        first_line = next(filter(str.strip, file.pieces()), "")
        if first_line and json_records.is_json(file, first_line):
            return json_records.open_json(file, first_line, columns)
    sample = [line for line in islice(file.lines(), SAMPLE_SIZE) if line.strip()]
    if delimiter is None and translations.is_catalogue(file, sample):
        return translations.open_catalogue(file)
    if delimiter is None and conllu.is_treebank(file, sample):
        return conllu.open_treebank(file)
    if not (delimiter or "").strip(" ") and not quoting:
        # Whoever names further columns means the cells between the tabs, as they stand.
        allow_tabs = features is None and {*(columns or ())} <= {0, 1}
        if dictionary := lexicon.open_lexicon(file, sample, allow_tabs):
            return dictionary
    return open_delimited(file, sample, delimiter, quoting)


def _check_for_pairs(sample: list[Row], table: Table, name: str) -> None:
    """Refuses a file without rows, or with too many rows of one cell to be a table of pairs."""
    if not sample:
        remedy = " ".join(table.notes) or "Each row needs a source and a target."
        raise ValueError(f"{name} holds no pairs. {remedy}")
    lone = [row.line for row in sample if len(row.cells) < 2]
    # Many lines of plain text have a comma, so few may lack it. A tab is better evidence.
    if len(lone) > len(sample) * (0.1 if table.delimiter in (",", ";", "|") else 0.5):
        evidence = f"{len(lone)} of its first {len(sample)} rows, such as line {lone[0]:,}, have"
        raise one_column_error(name, f"{evidence} no second cell ({table.description})")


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
    absent = "" if table.delimiter else ...  # Editors strip the tab before an empty last cell.
    cell = row.cells[index] if index < len(row.cells) else absent
    remedy = "Mend or delete the line"
    if not isinstance(cell, str):
        fault = "is missing" if cell is ... else f"holds {cell!r:.40}, not text"
        remedy += ", or choose with `columns`"
    elif len(cell) > MAX_LINE_LENGTH:
        fault = f"is longer than the limit of {MAX_LINE_LENGTH:,} characters"
    elif not table.delimiter and (half := SURROGATE.search(cell)):  # Only an escape can spell one.
        fault = f"holds {half[0]!a}, which is half of a character, as when an emoji is cut in two"
    else:
        return cell
    raise ValueError(
        f"{name}, line {row.line:,}: column {label} {fault} ({table.description}). {remedy}."
    )
