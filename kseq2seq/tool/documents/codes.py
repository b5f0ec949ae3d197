"""The codes in a text, such as `%s`, `{name}` or `<b>`, which a program reads and no person."""

import html
import re
from collections.abc import Collection, Iterable

from kseq2seq.text.patterns import COMMON, PRINTF, TAG, VARIABLE

_CODE = re.compile(f"{TAG}|{PRINTF}|{VARIABLE}|[{{}}]", re.ASCII)
_FIXED_IN_ORDER = re.compile(r"<|%(?!%|\(|[0-9]+\$|L?[1-9]$)")
"""How a tag begins, or a directive of printf that takes the next argument."""

_ICU_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(plural|select|selectordinal)\s*,")


def keeps_codes(source: str, output: str) -> bool:
    """Whether the output has exactly its source's codes. Only those with a name may have moved.

    No output keeps those of a message such as `{n, plural, one {…} other {…}}`, since they are
    words, and another language needs other ones.

    >>> keeps_codes("%s has %d {unit}", "{unit}: %s, %d"), keeps_codes("%s has %d", "%d: %s")
    (True, False)
    """

    def codes(text: str) -> list[str]:
        return sorted(_CODE.findall(text), key=lambda x: "" if _FIXED_IN_ORDER.match(x) else x)

    return codes(source) == codes(output) and not _ICU_CHOICE.search(source)


def has_words(text: str) -> bool:
    """Whether there is a letter outside the codes. Otherwise a copy is the right translation."""
    return any(map(str.isalpha, _CODE.sub("", text)))


def are_rewritten(pairs: Iterable[tuple[str, str]]) -> bool:
    """Whether what looks like codes is part of the task, as in `cats` → `cat<n><pl>`."""
    are_kept = [keeps_codes(*pair) for pair in pairs if any(map(_CODE.search, pair))]
    return are_kept.count(False) >= max(COMMON, len(are_kept) / 2)


def tags_in(markup: str) -> set[str]:
    """The tags of some HTML or WebVTT."""
    return set(re.findall(TAG, markup))


def unescaped(markup: str) -> str:
    """HTML or WebVTT as a model reads it: with its tags, and with `&` in place of `&amp;`."""
    return re.sub(rf"({TAG})|&#?\w+;", lambda found: found[1] or html.unescape(found[0]), markup)


def escaped(text: str, tags: Collection[str]) -> str:
    """The reverse of `unescaped`. Of all that looks like markup, only `tags` remain so."""
    return re.sub(f"{TAG}|[&<>]", lambda x: x[0] if x[0] in tags else html.escape(x[0]), text)
