"""What translators' tools write: TMX and XLIFF, parsed by lxml, and gettext, parsed by polib."""

import gettext
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polib
from lxml import etree

from kseq2seq.data.readers.files import TextFile
from kseq2seq.data.readers.reader import Row, Table

_Unit = tuple[int, dict[str, str]]
"""The line of a translation unit, and its text in each language. It has none if untranslated."""

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_UNITS = ("tu", "trans-unit", "unit")
_CODES = {"bpt", "ept", "it", "ph", "ut", "x"}
"""Elements inside a segment that stand for the original document's markup, and not for its text."""
_LINE_BREAK = re.compile(r"^(xlf:|x-)?(lb|br|tab)$|<br\b|\\(n|t|line|par|tab)\b|^\s+$", re.I)


def is_xml(file: TextFile) -> bool:
    """Whether the file's name or its first line says that it is XML."""
    if file.has_suffix(".tmx", ".xlf", "xliff", ".xml"):
        return True
    first_line = next(filter(str.strip, file.pieces()), "")
    return bool(re.match(r"\s*<(\?xml |!DOCTYPE tmx|tmx version|xliff )", first_line))


def open_xml(file: TextFile) -> Table:
    """The units of TMX or XLIFF as rows, with a column for each language and the source first."""
    facts = {"source": ""}
    kinds = Counter(tuple(texts) for _, texts in _units(file, facts))
    source = facts["source"]
    found = dict.fromkeys(language for kind in kinds for language in kind)
    names = sorted(found, key=lambda name: (name != source, name[:2] != source[:2]))
    notes = _untranslated_note(file, kinds[()])
    # en-US and en-GB also make one column `en`, unless some unit translates one into the other.
    joined: dict[str, list[str]] = {}
    for name in names:
        joined.setdefault(name.partition("-")[0], []).append(name)
    if any(len({name.partition("-")[0] for name in kind}) < len(kind) for kind in kinds):
        joined = {name: [name] for name in names}
    columns = {name: [name] for name in names}
    for language, regions in joined.items():
        if len(regions) > 1:
            columns[language] = regions
            notes += (
                f"In {file.name}, the language {language!r} joins {' and '.join(regions)}. To "
                "read only one of them, name it in `columns` (--columns).",
            )

    def rows() -> Iterator[Row]:
        for line, texts in _units(file, {}):
            if texts:
                cells = ["".join(texts.get(name, "") for name in c) for c in columns.values()]
                yield Row(line, cells)

    sides = [list(columns.values()).index(regions) for regions in joined.values()]
    is_source_named = any(name[:2] == source[:2] for name in names)
    kind, pair = facts["format"], sides if len(sides) == 2 else None
    return Table(kind, kind.upper(), rows, list(columns), pair, is_source_named, notes=notes)


def _units(file: TextFile, facts: dict[str, str]) -> Iterator[_Unit]:
    """The units of the file. Its format and its source language are put into `facts`."""
    for element in _elements(file):
        root = element.getroottree().getroot()
        name, kind = _name(element), _name(root)
        place = f"{file.name}, line {element.sourceline:,}"
        if kind not in ("tmx", "xliff"):
            raise ValueError(
                f"{file.name} is XML of the kind <{kind:.40}>, not TMX or XLIFF. Export the pairs "
                "as one of these, or as CSV."
            )
        facts["format"] = kind
        if name == "header" and kind == "tmx":
            facts["source"] = element.get("srclang", "").lower()
        if name not in _UNITS:
            continue
        if entities := list(element.iter(etree.Entity)):
            raise ValueError(
                f"{place}: the entity {entities[0].name!r:.40} is not expanded. Write its text in "
                "its place."
            )
        if name == "tu":
            yield element.sourceline, _tmx_texts(element, place)
        else:
            # XLIFF 1.2 names the languages on each <file>, and XLIFF 2 on the root.
            given = next(element.iterancestors("{*}file"), root)
            source = given.get("source-language", root.get("srcLang", "source")).lower()
            target = given.get("target-language", root.get("trgLang", source)).lower()
            facts["source"], languages = source, (source, "target" if target == source else target)
            for texts in _xliff_texts(element):
                yield element.sourceline, dict(zip(languages, texts, strict=False))
        element.clear()  # Units that are done are forgotten, so that a stream needs little memory.
        while element.getprevious() is not None:
            del element.getparent()[0]


def _elements(file: TextFile) -> Iterator[Any]:
    """Each header and unit, and then the root. No DTD is fetched, and no entity is expanded."""
    tags = ["{*}" + name for name in ("header", *_UNITS)]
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
            "`encoding` (--encoding), such as utf-8-sig or cp1252."
        ) from None


def _tmx_texts(unit: Any, place: str) -> dict[str, str]:
    texts: dict[str, str] = {}
    for variant in unit.iterchildren("{*}tuv"):
        language = variant.get(_XML_LANG, variant.get("lang", "")).lower()  # TMX 1.1 has `lang`.
        if not language:
            raise ValueError(f"{place}: a <tuv> names no language. Give it an xml:lang attribute.")
        if language in texts:
            raise ValueError(f"{place}: a unit has two texts in {language!r}. Give each a <tu>.")
        texts[language] = _text(next(variant.iterchildren("{*}seg"), None))
    return texts


def _xliff_texts(unit: Any) -> Iterator[tuple[str, ...]]:
    """The source and the target of each segment, or no texts for one that is not translated."""
    segments = unit.findall("{*}segment") or [unit]  # Only XLIFF 2 has these.
    pairs = [(segment.find("{*}source"), segment.find("{*}target")) for segment in segments]
    if marks := unit.findall("{*}seg-source//{*}mrk[@mtype='seg']"):  # XLIFF 1.2's sentences.
        targets = {m.get("mid"): m for m in unit.iterfind("{*}target//{*}mrk[@mtype='seg']")}
        pairs = [(mark, targets.get(mark.get("mid"))) for mark in marks] if targets else pairs
    is_locked = unit.xpath("string(ancestor-or-self::*[@translate][1]/@translate)") == "no"
    for source, target in pairs:
        texts = _text(source), _text(target)
        # Some tools start the target of a new segment as a copy of its source.
        state = texts[1] and (target.get("state") or target.getparent().get("state"))
        is_copy = texts[0] == texts[1] and state in ("new", "needs-translation", "initial")
        yield texts if texts[1] and not is_copy and not is_locked else ()


def _text(segment: Any) -> str:
    """The segment without its codes. A line break that alone parts two words becomes a space."""
    text = "" if segment is None else "".join(_pieces(segment))
    if "\0" in text:
        text = re.sub(r"(?<=[^\s\0])\0++(?=\S)", " ", text).replace("\0", "")
    return text.strip()


def _pieces(element: Any) -> Iterator[str]:
    """The texts inside an element. A NUL, which XML cannot hold, stands for each line break."""
    yield element.text or ""
    for child in element:
        if child.tag is not etree.PI and _name(child) not in _CODES:
            yield from _pieces(child)
        else:
            # XLIFF 2 keeps the markup itself in a <data> element of the unit.
            key = child.get("dataRef")
            stored = key and child.xpath("string(ancestor::*[*/*/@id=$k][1]/*/*[@id=$k])", k=key)
            if any(map(_LINE_BREAK.search, [child.text or "", stored or "", *child.values()])):
                yield "\0"
        yield child.tail or ""


def _name(element: Any) -> str:
    """The element's name without its namespace."""
    return element.tag.rpartition("}")[2]


def is_catalogue(file: TextFile, sample: list[str]) -> bool:
    """Whether the file's name or its first entry says that it is a gettext catalogue."""
    first = next((line for line in sample if not line.startswith("#")), "")
    return file.has_suffix(".po", ".pot") or first.startswith(('msgid "', 'msgctxt "'))


def open_catalogue(file: TextFile) -> Table:
    """A row for each translated message, and a further one for its plural."""
    # polib would also end a line at U+2028 and the like, so these become spaces.
    text = "".join(" ".join(line.splitlines()) + "\n" for line in file.lines())
    rows: list[Row] = []
    try:
        catalogue = polib.pofile(text, encoding="utf-8")
        translated = catalogue.translated_entries()
        rule = re.search("plural *=([^;]+)", catalogue.metadata.get("Plural-Forms", ""))
        for entry in translated:
            pairs = [(entry.msgid, entry.msgstr)]
            if forms := entry.msgstr_plural:
                # The catalogue's rule says which form goes with a count. We count 1 and 3,
                # because some languages have a special form for 2.
                form_of = gettext.c2py(rule[1].strip() if rule else "n != 1")
                counts = {1: entry.msgid, 3: entry.msgid_plural}
                pairs = [(source, forms.get(form_of(n), "")) for n, source in counts.items()]
            rows += [Row(max(entry.linenum, 1), [s.strip(), t.strip()]) for s, t in pairs]
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{file.name} is not a valid gettext catalogue: {error}. Mend what `msgfmt -c` reports."
        ) from None
    notes = _untranslated_note(file, sum(not e.obsolete for e in catalogue) - len(translated))
    return Table("gettext", "gettext", rows.__iter__, ["msgid", "msgstr"], [0, 1], notes=notes)


def _untranslated_note(file: TextFile, count: int) -> tuple[str, ...]:
    note = f"In {file.name}, entries without a finished translation were left out: {count:,}."
    return (note,) if count else ()
