"""What translators' tools write: TMX and XLIFF, which lxml parses."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from lxml import etree

from kseq2seq.tool.documents.files import TextFile
from kseq2seq.tool.documents.reader import Row, Table
from kseq2seq.tool.documents.xliff_targets import (
    LINE_BREAK,
    MARKS,
    UNDETERMINED,
    UNITS,
    XliffSegment,
    write_targets,
)

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "cp"}
"""Elements inside a segment that stand for something in the original document."""
_MARKUP = re.compile(r"\s*(<.|\{?\\|\}$)")  # A tag of HTML or XML, or a command of RTF.
_DELETION = re.compile("x-sdl-deleted|del")  # How Trados and memoQ mark a tracked deletion.
_UNFINISHED = re.compile("(x-)?(new|initial|needs-|rejected|fuzzy|mt-suggestion)")


class _Unit(NamedTuple):
    """One text in several languages."""

    line: int
    format: str
    source_language: str
    texts: dict[str, str]
    """By language. They are blank if it is not translated."""
    segment: XliffSegment | None = None
    """The segment of XLIFF, if it is one that `fill` may write."""


def is_xml(file: TextFile) -> bool:
    """Whether the file's name or its first line says that it is XML."""
    return file.has_suffix(".tmx", ".xlf", "xliff", ".xml") or bool(
        re.match(r"\s*<(\?xml |!DOCTYPE tmx|tmx version|xliff )", file.first_line)
    )


def open_xml(file: TextFile) -> Table:
    """The units of TMX or XLIFF as rows, with a column for each language and the source first."""
    combinations: Counter[tuple[str, ...]] = Counter()  # The languages that units hold together.
    last = _Unit(0, "tmx", "", {})
    for last in _units(file):
        combinations[tuple(last.texts)] += 1
    source = last.source_language
    found = dict.fromkeys(language for languages in combinations for language in languages)
    names = sorted(found, key=lambda name: (name != source, name[:2] != source[:2]))

    # en-US and en-GB also make one column `en`, unless some unit translates one into the other.
    are_apart = any(len({name.partition("-")[0] for name in x}) < len(x) for x in combinations)
    languages: dict[str, list[str]] = {}
    for name in names:
        languages.setdefault(name if are_apart else name.partition("-")[0], []).append(name)
    joined = {language: regions for language, regions in languages.items() if len(regions) > 1}
    columns = {name: [name] for name in names} | joined
    notes = tuple(
        f"In {file.name}, the language {language!r} joins {' and '.join(regions)}. To read only "
        "one of them, name it in `columns`."
        for language, regions in joined.items()
    )

    def rows() -> Iterator[Row]:
        for line, _, _, texts, segment in _units(file):
            cells = ["".join(texts.get(name, "") for name in c) for c in columns.values()]
            yield Row(line, cells, bool(segment) or not any(cells), segment)

    def fits(row: Row, column: int, text: str) -> bool:
        return bool(row.place) and row.place.language in list(columns.values())[column]

    sides = [list(columns.values()).index(regions) for regions in languages.values()]
    return Table(file.name, last.format, last.format.upper(), rows, list(columns))._replace(
        sides=sides if len(sides) == 2 else None,
        is_direction_known=any(name[:2] == source[:2] for name in names),
        languages=["" if name in ("source", "target", UNDETERMINED) else name for name in columns],
        notes=notes,
        write=partial(write_targets, file) if last.format == "xliff" else None,
        fits=fits,
    )


def _units(file: TextFile) -> Iterator[_Unit]:
    for number, element in enumerate(_elements(file)):
        root, line = element.getroottree().getroot(), element.sourceline
        kind, place = _name(root), f"{file.name}, line {line:,}"
        if kind not in ("tmx", "xliff"):
            raise ValueError(
                f"{file.name} is XML of the kind <{kind:.40}>, not TMX or XLIFF. Export the pairs "
                "as one of these, or as CSV."
            )
        if element is root:
            return
        if entities := list(element.iter(etree.Entity)):
            raise ValueError(
                f"{place}: the entity {entities[0].name!r:.40} is not expanded. Write its text in "
                "its place."
            )
        is_done = True
        if _name(element) == "tu":
            source = next(root.iterchildren("{*}header"), root).get("srclang", "").lower()
            yield from (_Unit(line, kind, source, texts) for texts in _tmx_texts(element, place))
        else:
            # XLIFF 1.2 names the languages on each <file>, and XLIFF 2 on the root.
            given = next(element.iterancestors("{*}file"), root)
            source = given.get("source-language", root.get("srcLang", "source")).lower()
            target = given.get("target-language", root.get("trgLang", source)).lower()
            languages = source, "target" if target == source else target
            for holder in element.findall("{*}segment") or [element]:  # Only XLIFF 2 has these.
                segment = _blank_segment(number, element, holder, languages[1])
                written = _text(holder.find("{*}target")) if _is_machines(holder) else ""
                pairs = [(segment.text.strip(), written)] if segment else _xliff_texts(holder)
                for texts in pairs:
                    yield _Unit(
                        line, kind, source, dict(zip(languages, texts, strict=True)), segment
                    )
                is_done = is_done and not segment
        if is_done:  # It is forgotten, so that a stream needs little memory.
            element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def _elements(file: TextFile) -> Iterator[Any]:
    """Each unit, and then the root. No DTD is fetched, and no entity is expanded."""
    tags = [f"{{*}}{name}" for name in UNITS]
    parser = etree.XMLPullParser(tag=tags, resolve_entities=False, remove_comments=True)
    try:
        with file.open_bytes() as content:
            # XML declares its own encoding, which the option overrules.
            blocks = iter(lambda: content.read(2**16), b"")
            for piece in blocks if file.encoding == "utf-8" else file.pieces():
                parser.feed(piece)
                yield from (element for _, element in parser.read_events())
        root = parser.close()
        yield from [*(element for _, element in parser.read_events()), root]
    except etree.XMLSyntaxError as error:
        reason = re.sub(r"\s*, line \d+.*", "", error.msg)
        raise ValueError(
            f"{file.name}, line {max(error.lineno, 1):,}: not valid XML ({reason}). Mend it, or "
            "export it again. If it declares the wrong encoding, name the right one with "
            "`encoding`, such as utf-8-sig or cp1252."
        ) from None


def _tmx_texts(unit: Any, place: str) -> Iterator[dict[str, str]]:
    """The unit's text in each language, and again for each further variant that a language has."""
    texts: dict[str, list[str]] = {}
    for variant in unit.iterchildren("{*}tuv"):
        language = variant.get(_XML_LANG, variant.get("lang", "")).lower()  # TMX 1.1 has `lang`.
        if not language:
            raise ValueError(f"{place}: a <tuv> names no language. Give it an xml:lang attribute.")
        texts.setdefault(language, []).append(_text(next(variant.iterchildren("{*}seg"), None)))
    for index in range(max(map(len, texts.values()), default=1)):
        yield {language: variants[index % len(variants)] for language, variants in texts.items()}


def _xliff_texts(holder: Any) -> Iterator[tuple[str, str]]:
    """The source and the target of each sentence of a segment, or blanks if it is no pair."""
    pairs = [(holder.find("{*}source"), holder.find("{*}target"))]
    if marks := holder.findall("{*}seg-source//{*}mrk[@mtype='seg']"):  # XLIFF 1.2's sentences.
        targets = {m.get("mid"): m for m in holder.iterfind("{*}target//{*}mrk[@mtype='seg']")}
        pairs = [(mark, targets.get(mark.get("mid"))) for mark in marks] if targets else pairs
    for source, target in pairs:
        texts = _text(source), _text(target)
        is_pair = texts[1] and _is_translatable(holder)
        yield texts if is_pair and _is_finished(target, is_copy=texts[0] == texts[1]) else ("", "")


def _blank_segment(number: int, unit: Any, holder: Any, language: str) -> XliffSegment | None:
    """The segment if it has no translation, or only the machine's. A person's draft is neither."""
    source, target = holder.find("{*}source"), holder.find("{*}target")
    if (written := _text(target)) and _is_finished(target, is_copy=written == _text(source)):
        return None
    is_approved = holder.get("approved") == "yes"
    if written and (is_approved or not (written == _text(source) or _is_machines(holder))):
        return None
    if not (_text(source) and _is_translatable(holder)):
        return None
    # Where the source is also given in sentences, the target has to be divided as that is.
    return XliffSegment.of(
        number, unit, next(holder.iterfind("{*}seg-source"), source), target, language
    )


def _is_machines(holder: Any) -> bool:
    """Whether the segment has the mark that `fill` gives it."""
    given = dict(holder.attrib) | dict(next(holder.iterfind("{*}target"), holder).attrib)
    return any(mark.items() <= given.items() for mark in MARKS.values())


def _is_translatable(holder: Any) -> bool:
    is_locked = holder.xpath("string(ancestor-or-self::*[@translate][1]/@translate)") == "no"
    return not is_locked and holder.get("restype") != "x-gettext-domain-header"


def _is_finished(target: Any, is_copy: bool) -> bool:
    """Whether nothing says that the target is still to be written, reviewed or mended."""
    state, qualifier = (
        target.xpath(f"string(ancestor-or-self::*/@{name})")
        for name in ("state", "state-qualifier")
    )
    if state:
        return not _UNFINISHED.match(state) and not qualifier.startswith("rejected")
    # In XLIFF 2 a segment without a state is `initial`, but many tools write no states at all. So
    # it counts as unfinished only while its target is the copy of the source that it began as.
    return not _UNFINISHED.match(qualifier) and not (
        is_copy and _name(target.getparent()) == "segment"
    )


def _text(segment: Any) -> str:
    """The segment without formatting. A line break that alone parts two words becomes a space."""
    text = "" if segment is None else "".join(_pieces(segment))
    if "\0" in text:
        text = re.sub(r"(?<=[^\s\0])\0++(?=\S)", " ", text).replace("\0", "")
    return text.strip()


def _pieces(element: Any) -> Iterator[str]:
    """The texts inside an element. A NUL, which XML cannot hold, stands for each line break."""
    yield element.text or ""
    for child in element:
        name = "" if child.tag is etree.PI else _name(child)
        is_deleted = name == "mrk" and any(map(_DELETION.fullmatch, child.values()))
        if name in _CODES:
            yield _text_of_code(child)
        elif name and not is_deleted:
            yield from _pieces(child)
        yield child.tail or ""


def _text_of_code(code: Any) -> str:
    """What a code stands for: a variable, a character, a NUL for a line break, or nothing."""
    if number := code.get("hex"):  # A character that XML cannot hold. 9 to D are white space.
        return "\0" if re.fullmatch("0*[9A-Da-d]", number) else html.unescape(f"&#x{number};")
    # A target's code may have only an id, and leave the rest to the source's.
    in_source = "ancestor::*[local-name()='target']/../*[local-name()='source']//*[@id=$id]"
    if not (code.text or {"equiv-text", "dataRef", "disp", "equiv"} & {*code.keys()}):
        namesakes = code.xpath(in_source, id=code.get("id", ""))
        code = next((other for other in namesakes if other.tag == code.tag), code)
    # XLIFF 2 keeps the original in a <data> element of the unit.
    key = code.get("dataRef")
    stored = key and code.xpath("string(ancestor::*[*/*/@id=$k][1]/*/*[@id=$k])", k=key)
    if any(map(LINE_BREAK.search, [code.text or "", stored or "", *code.values()])):
        return "\0"
    text = code.get("equiv-text") or code.text or stored or code.get("disp", code.get("equiv", ""))
    is_formatting = _name(code) not in ("ph", "x") or _MARKUP.match(text)
    return "" if is_formatting else html.unescape(text)


def _name(element: Any) -> str:
    """The element's name without its namespace."""
    return element.tag.rpartition("}")[2]
