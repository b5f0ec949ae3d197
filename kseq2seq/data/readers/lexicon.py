"""Pronouncing dictionaries, such as CMUdict: a word, white space, and phones between spaces."""

import re
from collections.abc import Iterator

from kseq2seq.data.readers.files import TextFile
from kseq2seq.data.readers.rows import Row, Table

# A phone is one or two Latin, IPA or Greek letters, with any diacritics and a digit for stress.
_LETTER, _DIACRITICS = "[A-Za-z@\u00c0-\u02af\u03b1-\u03c9]", "[\u02b0-\u036f\u1d2c-\u1dff:]*"
_PHONE = re.compile(rf"{_DIACRITICS}({_LETTER}{_DIACRITICS}){{1,2}}\d?")
_COMMENT = re.compile(r"(?:^;;;|(?:^|\s)#+(?=\s|$))(.*)")
_VARIANT_MARK = re.compile(r"(?<=\S)\(\d{1,2}\)$")


def is_lexicon(sample: list[str]) -> bool:
    """Whether these lines are words and their phones, with only spaces between them."""
    entries = [cells for cells in map(_split, sample) if cells]
    lines = [line for line in sample if _split(line)]
    has_delimiter = [bool(re.search("[\t,;|]", line.partition(" # ")[0])) for line in lines]
    if 2 * sum(has_delimiter) >= len(lines):
        return False
    return are_pronunciations([cells[0] for cells in entries], [cells[-1] for cells in entries])


def open_lexicon(file: TextFile) -> Table:
    """The dictionary as a table of two columns."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            if cells := _split(line):
                yield Row(number, cells)

    return Table("lexicon", "a pronouncing dictionary", rows)


def are_pronunciations(words: list[str], sounds: list[str]) -> bool:
    """Whether the first column mostly holds single words, and the second mostly their phones."""
    spelled = [word for word in words if " " not in word and not _PHONE.fullmatch(word)]
    tokens = [token for text in sounds for token in text.split()]
    phones = [token for token in tokens if _PHONE.fullmatch(token)]
    return 2 * len(spelled) > len(words) and len(phones) > max(0.8 * len(tokens), len(words))


def without_variant_mark(word: str) -> str:
    """A dictionary lists the second pronunciation of `read` under `read(2)`."""
    return _VARIANT_MARK.sub("", word)


def _split(line: str) -> list[str]:
    """The word and its phones. A `#` that only phones follow is a symbol, and starts no comment."""
    if comment := _COMMENT.search(line):
        tokens = comment[1].replace("#", " ").split()
        if line.startswith(";;;") or not tokens or not all(map(_PHONE.fullmatch, tokens)):
            line = line[: comment.start()]
    return line.strip().split(maxsplit=1)
