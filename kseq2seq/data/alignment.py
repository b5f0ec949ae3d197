"""Which target tokens translate each source token, by IBM Model 1 (Brown et al., 1993).

Each target token comes from one token of its source, or from none, with a probability t(y | x) that
depends on the two tokens alone. Expectation maximisation finds t. nltk has the same model, and is
the oracle of the tests; these few lines of NumPy do its work on a whole corpus in a few seconds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kseq2seq.data.tokenizers import PAD

IdPair = tuple[np.ndarray, np.ndarray]
"""The ids of a source and of its target."""

_ITERATIONS = 5

_MAX_LINKS = 6_000_000
"""A link joins a source token to a target token of its pair. More links are thinned out."""


class Lexicon(NamedTuple):
    """One row for each two tokens that met in a pair. They are sorted by source.

    The source `PAD` stands for no token.
    """

    sources: np.ndarray
    targets: np.ndarray
    counts: np.ndarray
    """How often the target token came from the source token, as expected under the model."""

    def best(self) -> "Lexicon":
        """The row of each source's likeliest target."""
        order = np.lexsort((-self.counts, self.sources))
        firsts = order[np.unique(self.sources, return_index=True)[1]]
        return Lexicon(*(column[firsts] for column in self))


def learn_lexicon(pairs: Sequence[IdPair]) -> Lexicon:
    """Runs expectation maximisation over the pairs."""
    links = np.cumsum([(len(source) + 1) * len(target) for source, target in pairs])
    if links[-1] > _MAX_LINKS:
        kept = np.linspace(0, len(pairs) - 1, max(1, len(pairs) * _MAX_LINKS // links[-1]))
        pairs = [pairs[int(index)] for index in kept]
    size = 1 + max(int(target.max()) for _, target in pairs)
    # For each pair, a [target, source] table of links. One number names the two tokens of a link.
    tables = [
        np.add.outer(target, np.append(source, PAD) * np.int64(size)) for source, target in pairs
    ]
    # The links of one target token are consecutive, and they share a probability of 1.
    widths = np.concatenate([np.full(len(table), table.shape[1]) for table in tables])
    starts = np.cumsum(widths) - widths
    distinct, row_of_link = np.unique(np.concatenate(tables, axis=None), return_inverse=True)
    sources, targets = np.divmod(distinct, size)

    probabilities = np.ones(len(distinct))
    for _ in range(_ITERATIONS):
        shares = probabilities[row_of_link]
        shares /= np.repeat(np.add.reduceat(shares, starts), widths)  # Expectation
        counts = np.bincount(row_of_link, shares)
        probabilities = counts / np.bincount(sources, counts)[sources]  # Maximisation
    return Lexicon(sources, targets, counts)
