"""The pairs that a model has trained on. A training folder keeps them, and a model's file never."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from kseq2seq.pairs.corpus import Corpus, from_json_lines
from kseq2seq.pairs.stream import Pairs, parts_of

MOST_KEPT_PAIRS = 100_000
"""Of a larger corpus, a sample of this size is remembered."""


@dataclass(frozen=True, eq=False)
class TrainingPairs:
    """The pairs of the last `fit` and of earlier ones. A file of pairs is read on first use."""

    _last: Corpus | Path = field(default_factory=lambda: Corpus([], []))
    _earlier: Corpus | Path = field(default_factory=lambda: Corpus([], []))

    @cached_property
    def last(self) -> Corpus:
        """The last `fit`'s primary corpus, which a training folder answers as written."""
        return read_kept_pairs(self._last) if isinstance(self._last, Path) else self._last

    @cached_property
    def earlier(self) -> Corpus:
        """The extra pairs, and the pairs of earlier fits, whose targets may be out of date."""
        return read_kept_pairs(self._earlier) if isinstance(self._earlier, Path) else self._earlier

    def all(self) -> Corpus:
        """The earlier pairs and the last ones. There may be none."""
        return self.earlier + self.last

    def after(self, pairs: Pairs) -> "TrainingPairs":
        """The training pairs after one more `fit`.

        Only the primary corpus will be answered as written, since extra pairs may be a machine's.
        But a pair that was answered until now still is, if it is trained on again.
        """
        answered, *others = (_sample(corpus).filled() for corpus, _ in parts_of(pairs))
        rest = sum(others, Corpus([], []))
        again = set(rest)
        kept = self.last.select(index for index, pair in enumerate(self.last) if pair in again)
        answered += kept.without(answered)[: MOST_KEPT_PAIRS - len(answered)]
        return TrainingPairs(answered, (self.all().without(rest) + rest).without(answered))


def read_kept_pairs(file: Path) -> Corpus:
    """The pairs in a file of a training folder. An older folder lacks some of those files."""
    try:
        return from_json_lines(file)
    except (FileNotFoundError, NotADirectoryError):
        return Corpus([], [])
    except PermissionError:
        raise ValueError(
            f"Only its owner may read {file}, whose pairs the model answers as written. To do "
            "without them, pass `memory=False`, or open model.keras."
        ) from None


def _sample(pairs: Pairs) -> Corpus:
    if not isinstance(pairs, Corpus):
        return pairs.sample(MOST_KEPT_PAIRS)
    places = np.linspace(0, len(pairs) - 1, min(MOST_KEPT_PAIRS, len(pairs)))
    return pairs.select(places.round().astype(int))
