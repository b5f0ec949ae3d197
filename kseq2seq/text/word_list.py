"""A list of the target language's words, and what it adds to the score of an output.

`tool/runs/listing.py` learns the weights.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

LONGEST_NGRAM = 6
WORD_START, WORD_END = "\t", "\n"  # No output holds these.


class WordList(NamedTuple):
    """The words, in lower case, and the weights, as JSON can hold them.

    >>> words = WordList({"cat": 3.0}, {"\\tc": 0.5, "at": 0.25}, per_letter=-1.0)
    >>> words.bonus("Cat"), words.bonus("bat")
    (0.75, -2.75)
    """

    words: dict[str, float]
    """What each word of the list gains for being in it."""

    ngrams: dict[str, float]
    """A language model of the list's letters. It favours what is spelled like the listed words."""

    per_letter: float

    def bonus(self, output: str) -> float:
        """What is added to the output's log probability. It is finite for any output."""
        word = output.lower()
        spelling = sum(filter(None, map(self.ngrams.get, ngrams_of(word))))
        return self.words.get(word, 0.0) + spelling + self.per_letter * len(word)


def ngrams_of(word: str) -> Iterator[str]:
    """Every run of up to `LONGEST_NGRAM` letters. The word's start and end count as letters."""
    marked = WORD_START + word + WORD_END
    return map(marked.__getitem__, _runs(len(marked)))


@lru_cache(maxsize=64)
def _runs(length: int) -> list[slice]:
    sizes = range(1, LONGEST_NGRAM + 1)
    return [slice(at, at + size) for size in sizes for at in range(length - size + 1)]
