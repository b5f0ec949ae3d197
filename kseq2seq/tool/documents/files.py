"""Files and pipes as bytes or as text, and the kinds of file that must be converted first."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from typing import Any

from kseq2seq.common.checks import FilePath

MAX_LINE_LENGTH = 100_000
"""In characters."""

SAMPLE_SIZE = 200
"""How many lines at the top of a table decide how it is read."""

STANDARD_INPUT = "-"

_BUFFER_SIZE = 2**17  # So that `peek` sees past a long first line.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # Bytes that cannot be decoded become surrogates.
_WORKBOOK = "a spreadsheet"
_PANDAS = 'Convert it with pandas.read_{}(path).to_json("pairs.json", orient="records")'

# Each kind of file that is not text has its suffixes, a pattern for its first bytes, and a remedy.
_BINARY_KINDS = {
    _WORKBOOK: (
        ".xlsx .xlsm .xlsb .xls .ods",
        rb"\xd0\xcf\x11\xe0|PK\x03\x04.*(xl/|docProps/|_rels/|Content_Types|\.spreadsheet)",
        "It is read only as a table of pairs, without `delimiter`. Else save it as CSV in UTF-8",
    ),
    "a Numbers document": (".numbers", rb"PK\x03\x04.*Index/Document", "Export it to Excel"),
    "a tar archive": (
        ".tar .tar.gz .tgz .tar.bz2 .tar.xz",
        rb".{257}ustar(\0|  \0)",
        "Unpack it with `tar -xf`",
    ),
    "a zip archive": (".zip", rb"PK\x03\x04", "Unpack it with `unzip`"),
    "a 7z archive": (".7z", rb"7z\xbc\xaf", "Unpack it with `7z x`"),
    "a RAR archive": (".rar", rb"Rar!\x1a", "Unpack it with `unrar x`"),
    "compressed with bzip2": (".bz2", rb"BZh\d1AY&SY", "Unpack it with `bzip2 -dk`"),
    "compressed with xz": (".xz", rb"\xfd7zXZ", "Unpack it with `xz -dk`"),
    "compressed with zstd": (".zst", rb"\x28\xb5\x2f\xfd", "Unpack it with `zstd -d`"),
    "compressed with gzip": ("", rb"\x1f\x8b", "Save it under a name that ends in .gz"),
    "a Parquet file": (".parquet", rb"PAR1\x15", _PANDAS.format("parquet")),
    "an Arrow file": (".feather", rb"ARROW1\x00", _PANDAS.format("feather")),
    "an SQLite database": ("", rb"SQLite format 3\x00", "Export its table as CSV"),
    "a compiled gettext catalogue": ("", rb"\xde\x12\x04\x95", "Make a .po file with `msgunfmt`"),
}


class TextFile:
    """A plain or `.gz` file, or a pipe. Line ends become LF, and byte order marks are dropped.

    Args:
        path: The file, or `"-"` for standard input.
        encoding: Its encoding.
        reread: Whether it will be read more than once. A pipe's bytes are then kept in memory.
        content: Bytes to read in place of the file's.
    """

    def __init__(
        self, path: FilePath, encoding: str, *, reread: bool = False, content: bytes | None = None
    ) -> None:
        self.path, self.encoding, self.name = path, encoding, name_of(path)
        self._kept = content
        if reread and is_pipe(path):
            with self.open_bytes() as pipe:
                self._kept = pipe.read()

    @cached_property
    def first_line(self) -> str:
        """The first line that is not blank, or its beginning if it is over the limit."""
        return next(filter(str.strip, self.pieces()), "")

    @cached_property
    def sample(self) -> list[str]:
        """Those of the first lines that are not blank."""
        return [line for line in islice(self.lines(), SAMPLE_SIZE) if line.strip()]

    def has_suffix(self, *suffixes: str) -> bool:
        """Whether the name ends in one of `suffixes`, before any `.gz`."""
        return self.name.lower().removesuffix(".gz").endswith(suffixes)

    def is_workbook(self) -> bool:
        """Whether the name or the first bytes are those of a spreadsheet program's file."""
        with self.open_bytes() as file:
            return self._binary_kind(file) == _WORKBOOK

    def lines(self) -> Iterator[str]:
        """The lines without their ends. One that is too long is refused before it is read whole."""
        for number, piece in enumerate(self.pieces(), 1):
            if len(line := piece.removesuffix("\n")) > MAX_LINE_LENGTH:
                raise ValueError(
                    f"{self.name}, line {number:,}: longer than the limit of {MAX_LINE_LENGTH:,} "
                    "characters. Put one sentence or pair on each line."
                )
            yield line

    def pieces(self) -> Iterator[str]:
        """The text, a line at a time with its end. A very long line comes in several pieces."""
        number = 1
        try:
            with self.open_bytes() as file:
                if kind := self._binary_kind(file):
                    remedy = _BINARY_KINDS[kind][2]
                    raise ValueError(f"{self.name} is {kind}. {remedy}, and pass the result.")
                newline = None if self.has_lone_carriage_returns(file) else "\n"
                text = io.TextIOWrapper(file, self.encoding, "surrogateescape", newline)
                while piece := text.readline(MAX_LINE_LENGTH + 3):  # With a BOM and CRLF.
                    if found := _NOT_TEXT.search(piece):
                        raise UnicodeError("a NUL" if found[0] == "\0" else "an invalid byte")
                    # Files that were joined have a byte order mark at each seam.
                    yield piece.removeprefix("\ufeff").replace("\r\n", "\n")
                    number += piece.endswith("\n")
        except UnicodeError as error:
            reason = getattr(error, "reason", error)
            raise ValueError(
                f"{self.name}, line {number:,}: not {self.encoding} text ({reason}). Mend the "
                "line, save the file as UTF-8, or name its encoding with `encoding`, such as cp949 "
                "for Korean Windows, cp1252 for Western Windows, or utf-16."
            ) from None
        except LookupError:
            raise ValueError(
                f"`encoding` {self.encoding!r} is unknown; try utf-8 or cp949."
            ) from None

    def has_lone_carriage_returns(self, opened: Any) -> bool:
        """A line ends at LF or CRLF, and at a lone CR only if the file starts without any LF."""
        start = opened.peek(1).decode(self.encoding, "ignore")
        return "\r" in start and "\n" not in start

    @contextmanager
    def open_bytes(self) -> Iterator[Any]:
        """Opens the file in binary mode, and unpacks it if it is `.gz`."""
        plain = partial(open, buffering=_BUFFER_SIZE)
        opener: Any = gzip.open if self.name.lower().endswith(".gz") else plain
        try:
            if self._kept is not None:
                yield io.BufferedReader(io.BytesIO(self._kept), _BUFFER_SIZE)
                return
            with opener(os.dup(0) if self.path == STANDARD_INPUT else self.path, "rb") as file:
                yield file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(
                f"{self.name} is not a whole gzip file ({error}). Copy it again."
            ) from None
        except OSError as error:
            raise ValueError(
                f"Cannot read {self.name}: {error.strerror}. Check the path."
            ) from None

    def _binary_kind(self, file: Any) -> str | None:
        name, start = self.name.lower(), file.peek(512)[:512]
        for kind, (suffixes, signature, _) in _BINARY_KINDS.items():
            if name.endswith(tuple(suffixes.split())) or re.match(signature, start, re.DOTALL):
                return kind
        return None


def name_of(path: FilePath) -> str:
    """What messages call the file."""
    return "Standard input" if path == STANDARD_INPUT else str(path)


def is_pipe(path: FilePath) -> bool:
    """Whether reading the file uses it up."""
    is_stored = os.path.isfile(path) or os.path.isdir(path)
    return path == STANDARD_INPUT or (os.path.exists(path) and not is_stored)
