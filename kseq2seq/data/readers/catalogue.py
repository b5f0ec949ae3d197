"""Catalogues of gettext, which polib parses."""

import gettext
import re

import polib

from kseq2seq.data.readers.files import TextFile
from kseq2seq.data.readers.reader import Row, Table
from kseq2seq.data.readers.translation_memory import untranslated_note


def is_catalogue(file: TextFile) -> bool:
    """Whether the file's name or its first entry says that it is a gettext catalogue."""
    first = next((line for line in file.sample if not line.startswith("#")), "")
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
    notes = untranslated_note(file, sum(not e.obsolete for e in catalogue) - len(translated))
    names = ["msgid", "msgstr"]
    return Table(file.name, "gettext", "gettext", rows.__iter__, names, [0, 1], notes=notes)
