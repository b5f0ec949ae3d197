"""A table of pairs as a corpus: which row is the header, and which columns are meant."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from kseq2seq import checks
from kseq2seq.checks import FilePath
from kseq2seq.data.corpus import Corpus, NumberedPair, canonical, gather
from kseq2seq.data.readers.lines import read_lines
from kseq2seq.data.readers.rows import JSON_OBJECTS, SAMPLE_SIZE, Row, split_rows

_SOURCE_NAMES = "source|src|input|question|q|prompt|query|request|original|질문|원문|입력"
_TARGET_NAMES = "target|tgt|trg|output|answer|a|response|reply|completion|답변|대답|번역문|출력"
_ID_NAMES = "id|idx|index|no|번호"
_OTHER_NAMES = (
    "text|sentence|phrase|word|spelling|graphemes?|phonemes?|phones|pronunciation|ipa|translation|"
    "reference|label|user|bot|col|column|lang|language|en|eng|english|ko|kor|kr|korean|de|deu|"
    "german|fr|fra|french|es|spa|spanish|ja|jpn|japanese|zh|chinese|ru|russian|pt|portuguese|"
    "it|italian|nl|dutch|vi|vietnamese|ar|arabic|hindi|turkish|polish|article|summary|headline|"
    "correct|incorrect|corrected|한국어|영어|일본어|중국어|한글|번역|문장|단어|발음|답"
)
_NAME = f"({_SOURCE_NAMES}|{_TARGET_NAMES}|{_ID_NAMES}|{_OTHER_NAMES})s?"
_COLUMN_NAME = re.compile(rf"(# ?)?{_NAME}([ _./-]?({_NAME}|\d+)){{0,2}}( ?\(.*\))?")
_SYLLABLES = re.compile(r"[a-z]{1,2}( [a-z]{1,2})+")  # Sounds, though each part is a name.
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*")
_ID = re.compile(rf"{_NUMBER.pattern}|[A-Za-z_:-]+\d[\w:-]*|[0-9a-f-]{{16,}}")


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str] | Sequence[int] | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    """Reads TSV, CSV or JSON Lines, plain or `.gz`. `corpus.origin` says what was chosen.

    Args:
        path: The file.
        columns: Two names or two 0-based positions, source first. By default the first two; in
            JSON objects, keys with usual names such as `source` and `target` come first.
        delimiter: One or more characters. By default a tab if half of the first lines have one,
            and otherwise the comma, semicolon or bar that gives most rows of equal width.
        header: Whether the first row names the columns. By default it does if it holds usual
            names, such as `source` or `Q`, or a word above a column of numbers. Titles above a
            header are skipped.
        encoding: The file's encoding, which is never guessed.
    """
    return gather(*open_table(path, columns, delimiter, header, encoding))


def open_table(
    path: FilePath,
    columns: Sequence[Any] | None,
    delimiter: str | None,
    header: bool | None,
    encoding: str,
) -> tuple[str, Iterator[NumberedPair]]:
    """How the table is read, in words, and its pairs as they are read."""
    _check_options(columns, delimiter, header)
    name = str(path)
    kind, rows = split_rows(read_lines(path, encoding), name, delimiter)
    sample = list(islice(rows, SAMPLE_SIZE))
    if kind == JSON_OBJECTS:
        names, sample = sample[0].cells, sample[1:]
    else:
        names, sample = _take_header(sample, columns, header)
    if not sample:
        raise ValueError(f"{name} holds no pairs. Each row needs a source and a target.")
    if kind == JSON_OBJECTS and columns is None:
        columns = _named_sides([*map(_key, names)])  # The order of keys means nothing.
    chosen = _choose_columns(columns, names, sample, name)
    width = len(names) or Counter(len(row.cells) for row in sample).most_common(1)[0][0]

    def pairs() -> Iterator[NumberedPair]:
        for row in chain(sample, rows):
            if names and row.cells == names and kind != JSON_OBJECTS:
                continue  # Joined files repeat their header.
            if any(row.cells[width:]) and (columns is None or kind == "separated by ','"):
                raise ValueError(
                    f"{name}, line {row.line:,}: {len(row.cells)} cells where the table has "
                    f"{width} ({kind}). Is there a stray separator? In CSV, quote such a text."
                )
            if len(row.cells) < width and "\\t" in kind and re.fullmatch('"[^"]*', row.cells[-1]):
                raise ValueError(
                    f"{name}, line {row.line:,}: a quoted cell goes on in the next line, which "
                    "only CSV allows. Take the line break out, or save the table as CSV."
                )
            source, target = (_cell(row, index, names, name, kind) for index in chosen)
            yield row.line, source, target

    labels = " and ".join(repr(names[i]) if i < len(names) else str(i) for i in chosen)
    layout = f"{kind}, {'with a' if names else 'no'} header, columns {labels}"
    return f"{name} ({layout})", pairs()


def _check_options(columns: Any, delimiter: Any, header: Any) -> None:
    checks.choice("header", header, (None, True, False))
    if delimiter is not None and not (isinstance(delimiter, str) and delimiter.strip('\r\n"')):
        raise ValueError(f"`delimiter` must be one or more characters; got {delimiter!r}.")
    if columns is None:
        return
    is_pair = isinstance(columns, list | tuple) and len(columns) == 2
    if not (is_pair and {type(column) for column in columns} in ({str}, {int})):
        raise ValueError(f"`columns` must be two names or two 0-based positions; got {columns!r}.")
    if isinstance(columns[0], str) and header is False:
        raise ValueError("`columns` holds names, which needs a header; drop `header=False`.")


def _take_header(
    sample: list[Row], columns: Sequence[Any] | None, header: bool | None
) -> tuple[list[str], list[Row]]:
    """The column names, if there are any, and the rows below them."""
    if header is False:
        return [], sample
    wanted = {_key(column) for column in columns or () if isinstance(column, str)}
    for index, row in enumerate(sample[:10]):
        keys = [_key(cell) for cell in row.cells]
        if wanted and wanted <= set(keys):
            return row.cells, sample[index + 1 :]
        if sum(map(bool, keys)) > 1 and not wanted:  # A title fills one cell.
            below = sample[index + 1 :]
            if header or _holds_usual_names(keys) or _tops_numbers(keys, below):
                return row.cells, below
            if len(keys) == len(sample[-1].cells) and all(keys[:2]):  # Else it may be a title too.
                break
    if sample and (wanted or header):
        return sample[0].cells, sample[1:]
    return [], sample


def _holds_usual_names(keys: list[str]) -> bool:
    names = {key for key in keys if _COLUMN_NAME.fullmatch(key) and not _SYLLABLES.fullmatch(key)}
    return len(names) >= 2


def _tops_numbers(keys: list[str], below: list[Row]) -> bool:
    return len(below) >= 2 and any(
        _holds_only(_NUMBER, below, index) and not re.search(r"\d", key) and (key or index == 0)
        for index, key in enumerate(keys)
    )


def _holds_only(pattern: re.Pattern[str], rows: list[Row], index: int) -> bool:
    return all(index < len(cells) and pattern.fullmatch(str(cells[index])) for _, cells in rows)


def _choose_columns(
    columns: Sequence[Any] | None, names: list[str], sample: list[Row], name: str
) -> list[int]:
    keys = [_key(cell) for cell in names]
    shown = names or sample[0].cells
    listing = ", ".join(f"{index}: {cell!r:.30}" for index, cell in enumerate(shown[:20]))
    remedy = (
        f"Its columns are {listing}. Choose the source and the target, by name or position, with "
        "`columns` (--columns SOURCE TARGET)."
    )
    if columns is None:
        if doubt := _doubt_about_first_two(keys, sample):
            raise ValueError(f"In {name}, {doubt}. {remedy}")
        return [0, 1]
    if isinstance(columns[0], str):
        for column in columns:
            if (count := keys.count(_key(column))) != 1:
                raise ValueError(f"{name} has {count or 'no'} columns named {column!r}. {remedy}")
        return [keys.index(_key(column)) for column in columns]
    for column in columns:
        if not 0 <= column < max(len(row.cells) for row in sample):
            raise ValueError(f"{name} has no column {column}. {remedy}")
    return list(columns)


def _doubt_about_first_two(keys: list[str], sample: list[Row]) -> str | None:
    """Why the first two columns may not be source and target."""
    filled = [
        i for i in range(len(sample[0].cells)) if any(any(r.cells[i : i + 1]) for r in sample)
    ]
    for index in (0, 1) if filled and filled[-1] > 1 else ():
        if index not in filled:
            return f"column {index} is empty"
        is_named_id = keys[index:] and re.fullmatch(rf"(\w+[ _.-])?({_ID_NAMES})", keys[index])
        if is_named_id or _holds_only(_ID, sample, index):
            return f"column {index} looks like an id, not text"
    if _named_sides(keys) not in (None, [0, 1]):
        return "the header's names say that source and target are not the first two columns"
    return None


def _named_sides(keys: list[str]) -> list[int] | None:
    """The first columns that are named like a source and like a target, if there are both."""
    sides = [
        [index for index, key in enumerate(keys) if re.fullmatch(names, key)]
        for names in (_SOURCE_NAMES, _TARGET_NAMES)
    ]
    return [side[0] for side in sides] if all(sides) else None


def _cell(row: Row, index: int, names: list[str], name: str, kind: str) -> str:
    cell = row.cells[index] if index < len(row.cells) else ...
    if isinstance(cell, str):
        return cell
    column = repr(names[index]) if index < len(names) else index
    fault = "is missing" if cell is ... else f"holds {cell!r:.40}, not text"
    raise ValueError(
        f"{name}, line {row.line:,}: column {column} {fault} ({kind}). "
        "Mend or delete the line, or choose with `columns` and `delimiter`."
    )


def _key(cell: Any) -> str:
    return canonical(str(cell)).casefold()
