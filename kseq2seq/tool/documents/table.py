"""A table of pairs as a corpus: its format, its header, its columns, and then each row."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice, product
from statistics import mode
from typing import Any, NamedTuple

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.pairs.corpus import SURROGATE, Corpus, NumberedPair, from_two_columns
from kseq2seq.tool.documents import (
    anki,
    catalogue,
    conllu,
    interlinear,
    json_records,
    lexicon,
    subtitles,
    translation_memory,
)
from kseq2seq.tool.documents.apostrophes import without_apostrophes
from kseq2seq.tool.documents.columns import Columns, choose_columns
from kseq2seq.tool.documents.delimited import one_column_error, open_delimited, share_of_equal_rows
from kseq2seq.tool.documents.files import MAX_LINE_LENGTH, SAMPLE_SIZE, TextFile
from kseq2seq.tool.documents.header import key_of, with_header
from kseq2seq.tool.documents.marks import is_review, judged, with_marks
from kseq2seq.tool.documents.morphology import (
    are_tags,
    forms_in,
    is_paralex,
    separated,
    tags_of_cell,
)
from kseq2seq.tool.documents.paradigms import find_paradigms, lengthened
from kseq2seq.tool.documents.reader import Reader, Row, Table, column
from kseq2seq.tool.documents.workbook import open_workbook

_LARGE_SAMPLE_SIZE = 5000
"""How many rows are searched for equal sources, which lie far apart in a shuffled file."""

Features = str | int | Sequence[str | int] | None
"""The name or position of a column of tags, or a list of several."""

Entry = tuple[Row, list[str], list[str]]
"""A row, its sources with their tags, and its targets. A dictionary's cell may hold several."""


class LayoutOptions(NamedTuple):
    """The options of `read_table` that say how a table is laid out. None leaves one to the file."""

    columns: Any = None
    features: Any = None
    delimiter: str | None = None
    header: bool | None = None
    quoting: bool | None = None
    paradigms: bool | None = None

    def checked(self) -> "LayoutOptions":
        """The same options, with `features` as a list."""
        columns, features, delimiter, header, quoting, paradigms = self
        if isinstance(features, str) or not isinstance(features, Sequence):
            features = [] if features is None else [features]
        if wrong := [column for column in features if type(column) not in (str, int)]:
            raise ValueError(f"`features` must be a name or a 0-based position; got {wrong[0]!r}.")
        for name in ("header", "quoting", "paradigms"):
            checks.choice(name, getattr(self, name), (None, True, False))
        if delimiter is not None and not (isinstance(delimiter, str) and delimiter.strip('\r\n"')):
            raise ValueError(f"`delimiter` must be one or more characters; got {delimiter!r}.")
        if quoting and delimiter and len(delimiter) > 1:
            raise ValueError(f"`quoting` needs a `delimiter` of one character; got {delimiter!r}.")
        given = columns if isinstance(columns, list | tuple) else ()
        kinds, is_enough = {*map(type, given)}, len(given) == 2 or (paradigms and len(given) > 2)
        if columns is not None and not (is_enough and kinds in ({str}, {int})):
            raise ValueError(f"`columns` must be two names or two positions; got {columns!r}.")
        if kinds == {str} and header is False:
            raise ValueError(
                "`columns` holds names, which needs a header. Give positions, or leave out "
                "`header=False`."
            )
        return self._replace(features=features)


class Layout(NamedTuple):
    """A table below its header, and the columns that are read of it."""

    table: Table
    columns: Columns
    entries: Callable[[], Iterator[Entry]]
    """Each call starts a pass over the rows, marked or not."""
    stored: tuple[Table, Columns]
    """The table and its columns as the file has them. Only a wide table's differ from the above."""

    @property
    def is_wide(self) -> bool:
        """Whether the file has a column for each cell of a paradigm."""
        return self.stored[0] is not self.table


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str] | Sequence[int] | None = None,
    features: Features = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    paradigms: bool | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    """Reads a file of pairs, plain or `.gz`.

    It may be TSV, CSV, a workbook, JSON or JSON Lines of records or chats, TMX, XLIFF, a gettext
    catalogue, CoNLL-U, interlinear text, Anki's notes or a pronouncing dictionary.

    `corpus.origin` says what was chosen, and `corpus.notes` which choices were uncertain.

    Args:
        path: The file, or `"-"` for standard input.
        columns: Two names or two 0-based positions, source first. By default the first two; in
            JSON objects, keys with usual names such as `source` and `target` come first. In TMX
            and XLIFF the names are languages.
        features: The name or position of a column of tags, which `;` separates, or a list of such
            columns. Each source then is its text, a tab, and its tags. Unless `columns` is given,
            UniMorph's tags or Leipzig's glosses in column 1 or 2 are found without it.
        delimiter: One or more characters. By default a tab or `|||` if half of the first lines
            have it, and otherwise the comma, semicolon or bar that gives most rows of equal width.
        header: Whether the first row names the columns. By default it does if it holds usual
            names, such as `source` or `Q`, or a word above a column of numbers. Titles above a
            header are skipped.
        quoting: Whether quotes wrap cells, as a spreadsheet writes them, or are part of the text.
            By default they wrap cells in CSV, and in a TSV that shows a spreadsheet's quoting.
        paradigms: Whether the table is wide: a column of lemmas, and one for each cell, whose
            header gives its tags. By default it is if headers such as `PRS.1SG` make that plain.
            With True, `columns` may name the lemma's column and then any number of cells.
        encoding: The file's encoding, which is never guessed. XML and workbooks name their own.
    """
    options = LayoutOptions(columns, features, delimiter, header, quoting, paradigms)
    reader = open_table(path, options, encoding)
    return reader.gather(reader.pairs())


def read_if_path(pairs: Any) -> Any:
    """The table at a path, or `(sources, targets)`, as a corpus. Anything else passes unchanged."""
    return read_table(pairs) if isinstance(pairs, str | os.PathLike) else from_two_columns(pairs)


def read_entries(
    path: FilePath, encoding: str = "utf-8", most: int | None = None, **layout: Any
) -> Corpus:
    """A table in which every pair counts: a glossary, a memory or corrections.

    A first row that may be a pair is kept as one. A further column of text may be the corrected
    target, so `columns` must then choose.

    Reading stops after `most` pairs. The `layout` is that of `read_table`.
    """
    reader = open_table(path, LayoutOptions(**layout), encoding, are_entries=True)
    return reader.gather(islice(reader.pairs(), most))


def open_table(
    path: FilePath, options: LayoutOptions, encoding: str, are_entries: bool = False
) -> Reader:
    """Decides how to read the table, and returns the reader that does so.

    `are_entries` asks for the stricter rules of `read_entries`.
    """
    options = options.checked()
    file = TextFile(path, encoding, reread=True)
    found = lay_out(open_format(file, options), options, are_entries)
    table, (sides, tags, notes) = found.stored

    names, shown = table.names, " and ".join(map(table.label, sides))
    if found.is_wide:
        lemma, first, last = (table.label(sides[index]) for index in (0, 1, -1))
        shown = f"{lemma} and {len(sides) - 1} cells from {first} to {last}"
    if tags:
        shown += f", tags in {' and '.join(map(table.label, tags))}"
    layout = f"{table.description}, {'with a' if names else 'no'} header, columns {shown}"
    reading: dict[str, Any] = {
        "files": [str(path)],
        "format": table.format,
        "delimiter": table.delimiter or options.delimiter,
        "header": bool(names),
        "columns": sides,
        "column_names": [names[index] for index in sides] if max(sides) < len(names) else None,
        "quoting": table.quoting,
        "encoding": encoding,
        "swapped": False,
    }
    if found.is_wide:  # Its headers are tags, even if no column holds any.
        reading |= {"paradigms": True, "features": tags}
    elif tags:
        reading["features"] = tags[0] if len(tags) == 1 else tags
    if tags and max(tags) < len(names):
        reading["feature_names"] = [names[index] for index in tags]
    with suppress(ValueError, IndexError):  # Most formats name no languages.
        reading["languages"] = checks.languages([table.languages[index] for index in sides])
    left_out: tuple[str, ...] = ()

    def pairs() -> Iterator[NumberedPair]:
        nonlocal left_out
        marked = total = 0
        for row, sources, targets in found.entries():
            marked, total = marked + row.is_marked, total + 1
            # In a wide table, a blank is no entry that someone has forgotten to finish.
            if not (row.is_marked or (are_entries and found.is_wide and targets == [""])):
                yield from ((row.line, *pair) for pair in product(sources, targets))
        if marked:
            left_out = (
                f"In {file.name}, rows that are untranslated or still marked for review were left "
                f"out: {marked:,}. Clearing a row's mark approves it.",
            )
        if marked == total and not are_entries:
            remedy = left_out[0] if marked else "All its cells are marked as not existing."
            raise ValueError(f"{file.name} holds no pairs. {remedy}")

    return Reader(pairs, f"{file.name} ({layout})", reading, table.notes + notes, lambda: left_out)


def lay_out(table: Table, options: LayoutOptions, are_entries: bool = False) -> Layout:
    """Finds the table's header, its marks and its columns."""
    columns, features, _, header, _, paradigms = options
    wanted = [*(columns or ()), *features]
    if paradigms and not (table.is_grid and (table.names or header is not False)):
        raise ValueError(f"`paradigms` needs a table with a header, and {table.name} is none.")
    headed = with_header(table, wanted, header, are_entries and not columns)
    table = with_header(table, wanted, True) if paradigms and not headed.names else headed
    if table.is_grid:
        table = without_apostrophes(with_marks(table, wanted))
    keys = [*map(key_of, table.names)]
    if is_review(table.names) and not columns:
        columns, features = ["source", "target"], features or [*{"tags"} & {*table.names}]
    elif is_paralex(keys) and not columns:
        form = next((x for x in ("orth_form", "phon_form") if x in keys), "form")
        columns, features = ["lexeme", form], features or ["cell"]
    top = _first_rows(table)
    # Only a separator can stray. Without one, whoever chooses `columns` may ignore further cells.
    if table.delimiter or columns is None:
        width = len(table.names) or mode(len(row.cells) for row in top[:SAMPLE_SIZE])
        table = table.mapped(partial(_checked_width, table, width))

    may_be_wide = table.is_grid and paradigms is not False
    if may_be_wide and (wide := find_paradigms(table, top, columns, features, bool(paradigms))):
        stored, (table, chosen) = (table, wide), lengthened(table, wide)
        top = [*islice((row for row in table.rows() if row.cells[1]), SAMPLE_SIZE)]
    else:
        stored = table, (chosen := choose_columns(table, top, columns, features, are_entries))
    return Layout(table, chosen, partial(_entries, table, chosen, top[:SAMPLE_SIZE]), stored)


def _entries(table: Table, chosen: Columns, sample: list[Row]) -> Iterator[Entry]:
    """One pass over the table."""
    keys = [*map(key_of, table.names)]
    cell_column = keys.index("cell") if is_paralex(keys) else None
    has_forms = any(i == cell_column or are_tags(column(sample, i)) for i in chosen.tags)
    splitters = {i: cache(tags_of_cell if i == cell_column else separated) for i in chosen.tags}
    sources, targets = (column(sample, index) for index in chosen.sides)
    read_source = lexicon.find_entry_reader(sources, targets)
    read_target = lexicon.find_entry_reader(targets, sources)
    source_column, target_column = chosen.sides
    for row in table.rows():
        if row.mark:
            row = judged(table, row, [target_column, source_column, *chosen.tags])
        sources = read_source(_text(table, row, source_column))
        is_absent = row.cells[target_column : target_column + 1] == [...]  # JSON without that key.
        targets = read_target("" if is_absent else _text(table, row, target_column))
        if has_forms and table.is_grid:
            targets = [form for text in targets for form in forms_in(text, sources[0])]
        if not targets:  # The paradigm has no such cell.
            continue
        if chosen.tags:
            cells = (split(_text(table, row, index)) for index, split in splitters.items())
            tags = ";".join(filter(None, cells))
            tags = tags.replace("|", ";") if table.format == "conllu" else tags
            sources = [source.replace("\t", " ") + "\t" + tags for source in sources]
        yield row, sources, targets


def open_format(file: TextFile, options: LayoutOptions) -> Table:
    """The file as rows, in the format that its name or its first lines show."""
    columns, features, delimiter, _, quoting, _ = options
    if delimiter is None:
        if file.is_workbook():
            return open_workbook(file)
        if translation_memory.is_xml(file):
            return translation_memory.open_xml(file)
        if json_records.is_json(file):
            return json_records.open_json(file, columns)
        if catalogue.is_catalogue(file):
            return catalogue.open_catalogue(file)
        if conllu.is_treebank(file):
            return conllu.open_treebank(file)
        if anki.is_anki(file):
            return anki.open_anki(file, quoting)
        if interlinear.is_interlinear(file):
            return interlinear.open_interlinear(file)
        if subtitles.is_subtitles(file):
            return subtitles.open_subtitles(file)
    if not (delimiter or "").strip(" ") and not quoting:
        # Whoever names further columns means the cells between the tabs, as they stand.
        allow_tabs = not features and {*(columns or ())} <= {0, 1}
        # Where spaces give rows of many widths, all that follows the first word is its target.
        is_ragged = delimiter == " " and 0 < share_of_equal_rows(file.sample, " ") < 0.9
        if dictionary := lexicon.open_lexicon(file, allow_tabs, is_ragged and allow_tabs):
            return dictionary
    return open_delimited(file, delimiter, quoting)


def _first_rows(table: Table) -> list[Row]:
    """The rows that show what the columns hold. A file that is no table of pairs is refused."""
    top = table.first_rows(_LARGE_SAMPLE_SIZE)
    name, sample = table.name, top[:SAMPLE_SIZE]
    if not sample:
        remedy = " ".join(table.notes) or "Each row needs a source and a target."
        raise ValueError(f"{name} holds no pairs. {remedy}")
    if table.format in ("json", "jsonl") and len(table.names) == 1:
        raise one_column_error(name, f"the record on line {sample[0].line:,} has only one key")
    lone = [row.line for row in sample if len(row.cells) < 2]
    # Many lines of plain text have a comma, so few may lack it. A tab is better evidence, and in
    # a file that is named as TSV one is enough, since editors strip the tab before a blank target.
    share = 0.1 if table.delimiter in (",", ";", "|") else 0.5
    is_tsv = table.delimiter == "\t" and name.lower().endswith((".tsv", ".tsv.gz"))
    if len(lone) > (len(sample) - 1 if is_tsv else len(sample) * share):
        evidence = f"{len(lone)} of its first {len(sample)} rows, such as line {lone[0]:,}, have"
        raise one_column_error(name, f"{evidence} no second cell ({table.description})")
    # A title, or a source without its target, says nothing about what the columns hold.
    top = [row for row in top if row.may_be_pair or table.sides] or top
    # Nor does one with only its tags or a note, so the rows that have their target go first.
    needed = 3 if are_tags([*filter(None, column(top[:SAMPLE_SIZE], 1))]) else 2
    return sorted(top, key=lambda row: not all(row.cells[:needed]))


def _checked_width(table: Table, width: int, row: Row) -> Row:
    """Refuses a row whose cells may have moved to other columns."""
    if len(row.cells) == width:
        return row
    if any(row.cells[width:]):
        raise ValueError(
            f"{table.name}, line {row.line:,}: {len(row.cells)} cells where the table has {width} "
            f"({table.description}). Take out a stray separator, or in CSV quote its text. If "
            "only some rows have a further column, name every column in a header."
        )
    if table.delimiter == "\t" and not table.quoting and re.fullmatch('"[^"]*', row.cells[-1]):
        raise ValueError(
            f"{table.name}, line {row.line:,}: a quoted cell goes on in the next line. Take the "
            "line break out, or if a spreadsheet saved the file, pass `quoting=True`."
        )
    return row


def _text(table: Table, row: Row, index: int) -> str:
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
    place = f"{table.name}, line {row.line:,}: column {table.label(index)}"
    raise ValueError(f"{place} {fault} ({table.description}). {remedy}.")
