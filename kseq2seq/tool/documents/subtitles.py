"""Subtitles in SubRip (`.srt`) and WebVTT (`.vtt`). Each cue's text is replaced by its output."""

import re
import textwrap
from functools import partial

from kseq2seq.tool.documents.codes import escaped, tags_in, unescaped
from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Answer, Row, Table

TIMING = re.compile(r"\s*\d+:[\d:.,]{3,}\s*-->\s*\d")

_MOST_CHARACTERS = 2000
"""A longer utterance is refused. A screen shows about a hundred."""

_LINE_LENGTH = 42
"""A longer output is wrapped, into lines of about equal length."""

_STYLE = r"\{\\[^{}]*\}|<[^<>]*>"
_DASHES = "-‐‑–—―−－"
_OPENING = re.compile(rf"(?:{_STYLE}|[{_DASHES}♪♫\s\u200e\u200f\u202a-\u202e])*")
_CLOSING = re.compile(r"(?:</[^<>]*>|[♪♫\s\u200e\u200f\u202a-\u202e])*$")
# WebVTT may say when each word is spoken, which holds for no word of a translation.
_WORD_TIMING = re.compile(r"<\d[\d:.]+>(?:<c>([^<>]*)</c>)?")
# A line is not the rest of the one above if it has another speaker, or if either is a sound. Nor is
# it if it has such times, as the new line of rolling captions does.
_BEGINS_UTTERANCE = re.compile(rf"(?:{_STYLE}|&[lr][rl]m;)*(?:[{_DASHES}♪♫\[]|<v[ .])|[^<]*<\d+:")
_ENDS_UTTERANCE = re.compile(rf"[♪♫\]](?:{_STYLE})*$")


def is_subtitles(file: TextFile) -> bool:
    """Whether the file's name or one of its first lines says that it holds subtitles."""
    return file.has_suffix(".srt", ".vtt") or any(map(TIMING.match, file.sample[:3]))


def open_subtitles(file: TextFile) -> Table:
    """A row for each utterance of each cue, without the styles and signs around it."""
    stored = list(file.lines())
    lines, is_webvtt = [line.strip() for line in stored], file.first_line.startswith("WEBVTT")
    utterances: list[list[int]] = []  # The numbers of their lines.
    is_in_cue, above, size = False, "", 0
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        is_name = TIMING.match(following) and (line.isdecimal() or (is_webvtt and not above))
        if TIMING.match(line) or is_name:
            is_in_cue = not is_name
        elif not line:  # Only WebVTT has other blocks than cues, and only an empty line begins one.
            is_in_cue = is_in_cue and not (is_webvtt and not stored[number - 1])
        elif is_in_cue:
            is_first = not above or TIMING.match(above) or _ENDS_UTTERANCE.search(above)
            if is_first or _BEGINS_UTTERANCE.match(line[:_MOST_CHARACTERS]):
                utterances.append([])
                size = 0
            utterances[-1].append(number)
            if (size := size + len(line)) > _MOST_CHARACTERS:
                raise ValueError(
                    f"{file.name}, line {number:,}: a subtitle has over {_MOST_CHARACTERS:,} "
                    "characters. Shorten it, or divide it among several cues."
                )
        above = line
    rows = []
    for numbers in utterances:
        # Where each line has its own italics, the joined lines need only one pair of tags.
        whole = re.sub(r"</(\w+)> <\1>", " ", " ".join(lines[number - 1] for number in numbers))
        tags = tags_in(whole) if is_webvtt else None
        whole = unescaped(_WORD_TIMING.sub(r"\1", whole)) if is_webvtt else whole
        rest = _OPENING.sub("", whole, count=1)
        spoken = _CLOSING.sub("", rest, count=1)
        place = numbers[-1], whole.removesuffix(rest), rest.removeprefix(spoken), tags
        rows.append(Row(numbers[0], [spoken, ""], True, place))
    table = Table(file.name, "subtitles", "subtitles", rows.__iter__, ["text", "translation"])
    return table._replace(sides=[0, 1], write=partial(_write, file))


def _write(file: TextFile, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
    text = EditedText(file)
    for row, _, output, _ in answers:
        last, opening, closing, tags = row.place
        # An arrow would begin a new cue, and a line must not break inside a tag.
        output = re.sub(_STYLE, lambda tag: tag[0].replace(" ", "\0"), output.replace("-->", "→"))
        wrap = partial(
            textwrap.wrap, " ".join(output.split()), break_long_words=False, break_on_hyphens=False
        )
        count = len(wrap(_LINE_LENGTH))
        even = next(
            lines for width in range(1, _LINE_LENGTH + 1) if len(lines := wrap(width)) <= count
        )
        wrapped = opening + "\n".join(even).replace("\0", " ") + closing
        wrapped = wrapped if tags is None else escaped(wrapped, tags)
        text.put(row.line, last, *wrapped.split("\n"))
    return text.encoded()
