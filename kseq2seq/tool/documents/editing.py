"""A copy of a text file in which some lines are replaced, and every other byte stays."""

import codecs
import io

from kseq2seq.tool.documents.files import TextFile

_BYTE_ORDER_MARK = "\ufeff"


class EditedText:
    """The lines of a file, under the numbers that its reader gave them.

    A line keeps its number whatever is put in its place, even several lines or none.

    Args:
        file: The file.
        encoding: The encoding that the document declares, if it does.
    """

    def __init__(self, file: TextFile, encoding: str | None = None) -> None:
        with file.open_bytes() as content:
            newline = "" if file.has_lone_carriage_returns(content) else "\n"
            stored = content.read()
        # Two codecs write a byte order mark of their own. Their plain forms keep the file's.
        utf_16 = "utf-16-be" if stored.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
        codec = codecs.lookup(encoding or file.encoding).name
        self._codec = {"utf-8-sig": "utf-8", "utf-16": utf_16}.get(codec, codec)
        self._name = file.name
        self.lines = io.StringIO(stored.decode(self._codec, "surrogateescape"), newline).readlines()
        self.newline = _end_of(self.lines[0]) or "\n"

    def get(self, first: int, last: int | None = None) -> str:
        """The text of a line, or of a run of lines, without the last line's end."""
        text = "".join(self.lines[first - 1 : last or first])
        return text.removeprefix(_BYTE_ORDER_MARK).rstrip("\r\n")

    def put(self, first: int, last: int | None, *lines: str) -> None:
        """Replaces what `get` gives."""
        old = "".join(self.lines[first - 1 : last or first])
        start = _BYTE_ORDER_MARK if old.startswith(_BYTE_ORDER_MARK) else ""
        new = start + self.newline.join(lines) + _end_of(old) if lines else start
        self.lines[first - 1 : last or first] = [new] + [""] * ((last or first) - first)

    def append(self, line: str) -> None:
        """Adds a line at the end of the file."""
        self.lines.append(("" if _end_of(self.lines[-1]) else self.newline) + line + self.newline)

    def encoded(self, errors: str = "surrogateescape") -> bytes:
        """The new file."""
        try:
            return "".join(self.lines).encode(self._codec, errors)
        except UnicodeEncodeError as error:
            line = error.object.count(self.newline[-1], 0, error.start) + 1
            raise ValueError(
                f"{self._name}, line {line:,}: the output holds {error.object[error.start]!r}, "
                f"which the file's encoding, {self._codec}, lacks. Convert the file to UTF-8, and "
                "fill that."
            ) from None


def _end_of(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
