"""Writes targets into XLIFF.

A model reads each inline code of a source as a token that it passes through. In the target, each
token becomes that code again:

    <source>Press <g id="1">Save</g>, <x id="2"/>.</source>     Press <code1>Save</code1>, {code3}.

lxml would spell the whole file anew, so the targets are put into the file's own text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from lxml import etree

from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Answer, Table

UNITS = ("tu", "trans-unit", "unit")

UNDETERMINED = "und"
"""The standard code for a language that is not known."""

MARKS = {
    "trans-unit": {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"},
    # XLIFF 2 has no state that asks for review, and tools take any but `initial` for finished.
    "unit": {"state": "initial", "subState": "kseq2seq:needs-review"},
}
"""The attributes that mark a target as the machine's, in XLIFF 1.2 and in XLIFF 2."""

LINE_BREAK = re.compile(r"^(xlf:|x-)?(lb|br|tab)$|<br\b|\\(n|t|line|par|tab)\b|^\s+$", re.I)
"""What a code holds, or has as an attribute, if it stands for a line break or a tab."""

_TOKEN = re.compile(r"(</?code\d+/?>|\{code\d+\})")
_SPELLINGS = {
    **dict.fromkeys(["bpt", "bx", "sc"], "<code{}>"),
    **dict.fromkeys(["ept", "ex", "ec"], "</code{}>"),
}
_MARKUP = re.compile(
    r"""<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|<(/?)([^\s/>!]+)(?:[^"'>]|"[^"]*"|'[^']*')*+>""",
    re.DOTALL,
)


class XliffSegment(NamedTuple):
    """A segment that waits for its target."""

    number: int
    """Which unit of the file it is in, counting from 0."""
    unit: Any
    source: Any
    target: Any
    """This is None if the segment has no such element yet."""
    language: str
    text: str
    """The source, with a token for each code."""
    codes: dict[str, tuple[Any, str]]
    """For each token, its element and the part of it: `opening`, `closing` or `whole`."""

    @classmethod
    def of(cls, number: int, unit: Any, source: Any, target: Any, language: str) -> "XliffSegment":
        """Reads the source's codes."""
        codes: dict[str, tuple[Any, str]] = {}
        text = "".join(_with_tokens(source, codes))
        # Otherwise a line break is only the layout of the XML, and must not end a sentence.
        if source.xpath("string(ancestor-or-self::*[@xml:space][1]/@xml:space)") != "preserve":
            text = re.sub(r"[ \t]*\n\s*", " ", text)
        return cls(number, unit, source, target, language, text, codes)


def _with_tokens(element: Any, codes: dict[str, tuple[Any, str]]) -> Iterator[str]:
    def token(spelling: str, child: Any, part: str, number: int) -> str:
        codes[spelling.format(number)] = child, part
        return spelling.format(number)

    yield element.text or ""
    for child in element:
        name, number = "" if child.tag is etree.PI else etree.QName(child).localname, len(codes) + 1
        is_locked = child.get("translate") == "no" or child.get("mtype") == "protected"
        if name in ("g", "pc", "mrk") and (child.text or len(child)) and not is_locked:
            yield token("<code{}>", child, "opening", number)
            yield from _with_tokens(child, codes)
            yield token("</code{}>", child, "closing", number)
        elif name and any(map(LINE_BREAK.search, [child.text or "", *child.values()])):
            yield token("<code{}/>", child, "whole", number)  # A tag stays between two sentences.
        elif name:
            yield token(_SPELLINGS.get(name, "{{code{}}}"), child, "whole", number)
        yield child.tail or ""


class _Span(NamedTuple):
    """Where an element's parts stand in the file's text. An empty element has only an opening."""

    opening: slice
    closing: slice

    @property
    def whole(self) -> slice:
        return slice(self.opening.start, self.closing.stop)


def write_targets(file: TextFile, table: Table, sides: list[int], answers: list[Answer]) -> bytes:
    """The file with the answers as the targets of their segments, and marked."""
    declared = answers[0].row.place.unit.getroottree().docinfo.encoding
    edited = EditedText(file, declared if file.encoding == "utf-8" else None)
    text = "".join(edited.lines)
    units, changes = list(_spans_of_units(text)), list[tuple[slice, str]]()
    for row, _, output, _ in answers:
        segment = row.place
        span_of = dict(zip(segment.unit.iter(etree.Element), units[segment.number], strict=True))
        changes += _changes(text, segment, span_of, output.replace("\n", edited.newline))
    root = next(tag for tag in _MARKUP.finditer(text) if tag[2])
    if "srcLang" in root[0] and "trgLang" not in root[0]:  # XLIFF 2 needs it beside any target.
        language = (table.languages[sides[1]] or UNDETERMINED).replace("_", "-")
        changes.append((slice(*root.span()), _with_attributes(root[0], {"trgLang": language})))
    edited.lines, done = [], 0
    for place, new in sorted(changes, key=lambda change: change[0].start):
        edited.lines += [text[done : place.start], new]
        done = place.stop
    edited.lines.append(text[done:])
    return edited.encoded("xmlcharrefreplace")


def _changes(
    text: str, segment: XliffSegment, span_of: dict[Any, _Span], output: str
) -> Iterator[tuple[slice, str]]:
    """The stretches of the file's text to replace for one segment, each with its replacement."""
    codes = {token: text[getattr(span_of[code], x)] for token, (code, x) in segment.codes.items()}
    output = segment.text.replace(segment.text.strip(), output, 1)  # With the source's white space.
    content = "".join(codes.get(piece) or escape(piece) for piece in _TOKEN.split(output))
    source = span_of[segment.source].whole
    name = re.sub(r"(?s)<([^\s>:]+:)?.*", r"\1target", text[source])  # With the source's prefix.
    if segment.target is None:  # It follows the source, and is indented as that is.
        before = text[text.rindex(">", 0, source.start) + 1 : source.start]
        place, opening = slice(source.stop, source.stop), f"<{name}>"
    else:
        before, span = "", span_of[segment.target]
        place, opening = span.whole, text[span.opening]
    mark, holder = MARKS[etree.QName(segment.unit).localname], segment.source.getparent()
    if holder is segment.unit:
        opening, tag = _with_attributes(opening, mark), span_of[holder].opening
        if holder.get("approved") == "yes":  # Tools would take the target for finished.
            yield tag, _with_attributes(text[tag], {"approved": "no"})
    else:  # In XLIFF 2 the state belongs to the <segment>.
        opening, tag = _with_attributes(opening, {}), span_of[holder].opening
        yield tag, _with_attributes(text[tag], mark)
    yield place, f"{before}{opening}{content}</{name}>"


def _with_attributes(tag: str, attributes: dict[str, str]) -> str:
    """An opening tag with these attributes last. The tag of an empty element loses its slash."""
    for name in attributes:
        tag = re.sub(rf"""\s+{name}\s*=\s*("[^"]*"|'[^']*')""", "", tag)
    added = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f"{tag[:-1].removesuffix('/').rstrip()}{added}>"


def _spans_of_units(text: str) -> Iterator[list[_Span]]:
    """For each unit, its own span and those of the elements inside it, in the file's order."""
    spans: list[_Span] = []
    unclosed: list[int] = []
    for tag in (match for match in _MARKUP.finditer(text) if match[2]):
        if not tag[1]:
            unclosed.append(len(spans))
            spans.append(_Span(slice(*tag.span()), slice(*tag.span())))
        if tag[1] or tag[0].endswith("/>"):
            index = unclosed.pop()
            spans[index] = spans[index]._replace(closing=slice(*tag.span()))
            if tag[2].rpartition(":")[2] in UNITS:
                yield spans[index:]
