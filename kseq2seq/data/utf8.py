"""Which characters a subword model may spell in loose bytes, as an automaton over those bytes.

A model could otherwise write half a character, or one that turns into another when the output is
normalised, and so slip past a ban.
"""

import math
import unicodedata
from functools import cache

import numpy as np

WHOLE_TOKEN = 256
"""The automaton's symbol for any token that is not a loose byte."""

INVALID = -1

_CHECKED = range(0x80, 0x30000)
"""Normalisation changes no character beyond these."""

_LEADS = ((0xC0, 32, 0x80), (0xE0, 16, 0x800), (0xF0, 8, 0x10000))
"""For characters of 2, 3 and 4 bytes: the first lead byte, their number, and the first code."""


@cache
def composing_characters() -> frozenset[str]:
    """The characters that NFC may merge with the one before: accents, Hangul vowels and finals."""
    composed = (c for c in map(chr, _CHECKED) if unicodedata.is_normalized("NFC", c))
    return frozenset(part for c in composed for part in unicodedata.normalize("NFD", c)[1:])


@cache
def character_automaton(normalization: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The next state `[states, 257]`, and the bytes that each state still lacks, `[states]`.

    State 0 lies between characters. Each other state stands for the ways in which a character
    that has been begun may end.
    """
    rows, missing = [np.full(WHOLE_TOKEN + 1, INVALID)], [0]
    known: dict[bytes, int] = {}

    def state_of(endings: np.ndarray) -> int:
        """Each further byte chooses among 64 equal parts of the code points that are left."""
        if not endings.any():
            return INVALID
        if len(endings) > 1 and endings.tobytes() not in known:
            row = np.full(WHOLE_TOKEN + 1, INVALID)
            row[0x80:0xC0] = [state_of(part) for part in endings.reshape(64, -1)]
            known[endings.tobytes()] = len(rows)
            rows.append(row)
            missing.append(round(math.log(len(endings), 64)))
        return known.get(endings.tobytes(), 0)

    allowed = _allowed_code_points(normalization)
    rows[0][:0x80] = rows[0][WHOLE_TOKEN] = 0
    for further, (lead, count, smallest) in enumerate(_LEADS, 1):
        codes = allowed[: count * 64**further].copy()
        codes[:smallest] = False  # UTF-8 allows only the shortest spelling.
        rows[0][lead : lead + count] = [state_of(part) for part in codes.reshape(count, -1)]
    return np.array(rows, np.int32), np.array(missing, np.int32)


def _allowed_code_points(normalization: str | None) -> np.ndarray:
    """True for each character that text can hold after the tokenizer has normalised it."""
    allowed = np.zeros(8 * 64**3, bool)
    allowed[0xA0:0x110000] = True
    allowed[0xD800:0xE000] = allowed[0xFFFD] = False
    merging = composing_characters() if normalization == "NFC" else ()
    for character in map(chr, _CHECKED):
        is_changed = normalization and not unicodedata.is_normalized(normalization, character)  # type: ignore[arg-type]
        if is_changed or character.isspace() or character in merging:
            allowed[ord(character)] = False
    return allowed
