"""Files and pipes as text."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from kseq2seq.checks import FilePath
from kseq2seq.data.readers.unsupported import SIGNATURE_LENGTH, refuse_unsupported

MAX_LINE_LENGTH = 100_000
"""In characters."""

STANDARD_INPUT = "-"

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # Bytes that cannot be decoded become surrogates.


class TextFile:
    """A plain or `.gz` file, or a pipe. Line ends become LF, and byte order marks are dropped.

    Args:
        path: The file, or `"-"` for standard input.
        encoding: Its encoding.
        reread: Whether it will be read more than once. A pipe's text is then kept in memory.
    """

    def __init__(self, path: FilePath, encoding: str, *, reread: bool = False) -> None:
        self.path, self.encoding, self.name = path, encoding, name_of(path)
        self._pipe = self._read() if reread and is_pipe(path) else None
        self._kept: list[str] = []

    def has_suffix(self, *suffixes: str) -> bool:
        """Whether the name ends in one of `suffixes`, before any `.gz`."""
        return self.name.lower().removesuffix(".gz").endswith(suffixes)

    def pieces(self) -> Iterator[str]:
        """The text, a line at a time with its end. A very long line comes in several pieces."""
        if self._pipe is None:
            yield from self._read()
            return
        yield from self._kept
        for piece in self._pipe:
            self._kept.append(piece)
            yield piece

    def lines(self) -> Iterator[str]:
        """The lines without their ends. One that is too long is refused before it is read whole."""
        number, line = 1, ""
        for piece in self.pieces():
            line += piece.removesuffix("\n")
            if len(line) > MAX_LINE_LENGTH:
                raise ValueError(
                    f"{self.name}, line {number:,}: longer than the limit of {MAX_LINE_LENGTH:,} "
                    "characters. Put one sentence or pair on each line."
                )
            if piece.endswith("\n"):
                yield line
                number, line = number + 1, ""
        if line:
            yield line

    def _read(self) -> Iterator[str]:
        opener: Any = gzip.open if self.name.lower().endswith(".gz") else open
        number = 1
        try:
            with opener(os.dup(0) if self.path == STANDARD_INPUT else self.path, "rb") as file:
                refuse_unsupported(self.name, file.peek(SIGNATURE_LENGTH)[:SIGNATURE_LENGTH])
                text = io.TextIOWrapper(file, self.encoding, "surrogateescape", newline="\n")
                for piece in _with_lf(iter(partial(text.readline, MAX_LINE_LENGTH + 3), "")):
                    if found := _NOT_TEXT.search(piece):
                        raise UnicodeError("a NUL" if found[0] == "\0" else "an invalid byte")
                    yield piece.removeprefix("\ufeff")  # Joined files have one at each seam.
                    number += piece.endswith("\n")
        except UnicodeError as error:
            reason = getattr(error, "reason", error)
            raise ValueError(
                f"{self.name}, line {number:,}: not {self.encoding} text ({reason}). Mend the "
                "line, save the file as UTF-8, or name its encoding with `encoding` (--encoding), "
                "such as cp949 for Korean Windows, cp1252 for Western Windows, or utf-16."
            ) from None
        except LookupError:
            raise ValueError(
                f"`encoding` {self.encoding!r} is unknown; try utf-8 or cp949."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(
                f"{self.name} is not a whole gzip file ({error}). Copy it again."
            ) from None
        except OSError as error:
            raise ValueError(
                f"Cannot read {self.name}: {error.strerror}. Check the path."
            ) from None


def name_of(path: FilePath) -> str:
    """What messages call the file."""
    return "Standard input" if path == STANDARD_INPUT else str(path)


def is_pipe(path: FilePath) -> bool:
    """Whether reading the file uses it up."""
    with suppress(OSError):  # Opening the file will report what is wrong with it.
        return path == STANDARD_INPUT or Path(path).is_fifo() or Path(path).is_char_device()
    return False


def _with_lf(pieces: Iterator[str]) -> Iterable[str]:
    """A line ends at LF or CRLF, and at a lone CR only if the file uses no LF."""
    first = next(pieces, "")
    pieces = chain([first], pieces)
    if "\r" in first and "\n" not in first:
        return (line for piece in pieces for line in io.StringIO(piece.replace("\r", "\n")))
    return (piece.replace("\r\n", "\n") for piece in pieces)
