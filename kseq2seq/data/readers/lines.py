"""Text files as lines, and two line-aligned files as a corpus."""

import gzip
import os
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TextIO

from kseq2seq.checks import FilePath
from kseq2seq.data.corpus import Corpus, NumberedPair, gather

MAX_LINE_LENGTH = 100_000
"""In characters."""

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_CHOOSE_ENCODING = (
    "Save it as UTF-8, or name its encoding with the `encoding` option (--encoding), such as "
    "cp949 for Korean Windows, cp1252 for Western Windows, or utf-16."
)


def read_parallel(
    source_path: FilePath, target_path: FilePath, *, encoding: str = "utf-8"
) -> Corpus:
    """Reads two line-aligned files, plain or `.gz`. Line n of each is pair n.

    White space around a line, and blank lines at the end of the files, are dropped.
    """
    return gather(*open_parallel(source_path, target_path, encoding))


def open_parallel(
    source_path: FilePath, target_path: FilePath, encoding: str
) -> tuple[str, Iterator[NumberedPair]]:
    """What the files are, in words, and their pairs as they are read."""
    origin = f"{source_path} and {target_path}"

    def pairs() -> Iterator[NumberedPair]:
        sides = (map(str.strip, read_lines(p, encoding)) for p in (source_path, target_path))
        last = 0
        for number, (source, target) in enumerate(zip_longest(*sides), 1):
            if not (source or target):
                continue
            if source is None or target is None:
                counts = [_count_lines(path, encoding) for path in (source_path, target_path)]
                raise ValueError(
                    f"{source_path} has {counts[0]:,} lines and {target_path} has {counts[1]:,}. "
                    "Aligned files need one line for each pair; look for a lost or broken line."
                )
            yield from ((blank, "", "") for blank in range(last + 1, number))
            yield number, source, target
            last = number
        if not last:
            raise ValueError(f"{origin} are empty. Put a text on each line.")

    return origin, pairs()


def read_lines(path: FilePath | None, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a plain or `.gz` file, or with no path of standard input, without their ends."""
    name = "Standard input" if path is None else path
    suffix = Path(name).suffix.lower()
    if suffix in _SPREADSHEETS:
        raise ValueError(f"{name} is a spreadsheet. Save it as CSV in UTF-8, and pass that file.")
    opener: Any = gzip.open if suffix == ".gz" else open
    try:
        with opener(
            os.dup(0) if path is None else path, "rt", encoding=encoding, newline="\n"
        ) as file:
            for number, line in enumerate(_bounded_lines(file), 1):
                if "\0" in line:
                    raise UnicodeError(f"line {number:,} holds a NUL")
                if len(line) > MAX_LINE_LENGTH:
                    raise ValueError(
                        f"{name}, line {number:,}: longer than the limit of {MAX_LINE_LENGTH:,} "
                        "characters. Put one sentence or pair on each line."
                    )
                yield line
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise ValueError(f"{name} is not {encoding} text ({reason}). {_CHOOSE_ENCODING}") from None
    except LookupError:
        raise ValueError(f"`encoding` {encoding!r} is unknown; try utf-8 or cp949.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is not a whole gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise ValueError(f"Cannot read {name}: {error.strerror}. Check the path.") from None


def _count_lines(path: FilePath, encoding: str) -> int:
    lines = enumerate(read_lines(path, encoding), 1)
    return max((number for number, line in lines if line.strip()), default=0)


def _bounded_lines(file: TextIO) -> Iterator[str]:
    """A line ends at LF or CRLF; at a lone CR only if the file uses no LF. Stops at a huge one."""
    pieces = iter(partial(file.readline, MAX_LINE_LENGTH + 3), "")
    first = next(pieces, "").removeprefix("\ufeff")
    end = "\r" if "\r" in first and "\n" not in first else "\n"
    pending = ""
    for piece in chain([first], pieces):
        *lines, pending = (pending + piece).split(end)
        yield from (line.removesuffix("\r") for line in lines)
        if len(pending) > MAX_LINE_LENGTH:
            break
    if pending:
        yield pending
