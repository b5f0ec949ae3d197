"""Which marks are letters, and which letters are each other's capitals, as training shows them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

IPA = frozenset(map(chr, range(0x250, 0x300)))
"""The letters that the phonetic alphabet adds to the Latin one."""

STOPS_AND_QUOTES = '.,!?:;"()„“”«»…'
"""In running text these stand beside words. Yet some spellings have them as letters."""

_ATTACHED = 0.1
"""Fewer of a dictionary's words end in a mark, and more of a text's do."""

DOTLESS_LOWER = [("I", "ı"), ("İ", "i")]
DOTLESS_UPPER = [("i", "İ")]
"""The rewrites before a change of case. Where ı is a letter, its capital is I, and i's is İ."""


class Marks(NamedTuple):
    """For a model of words, the `STOPS_AND_QUOTES` that are letters in each place of a word."""

    first: str = ""
    inside: str = ""
    last: str = ""
    alone: str = ""
    """The symbols and digits that are words of their own, since the targets change them."""

    @classmethod
    def learn(cls, pairs: Sequence[tuple[str, str]]) -> "Marks":
        """Inside a word, a mark is a letter. At an end of one, it is if the targets show it.

        It is too if the sources are a text's words as they stand, with their punctuation, and the
        targets leave that out, as glosses do.

        >>> words = [("!ka", "ǃ k a"), ("!ti", "ǃ t i"), ("!u", "ǃ u"), ("ku:ti", "k uː t i")]
        >>> others = [("dr.", "d r"), ("mr.", "m r"), ("st.", "s t"), ("&", "and")]
        >>> Marks.learn(10 * words + others)
        Marks(first='!', inside=':', last='', alone='&')
        """
        words = [(source, target) for source, target in pairs if any(map(str.isalpha, source))]
        text = "\n".join(source for source, _ in words)
        inside = set(re.findall(rf"[^\W\d]([{STOPS_AND_QUOTES}])(?=[^\W\d])", text))
        first, last = (
            {mark for mark in STOPS_AND_QUOTES if _is_shown(mark, end, words)} for end in (0, -1)
        )
        dropped = [s for s, target in words if s[-1] in STOPS_AND_QUOTES and s[-1] != target[-1]]
        if len(dropped) > _ATTACHED * len(words):
            first |= {source[0] for source, _ in words} & {*STOPS_AND_QUOTES}
            last |= {source[-1] for source in dropped}
        lone = {source for source, target in pairs if len(source) == 1 and source != target}
        alone = [symbol for symbol in lone if not symbol.isalpha()]
        return cls(*("".join(sorted(marks)) for marks in (first, inside, last, alone)))


def _is_shown(mark: str, end: int, pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether the words with the mark at that end have a sign of it in their targets.

    A sign is a character that most of those targets add, and that other targets seldom have. The
    stop of "dr." has none, whether the targets drop it or leave it where it is.
    """
    marked = [(source, target) for source, target in pairs if source[end] == mark]
    if len(marked) < 3:
        return False
    added = Counter(
        character
        for source, target in marked
        for character in set(target.strip(mark)) - set(source.strip(mark))
    )
    others = [target for source, target in pairs if mark not in source]
    return any(
        2 * count > len(marked) and 10 * sum(character in each for each in others) <= len(others)
        for character, count in added.items()
    )


def has_dotless_i(texts: Sequence[str]) -> bool:
    """Whether ı is a letter of these texts, as in Turkish, and not just of a few names in them."""
    text = "".join(texts)
    return 10 * text.count("ı") > text.count("i")


def stand_ins(letters: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each small letter that a model lacks, the known one that Unicode counts as the same.

    >>> stand_ins("σςſz", known="σs")
    {'ς': 'σ', 'ſ': 's'}
    """
    lacking = [letter for letter in letters if letter.islower() and letter not in known]
    return {letter: letter.casefold() for letter in lacking if letter.casefold() in set(known)}


def has_phonetic_letters(tokens: list[str]) -> bool:
    """Whether a vocabulary holds several of IPA's letters, of which a spelling has one or two."""
    return len(IPA.intersection("".join(tokens))) > 3
