"""What training shows of the units that are written onto a number, as 분 is in 5분.

A model reads a placeholder for the number. Few pairs teach it what the unit then becomes, and it is
as sure of a wrong guess as of a right one. So an output is checked against the pairs themselves.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from kseq2seq.text.patterns import CASED, COMMON, CURRENCY, MULTIPLIERS
from kseq2seq.text.pipeline import MARKS
from kseq2seq.text.twins import twin_key

_AMOUNT = rf"([{CURRENCY}]?)([0-9][0-9.,]*)[{''.join(MULTIPLIERS)}]*([^\W\d_{CASED}{MARKS}]*)"
"""A currency's sign, the digits, and the letters after the number. 만 is a part of the number."""

_WELL_KNOWN = 50


def learn_units(pairs: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    """Each common unit with the most telling word of its targets, such as "0분 minutes".

    A unit begins with 0, or with 0000 where it follows a number as long as a year. One that
    training shows very often is left to the model, and has no word.
    """
    targets_of: dict[str, list[set[str]]] = defaultdict(list)
    words_for = {twin_key(source): _words(target) for source, target in pairs}
    for source, words in words_for.items():
        for unit in {unit for amount in _amounts(source) for unit in _units(*amount)}:
            targets_of[unit].append(words)
    texts_with = Counter(chain(*words_for.values()))
    units = []
    for unit, targets in sorted(targets_of.items()):
        # For each word that many of the unit's targets hold: the share of its uses that are theirs.
        telling = {
            word: count / texts_with[word]
            for word, count in sorted(Counter(chain(*targets)).items())
            if count > 0.4 * len(targets) and texts_with[word] >= COMMON
        }
        if len(targets) >= _WELL_KNOWN:
            units.append(unit)
        elif len(targets) >= COMMON and telling:
            units.append(f"{unit} {max(telling, key=telling.__getitem__)}")
    return tuple(units)


def may_have_lost_a_unit(source: str, output: str, units: Sequence[str]) -> bool:
    """Whether the source has a unit that training does not show, or the output lacks its word.

    >>> [may_have_lost_a_unit("5분만", text, ["0분 minutes"]) for text in ("Just 5.", "5 minutes.")]
    [True, False]
    """
    word_of = {unit: word for unit, _, word in (entry.partition(" ") for entry in units)}
    written = {"", *_words(output)}

    def is_lost(digits: str, letters: str) -> bool:
        # Four digits may be a price. They count as a year only before a unit that years have had.
        known = [unit for unit in _units(digits, letters) if unit in word_of] or _units("", letters)
        return written.isdisjoint(map(word_of.get, known))

    return any(is_lost(*amount) for amount in _amounts(source))


def _amounts(text: str) -> list[tuple[str, str]]:
    """Each number with the letters after it, unless it has its unit already, as $5 has."""
    found = re.findall(_AMOUNT, text)
    return [(digits, letters) for sign, digits, letters in found if letters and not sign]


def _units(digits: str, letters: str) -> list[str]:
    """The units that the letters after a number may begin with."""
    return [("0000" if len(digits) == 4 else "0") + letters[:size] for size in (1, 2, 3)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+", text.lower()))
