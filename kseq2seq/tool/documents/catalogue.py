"""Catalogues of gettext, which polib parses.

Translators flag their own drafts as `fuzzy` too, so a comment says which form the machine wrote:

    # machine: msgstr[1] 0.93
    #, fuzzy
"""

import codecs
import gettext
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import polib

from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.marks import MARK
from kseq2seq.tool.documents.reader import Answer, Row, Table

# An escaped backslash is matched too, so that it does not begin an escape of its own.
_ESCAPES = re.compile(r"(?:\\(?:[0-3]?[0-7]{1,2}|x[0-9A-Fa-f]{2}|a))+|\\\\")

_MOST_FORMS = 20


class _Lines(NamedTuple):
    """Where the parts of an entry stand in the file."""

    top: int
    """The first line of the comments above it, or else its own."""
    flags: int
    """The last line of flags, the only one that msgfmt obeys; or else where one belongs."""
    marks: dict[str, int]
    spans: dict[str, tuple[int, int]]
    """For a keyword such as `msgstr[1]`: the line of its mark, and its own first and last line."""


def is_catalogue(file: TextFile) -> bool:
    """Whether the file's name or its first entry says that it is a gettext catalogue."""
    first = next((line for line in file.sample if not line.startswith("#")), "")
    return file.has_suffix(".po", ".pot") or first.startswith(('msgid "', 'msgctxt "'))


def open_catalogue(file: TextFile) -> Table:
    """A row for each message, and further ones for its plural. An unfinished message is marked."""
    lines = [line.strip() for line in file.lines()]
    try:
        text = "".join(_for_polib(line, file.encoding) + "\n" for line in lines)
        catalogue = polib.pofile(text, encoding="utf-8")
        header = catalogue.metadata
        rule = header.get("Plural-Forms", "")
        entries = (entry for entry in catalogue if not entry.obsolete)
        rows = [row for entry in entries for row in _rows(entry, rule, lines)]
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{file.name} cannot be read as a gettext catalogue: {error}. Rewrite it with "
            "`msgcat --to-code=UTF-8`, and mend any mistake that this reports."
        ) from None
    return Table(file.name, "gettext", "gettext", rows.__iter__, ["msgid", "msgstr"])._replace(
        sides=[0, 1],
        languages=[header.get("X-Source-Language") or "en", header.get("Language", "")],
        write=partial(_write, file, lines, header.get("Content-Type", "")),
        fits=_fits,
    )


def _rows(entry: polib.POEntry, rule: str, lines: list[str]) -> Iterator[Row]:
    """The pairs of a finished entry, or all the forms of an unfinished one."""
    is_marked, targets = not entry.translated(), entry.msgstr_plural or {None: entry.msgstr}
    sources: list[tuple[Any, str]] = [(None, entry.msgid)]
    if entry.msgstr_plural:
        count, singular, plural = _plural_forms(rule)
        sources = [(singular, entry.msgid), (plural, entry.msgid_plural)]
        if is_marked:  # Where one form serves every count, it is made from the plural.
            forms = sorted({*targets, *range(count)})
            sources = [(form, dict(sources).get(form, entry.msgid_plural)) for form in forms]
    line = max(entry.linenum, 1)
    marks = _lines_of_entry(lines, line).marks if entry.fuzzy else {}
    for form, source in sources:
        keyword = "msgstr" if form is None else f"msgstr[{form}]"
        cells = [source.strip(), targets.get(form, "").strip()]
        yield Row(line, cells, is_marked, (entry, keyword, source), is_draft=keyword not in marks)


def _fits(row: Row, column: int, text: str) -> bool:
    """In a format string every % begins a code, even one that we do not know."""
    entry, _, source = row.place
    is_format = any(re.fullmatch("(?!no-).*-format", flag) for flag in entry.flags)
    wanted, written = (sorted(re.findall("%[!-~]?", each)) for each in (source, text))
    return row.is_marked and (wanted == written or not is_format)


@cache
def _plural_forms(rule: str) -> tuple[int, int, int]:
    """How many forms the catalogue's rule asks for, and which are the singular and the plural.

    Those are the forms for 1 and for 3, because some languages have a special one for 2.
    """
    count, formula = re.search(r"nplurals *= *(\d+)", rule), re.search("plural *=([^;]+)", rule)
    if count and int(count[1]) > _MOST_FORMS:
        raise ValueError(f"Plural-Forms has {count[0]:.40}, and the limit is {_MOST_FORMS}")
    # A template has the words INTEGER and EXPRESSION where its rule will be.
    form_of = gettext.c2py(formula[1].strip() if count and formula else "n != 1")
    return int(count[1]) if count else 0, form_of(1), form_of(3)


def _for_polib(line: str, encoding: str) -> str:
    """The line in the part of gettext's syntax that polib knows."""

    def unescaped(escapes: re.Match[str]) -> str:
        # Octal and hexadecimal escapes spell the bytes of the file's encoding.
        spelled = codecs.decode(escapes[0], "unicode_escape").encode("latin-1")
        return polib.escape(spelled.decode(encoding))

    if line.startswith(("#,", "#=")):  # Both begin a line of flags, such as `fuzzy`.
        line = f"#, {line[2:]}"
    elif line.startswith("#"):  # Of the other comments, only obsolete entries matter.
        line = line if line.startswith("#~ ") else ""
    else:
        line = _ESCAPES.sub(unescaped, line)
    # polib would also end a line at U+2028 and the like, so these become spaces.
    return " ".join(line.splitlines())


def _write(
    file: TextFile,
    lines: list[str],
    content_type: str,
    table: Table,
    sides: list[int],
    answers: list[Answer],
) -> bytes:
    """polib would wrap every entry anew, so only the lines of the new translations are replaced."""
    charset = None
    with suppress(LookupError):  # A template has the word CHARSET where its encoding will be.
        charset = codecs.lookup(content_type.partition("charset=")[2]).name
    text = EditedText(file, charset)
    for line, group in groupby(answers, key=lambda answer: answer.row.line):
        top, flags, marks, spans = _lines_of_entry(lines, line)
        new_marks = []
        for row, _, output, confidence in group:
            _, keyword, source = row.place
            # msgfmt demands that both begin and end with the same line breaks.
            output = polib.escape(source.replace(source.strip(), output, 1))
            if keyword in spans:
                text.put(*spans[keyword], f'{keyword} "{output}"')
            else:  # The language has more plural forms than the entry had lines for.
                first, last = max(spans.values())
                text.put(first, last, text.get(first, last), f'{keyword} "{output}"')
            mark = f"# {MARK}: {keyword} {confidence:.2f}"
            if keyword in marks:
                text.put(marks[keyword], None, mark)
            else:
                new_marks.append(mark)
        if not lines[flags - 1].startswith("#,"):
            text.put(flags, None, "#, fuzzy", text.get(flags))
        elif "fuzzy" not in re.split("[, ]", lines[flags - 1]):
            text.put(flags, None, text.get(flags).replace("#,", "#, fuzzy,", 1).rstrip(", "))
        text.put(top, None, *new_marks, text.get(top))
    return text.encoded()


def _lines_of_entry(lines: list[str], start: int) -> _Lines:
    """`start` is the line of the entry's first flag or keyword."""
    head, flags, keyword, spans = 0, 0, "", dict[str, tuple[int, int]]()
    for number in range(start, len(lines) + 1):
        line = lines[number - 1]
        if line.startswith("msgstr"):
            keyword = line.partition('"')[0].strip()
            spans[keyword] = number, number
        elif keyword and line.startswith('"'):
            spans[keyword] = spans[keyword][0], number
        elif keyword and line:
            break
        elif line.startswith("#,"):
            flags = number
        elif line.startswith("msg"):
            head = head or number

    def first_above(number: int, comment: str) -> int:
        while number > 1 and re.match(comment, lines[number - 2]):
            number -= 1
        return number

    top = first_above(flags or head, "#(?!~)")
    found = {n: re.match(rf"# {MARK}: (\S+)", lines[n - 1]) for n in range(top, head)}
    marks = {mark[1]: number for number, mark in found.items() if mark}
    # New flags go above the lines that quote an earlier msgid.
    return _Lines(top, flags or first_above(head, r"#\|"), marks, spans)
