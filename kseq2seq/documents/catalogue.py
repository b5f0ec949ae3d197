"""Catalogues of gettext, which polib parses."""

import codecs
import gettext
import re

import polib

from kseq2seq.documents.files import TextFile
from kseq2seq.documents.reader import Row, Table
from kseq2seq.documents.translation_memory import untranslated_note

# An escaped backslash is matched too, so that it does not begin an escape of its own.
_ESCAPES = re.compile(r"(?:\\(?:[0-3]?[0-7]{1,2}|x[0-9A-Fa-f]{2}|a))+|\\\\")


def is_catalogue(file: TextFile) -> bool:
    """Whether the file's name or its first entry says that it is a gettext catalogue."""
    first = next((line for line in file.sample if not line.startswith("#")), "")
    return file.has_suffix(".po", ".pot") or first.startswith(('msgid "', 'msgctxt "'))


def open_catalogue(file: TextFile) -> Table:
    """A row for each translated message, and a further one for its plural."""
    lines = list(file.lines())
    rows: list[Row] = []
    try:
        text = "".join(_for_polib(line.strip(), file.encoding) + "\n" for line in lines)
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
            f"{file.name} cannot be read as a gettext catalogue: {error}. Rewrite it with "
            "`msgcat --to-code=UTF-8`, and mend any mistake that this reports."
        ) from None
    notes = untranslated_note(file, sum(not e.obsolete for e in catalogue) - len(translated))
    header = catalogue.metadata
    return Table(file.name, "gettext", "gettext", rows.__iter__, ["msgid", "msgstr"])._replace(
        sides=[0, 1],
        languages=[header.get("X-Source-Language") or "en", header.get("Language", "")],
        notes=notes,
    )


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
