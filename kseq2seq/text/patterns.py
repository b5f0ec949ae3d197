r"""Classes of characters, and the kinds of text that a model passes through.

Python's `re` and TensorFlow's RE2 both read these patterns, so they use no look-around and no
`\p{…}`. `re` tries a pattern at every position, so one that scans far ahead and then fails takes
quadratic time on a long line. Here each such scan has a bound, begins only where a word does, or
ends where the next would begin.
"""

import re
import unicodedata
from array import array
from collections.abc import Iterable
from functools import cache
from itertools import compress, repeat

from kseq2seq.text.pipeline import CLOSE, MARKS, OPEN, PROTECTED, Rewrites

COMMON = 5
"""A word or a piece of one is common if this many different texts hold it, and otherwise rare."""

_LARGE_BLOCKS = ("㐀-䶿", "一-鿿", "가-힣")
"""Blocks of Unicode in which every character is a letter of one script."""


def letter_class(characters: Iterable[str]) -> str:
    """What goes between the brackets of a regular expression for these characters.

    >>> letter_class("dcbaz")
    'a-dz'
    """
    codes = set(map(ord, characters))
    firsts, lasts = (sorted(code for code in codes if code + step not in codes) for step in (-1, 1))
    ranges = (dict.fromkeys(ends) for ends in zip(firsts, lasts, strict=True))
    return "".join("-".join(re.escape(chr(code)) for code in ends) for ends in ranges)


def characters_of(character_class: str) -> str:
    """The reverse of `letter_class`."""
    return "".join(re.findall(f"[{character_class}]+", _all_characters()))


def script_of(character: str) -> str:
    """A letter's script, such as `"LATIN"`, or else a blank. Lone letters, as in ㅋㅋ, are JAMO."""
    if unicodedata.category(character)[0] not in "LM" or "\ufe00" <= character <= "\ufe0f":
        return ""
    return "JAMO" if "ㄱ" <= character <= "ㆎ" else unicodedata.name(character, "").split(" ")[0]


def letters_of(scripts: Iterable[str]) -> str:
    """The class of all letters of these scripts."""
    return _letters_of(frozenset(scripts))


def protecting(pattern: str) -> Rewrites:
    """Rewrites that mark each match as protected, unless it lies in a span that is already."""
    return [
        (f"{PROTECTED}|{pattern}", rf"{OPEN}\0{CLOSE}"),
        (f"({OPEN}){OPEN}|({CLOSE}){CLOSE}", r"\1\2"),
    ]


@cache
def silent_marks() -> str:
    """The class of the punctuation that is not pronounced."""
    marks = (mark for mark in _all_characters() if unicodedata.category(mark)[0] == "P")
    return letter_class(set(marks) - set("#%&@§‰"))


@cache
def _all_characters() -> str:
    """The first two planes of Unicode, which hold every living script."""
    return array("I", range(0x20000)).tobytes().decode("utf-32", "surrogatepass")


@cache
def _letters_of(scripts: frozenset[str]) -> str:
    """`script_of` is too slow to ask about every character, so their names narrow the search."""
    others = re.sub(f"[{''.join(_LARGE_BLOCKS)}]+", "", _all_characters())
    assigned = [*filter(str.isprintable, others)]
    names = map(unicodedata.name, assigned, repeat(""))
    beginnings = tuple("HANGUL" if script == "JAMO" else script for script in scripts)
    likely = compress(assigned, map(str.startswith, names, repeat(beginnings)))
    blocks = "".join(block for block in _LARGE_BLOCKS if script_of(block[0]) in scripts)
    return letter_class(letter for letter in likely if script_of(letter) in scripts) + blocks


ODD_SPACE = r"\t\x0b-\r\x1c-\x1f" + "\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
SPACE = ODD_SPACE + r"\x20"
"""The white space that `str.split` splits on, but for the line break."""

INVISIBLE = "\x01-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u180e\u200b\u200c\u200e\u200f\u202a-\u202e"
INVISIBLE += "\u2060-\u2069\ufeff"
JOINERS = "\u200d\ufe0e\ufe0f"
"""Joiners are invisible too, but belong to the emoji that they follow."""

VARIANTS = ("'’‘ʼ´`", "-‐‑", '"“”„', "?？", "!！", ",，", ":：", "~～〜")
"""Ways to type one mark. The first two groups also occur inside words."""

PUNCTUATION = ".,!?:;\"'-"
"""What any model of sentences is left to read, however seldom its training showed it."""

DECORATION = r"#&(-+/<->@\[-`{-~" + "¡-©«-´¶-¸»¿˂-˅\u2010-\u2bff\u3003-\u3004\u3008-\u3020\u3030"
DECORATION += "ㄱ-ㆎ\U0001f000-\U0001faff" + JOINERS
"""Emoji, bullets, brackets and the like. At either end of a sentence they are not part of it."""

CASED = "A-Za-zÀ-ÖØ-öø-ɏ\u0300-\u036fΑ-ώЀ-ԯḀ-ỿ"
"""The letters and accents of the Latin, Greek and Cyrillic scripts."""

UPPER = letter_class(filter(str.isupper, characters_of(CASED)))
LOWER = letter_class(filter(str.islower, characters_of(CASED)))
CASED_WORD = f"[{CASED}]+(?:['’&-][{CASED}]+)*"

ADDRESS = r"(?:https?://|www\.)[!#-;=?-~]*[0-9A-Za-z/]|\b[\w.'+-]{1,64}@[0-9A-Za-z.-]*[A-Za-z]"

CODE = (
    r"\b(?:[A-Z]+[_-]){0,8}[A-Za-z]*[0-9][0-9A-Za-z]*"
    "(?:[.,:][0-9][0-9A-Za-z]*|[_/-][0-9A-Z][0-9A-Za-z]*)*"
)
"""A word with a digit, and the parts that go on from it, as in 1,299.50 or AB-12/X."""

MULTIPLIERS = {"십十": 1, "백百": 2, "천千": 3, "만万萬": 4, "억億亿": 8}
"""Korean and Chinese numerals that may follow digits, with their zeros: 47만 is 470000."""

CURRENCY = "$¢-¥₠-₿"
_AMOUNT = (
    rf"(?:\B[-+−±])?(?:[{CURRENCY}][-−]?)?{CODE}[{''.join(MULTIPLIERS)}]*"
    f"(?:[%‰℃℉{CURRENCY}]|°[CF]?)?"
)

TAG = f"</?[A-Za-z][^<>\n{MARKS}]*>"
PRINTF = (
    r"%(?:\(\w+\)|[0-9]+\$)?[-+#']?[0-9*]*(?:\.[0-9*]+)?(?:hh?|ll?|[Ljtz])?"
    r"(?:[sdiufgxr@]|[cemopEFGX]\b)|%%|%L?[1-9]\b|%n\b"  # The last two are Qt's.
)
VARIABLE = rf"\$?\{{\{{?[^{{}}\n{MARKS}]*\}}\}}?|\$[A-Za-z_]\w*|\[X[0-9]+X\]"
"""A variable, such as `{name}` or `$HOME`. Weblate sends each of a message's codes as `[X4X]`."""

KINDS = {
    "addresses": ADDRESS + r"|\B[@#]\w+",
    "accelerators": r"\([&_][0-9A-Za-z]\)",
    "markup": f"{TAG}|&(?:amp|lt|gt|nbsp|#[0-9]+);",
    "format strings": rf"{PRINTF}|{VARIABLE}|\\[nt]",
    "file names": r"\b\w[\w-]{0,64}(?:[./][\w-]{1,64}){0,8}\.[a-z][a-z0-9]{1,4}\b(?:/[\w/-]*\w)?",
    "identifiers": r"\b[A-Za-z]+(?:_+[0-9A-Za-z]+)+",
    "numbers": f"{_AMOUNT}(?: ?[~–] ?{_AMOUNT})?",
}
"""What every model passes through, unless its training pairs rewrite that kind.

A new kind is one more line here. Where two kinds match at one place, the earlier wins. A match
should hold no line break, and none of the `MARKS` that stand around segments and protected spans.
"""


def canonical(text: str) -> str:
    """The form in which two texts count as equal: NFC, with single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())
