"""Subtitles in SubRip (`.srt`) and WebVTT (`.vtt`). Each cue's text is replaced by its output."""

import re
import textwrap
from functools import partial

from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Answer, Row, Table

TIMING = re.compile(r"\s*[\d:.,]{9,} +--> +\d")

_LINE_LENGTH = 42
"""A longer output is wrapped, into lines of about equal length."""

_STYLE = r"\{\\[^{}]*\}|<[^<>]*>"
_OPENING = re.compile(rf"(?:{_STYLE}|[-–—♪♫\s])*")
_CLOSING = re.compile(r"(?:</[^<>]*>|[♪♫\s])*$")
# A line is not the rest of the one above if it has another speaker, or if either is a sound.
_BEGINS_UTTERANCE = re.compile(rf"(?:{_STYLE})*(?:[-–—♪♫\[]|<v[ .])")
_ENDS_UTTERANCE = re.compile(rf"[♪♫\]](?:{_STYLE})*$")


def is_subtitles(file: TextFile) -> bool:
    """Whether the file's name or one of its first lines says that it holds subtitles."""
    return file.has_suffix(".srt", ".vtt") or any(map(TIMING.match, file.sample[:3]))


def open_subtitles(file: TextFile) -> Table:
    """A row for each utterance of each cue, without the styles and signs around it."""
    lines = [line.strip() for line in file.lines()]
    utterances: list[list[int]] = []  # The numbers of their lines.
    is_in_cue = False
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        if not line or TIMING.match(line) or (line.isdecimal() and TIMING.match(following)):
            is_in_cue = bool(TIMING.match(line))
        elif is_in_cue:
            above = lines[number - 2]
            if (
                TIMING.match(above)
                or _BEGINS_UTTERANCE.match(line)
                or _ENDS_UTTERANCE.search(above)
            ):
                utterances.append([])
            utterances[-1].append(number)
    rows = []
    for numbers in utterances:
        # Where each line has its own italics, the joined lines need only one pair of tags.
        whole = re.sub(r"</(\w+)> <\1>", " ", " ".join(lines[number - 1] for number in numbers))
        rest = _OPENING.sub("", whole, count=1)
        spoken = _CLOSING.sub("", rest, count=1)
        place = numbers[-1], whole.removesuffix(rest), rest.removeprefix(spoken)
        rows.append(Row(numbers[0], [spoken, ""], True, place))
    table = Table(file.name, "subtitles", "subtitles", rows.__iter__, ["text", "translation"])
    return table._replace(sides=[0, 1], write=partial(_write, file))


def _write(file: TextFile, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
    text = EditedText(file)
    for row, _, output, _ in answers:
        last, opening, closing = row.place
        # An arrow would begin a new cue, and a line must not break inside a tag.
        output = re.sub(_STYLE, lambda tag: tag[0].replace(" ", "\0"), output.replace("-->", "→"))
        wrap = partial(
            textwrap.wrap, " ".join(output.split()), break_long_words=False, break_on_hyphens=False
        )
        count = len(wrap(_LINE_LENGTH))
        lines = next(
            own for width in range(1, _LINE_LENGTH + 1) if len(own := wrap(width)) <= count
        )
        wrapped = opening + "\n".join(lines).replace("\0", " ") + closing
        text.put(row.line, last, *wrapped.split("\n"))
    return text.encoded()
