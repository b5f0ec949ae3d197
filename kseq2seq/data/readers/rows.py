"""Lines of TSV, CSV or JSON Lines as rows of cells."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

SAMPLE_SIZE = 200
"""How many lines at the top of a table decide how it is read."""

JSON_OBJECTS, JSON_ARRAYS = "JSON Lines of objects", "JSON Lines of arrays"


class Row(NamedTuple):
    """The cells of a row, and the line that it starts on."""

    line: int
    cells: list[Any]
    """Text; in JSON Lines also other values, which are refused if their column is chosen."""


def split_rows(lines: Iterator[str], name: str, delimiter: str | None) -> tuple[str, Iterator[Row]]:
    """The format, in words, and the rows that are not blank. JSON keys become a first row."""
    sample = list(islice(lines, SAMPLE_SIZE))
    lines = chain(sample, lines)
    sample = [line for line in sample if line.strip()]
    if delimiter is None and sample and _is_json(sample[0], name):
        kind = JSON_OBJECTS if sample[0].lstrip().startswith("{") else JSON_ARRAYS
        return kind, _json_rows(lines, name)
    delimiter = delimiter or _choose_delimiter(sample, name)
    rows: Iterator[Row]
    if len(delimiter) > 1 or (delimiter == "\t" and not _all_quoted(sample)):
        rows = (Row(n, line.split(delimiter)) for n, line in enumerate(lines, 1))
    else:
        rows = _csv_rows(lines, name, delimiter)
    stripped = (Row(line, [cell.strip() for cell in cells]) for line, cells in rows)
    return f"separated by {delimiter!r}", (row for row in stripped if any(row.cells))


def _choose_delimiter(sample: list[str], name: str) -> str:
    """A tab if half the lines have one; else whichever of `,;|` gives most rows of one width."""
    if 2 * sum("\t" in line for line in sample) >= len(sample):
        return "\t"
    shares = {delimiter: _regularity(sample, delimiter) for delimiter in ",;|"}
    (best, most), (second, next_most) = sorted(shares.items(), key=lambda item: -item[1])[:2]
    if not most:
        raise ValueError(
            f"{name} has one column: no tab, comma, semicolon or bar separates its lines, such as "
            f"{sample[0]!r:.60}. Name the separator with `delimiter`, or give two aligned files."
        )
    if most == next_most:
        raise ValueError(
            f"Both {best!r} and {second!r} could separate the columns of {name}. "
            "Choose with `delimiter`."
        )
    return best


def _regularity(sample: list[str], delimiter: str) -> float:
    """The share of rows that have the commonest width above one."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(map(len, csv.reader(sample, delimiter=delimiter, skipinitialspace=True)))
    return max((n / widths.total() for width, n in widths.items() if width > 1), default=0)


def _all_quoted(sample: list[str]) -> bool:
    cells = [cell for line in sample for cell in line.split("\t") if cell and not cell.isdigit()]
    return all(re.fullmatch(r'"([^"]|"")*"', cell) for cell in cells)


def _csv_rows(lines: Iterable[str], name: str, delimiter: str) -> Iterator[Row]:
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield Row(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {start:,}: not valid CSV ({error}). A cell with quotes or line breaks "
            'must be wrapped in quotes, and those inside it doubled: "She said ""hi"".".'
        ) from None


def _is_json(line: str, name: str) -> bool:
    if name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json")):
        return True
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line), dict | list)
    return False


def _json_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    keys = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(line, parse_int=str, parse_float=str)
        if not isinstance(record, dict | list):
            raise ValueError(
                f"{name}, line {number:,}: not a JSON object or array. JSON Lines has a whole "
                'pair on each line, such as {"source": "Hi.", "target": "안녕."}.'
            )
        if isinstance(record, dict):
            if keys is None:
                keys = list(record)
                yield Row(number, keys)
            record = [record.get(key, ...) for key in keys]
        cells = ["" if cell is None else cell for cell in record]
        yield Row(number, [cell.strip() if isinstance(cell, str) else cell for cell in cells])
