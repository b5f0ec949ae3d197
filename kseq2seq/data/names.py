"""What counts as a name or a number for a corpus, and which of those its model will learn.

The patterns are read by TensorFlow's RE2, and in a LiteRT export by Python's `re`. A repetition
that may come to nothing has a bound, or `re` would take quadratic time on a long line of dashes.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from kseq2seq.data.corpus import Corpus
from kseq2seq.data.privacy import COMMON

ADDRESS = r"(?:https?://|www\.)[!-~]*[0-9A-Za-z/]|[0-9A-Za-z._+-]{1,64}@[0-9A-Za-z.-]*[A-Za-z]"

_CODE = (
    "(?:[A-Z]+[_-]){0,8}[A-Za-z]*[0-9][0-9A-Za-z]*"
    "(?:[.,:][0-9][0-9A-Za-z]*|[_/-][0-9A-Z][0-9A-Za-z]*)*"
)
"""A word with a digit, and the parts that go on from it, as in 1,299.50 or AB-12/X."""

_CASED = "A-Za-zÀ-ÖØ-öø-ɏ\u0300-\u036fΑ-ώЀ-ԯḀ-ỿ"
"""The letters and accents of the Latin, Greek and Cyrillic scripts."""


class Names:
    """The names and numbers of a corpus's sources.

    Attributes:
        spans: A regular expression for each address, code or word.
        signs: One for what makes such a span a name or a number, such as a capital or a digit.
    """

    def __init__(self, corpus: Corpus) -> None:
        sources, targets = (
            [unicodedata.normalize("NFC", text) for text in side]
            for side in (corpus.sources, corpus.targets)
        )
        self._pairs = list(zip(sources, targets, strict=True))
        foreign = _letters_of_targets_only(sources, targets)
        self.spans = "|".join([ADDRESS, _CODE, *(f"[{x}]+" for x in (_CASED, foreign) if x)])
        cased = re.findall(f"[{_CASED}]", "".join(map(chr, range(0x1F00))))
        capital = f"[{letter_class(filter(str.isupper, cased))}]"
        if _capitalizes_nouns(sources):  # Then only a capital inside a word is a sign.
            capital = "." + capital
        self.signs = f"[0-9@./{foreign}]|{capital}"
        self._counts = Counter(
            span
            for text in set(sources)
            for span in {*map(str.lower, re.findall(self.spans, text))}
        )

    def learned(self) -> list[str]:
        """In lower case, the spans that are common enough for the model to translate."""
        return sorted(span for span, count in self._counts.items() if count >= COMMON)

    def are_rewritten(self) -> bool:
        """Whether changing names or numbers is the task, as in reformatting dates or adding up."""

        def rewrites(source: str, target: str) -> bool:
            source = source[:1].lower() + source[1:]  # A sentence's first capital is no sign.
            return any(
                self._counts[span.lower()] < COMMON and span.lower() not in target.lower()
                for span in re.findall(self.spans, source)
                if re.search(self.signs, span)
            )

        return 5 * sum(rewrites(*pair) for pair in self._pairs) > len(self._pairs)


def letter_class(characters: Iterable[str]) -> str:
    """What goes between the brackets of a regular expression for these characters.

    >>> letter_class("dcbaz")
    'a-dz'
    """
    codes = set(map(ord, characters))
    firsts, lasts = (sorted(code for code in codes if code + step not in codes) for step in (-1, 1))
    return "".join(
        re.escape(chr(first)) + f"-{re.escape(chr(last))}" * (last > first)
        for first, last in zip(firsts, lasts, strict=True)
    )


def _letters_of_targets_only(sources: list[str], targets: list[str]) -> str:
    """The letters of the scripts that the targets are written in, and the sources are not."""

    def script(character: str) -> str:
        return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""

    def shares(texts: list[str]) -> dict[str, float]:
        counts = Counter(map(script, "".join(texts[:: 1 + len(texts) // 2000])))
        return {name: count / counts.total() for name, count in counts.items() if name}

    of_targets = {name for name, share in shares(targets).items() if share > 0.1}
    scripts = of_targets - {name for name, share in shares(sources).items() if share >= 0.05}
    if not scripts:
        return ""
    return letter_class(c for c in map(chr, range(0x10000)) if script(c) in scripts)


def _capitalizes_nouns(sources: list[str]) -> bool:
    """Whether, as in German, a third of the different words inside sentences have a capital."""
    words = set(re.findall(f"(?<=[{_CASED}] )[{_CASED}]+", "\n".join(sources)))
    return len(words) >= 100 and 3 * sum(word[0].isupper() for word in words) > len(words)
