"""Formats that we do not read, each with the step that turns it into one that we do."""

import re
from typing import NamedTuple


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    """A pattern for the first bytes, which tell the format whatever the file is called."""
    remedy: str


_FORMATS = (
    _Format(
        "a spreadsheet",
        (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
        rb"\xd0\xcf\x11\xe0|PK\x03\x04.*(xl/|\[Content_Types\]|opendocument\.spreadsheet)",
        "Save it as CSV in UTF-8",
    ),
    _Format(
        "a tar archive",
        (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"),
        rb".{257}ustar(\0|  \0)",
        "Unpack it with `tar -xf`",
    ),
    _Format("a zip archive", (".zip",), rb"PK\x03\x04", "Unpack it with `unzip`"),
    _Format("a 7z archive", (".7z",), rb"7z\xbc\xaf", "Unpack it with `7z x`"),
    _Format("a RAR archive", (".rar",), rb"Rar!\x1a", "Unpack it with `unrar x`"),
    _Format("compressed with bzip2", (".bz2",), rb"BZh\d1AY&SY", "Unpack it with `bzip2 -dk`"),
    _Format("compressed with xz", (".xz",), rb"\xfd7zXZ", "Unpack it with `xz -dk`"),
    _Format("compressed with zstd", (".zst",), rb"\x28\xb5\x2f\xfd", "Unpack it with `zstd -d`"),
    _Format("compressed with gzip", (), rb"\x1f\x8b", "Save it under a name that ends in .gz"),
    _Format(
        "a Parquet file",
        (".parquet",),
        rb"PAR1\x15",
        'Convert it with pandas.read_parquet(path).to_json("pairs.json", orient="records")',
    ),
    _Format(
        "an Arrow file",
        (".feather",),
        rb"ARROW1\0",
        'Convert it with pandas.read_feather(path).to_json("pairs.json", orient="records")',
    ),
    _Format("an SQLite database", (), rb"SQLite format 3\0", "Export its table as CSV"),
)

SIGNATURE_LENGTH = 512
"""How many bytes at the start of a file are needed to tell its format."""


def refuse_unsupported(name: str, start: bytes) -> None:
    """Raises if the file's name or its first bytes belong to a format that we do not read."""
    for known in _FORMATS:
        if name.lower().endswith(known.suffixes) or re.match(known.signature, start, re.DOTALL):
            raise ValueError(f"{name} is {known.name}. {known.remedy}, and pass the result.")
