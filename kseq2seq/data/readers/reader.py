"""What every kind of file is opened as, so that a corpus and a stream can both be made of it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from kseq2seq.data.corpus import Corpus, NumberedPair, gather


class Reader(NamedTuple):
    """A table or two aligned files whose layout is known. `Corpus` explains the last fields."""

    pairs: Callable[[], Iterator[NumberedPair]]
    """Each call starts a pass from the first pair."""
    origin: str
    reading: dict[str, Any]
    notes: tuple[str, ...] = ()

    def gather(self, pairs: Iterable[NumberedPair]) -> Corpus:
        """Some or all of this reader's pairs, as a corpus."""
        return gather(pairs, self.origin, self.reading, self.notes)
