"""What training shows of the units that are written onto a number, as 분 is in 5분.

A model reads a placeholder for the number. Few pairs teach it what the unit then becomes, and it is
as sure of a wrong guess as of a right one. So an output is checked against the pairs themselves.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from kseq2seq.text.patterns import CASED, COMMON
from kseq2seq.text.pipeline import MARKS

_UNIT = rf"([0-9]+)([^\W\d_{CASED}{MARKS}]+)"
_WELL_KNOWN = 50


def learn_units(pairs: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    """Each common unit with the most telling word of its targets, such as "0분 minutes".

    A unit begins with 0, or with 0000 where it follows a number as long as a year. One that
    training shows very often is left to the model, and has no word.
    """
    targets_of: dict[str, list[set[str]]] = defaultdict(list)
    words = {source: _words(target) for source, target in pairs}
    for source, own in words.items():
        for unit in {unit for forms in _units(source) for unit in forms}:
            targets_of[unit].append(own)
    texts_with = Counter(word for own in words.values() for word in own)
    units = []
    for unit, targets in sorted(targets_of.items()):
        # For each word that many of the unit's targets hold: the share of its uses that are theirs.
        telling = {
            word: count / texts_with[word]
            for word, count in sorted(Counter(word for own in targets for word in own).items())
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
    return any(written.isdisjoint(map(word_of.get, forms)) for forms in _units(source))


def _units(text: str) -> list[list[str]]:
    """For each number with letters after it, the units that those may begin with."""
    return [
        [("0000" if len(digits) == 4 else "0") + letters[:size] for size in (1, 2, 3)]
        for digits, letters in re.findall(_UNIT, text)
    ]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+", text.lower()))
