"""What the translator asks of an engine, which holds the weights and sees only token ids."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from kseq2seq.search.options import Constraints, SearchOptions

SourceIds = Sequence[np.ndarray]
"""A batch of sources as each model reads them: `[batch, source]` ids, then eos, then zeros."""


class Output(NamedTuple):
    """A sequence that a search has found. It ends in eos, unless the length limit has cut it."""

    ids: np.ndarray
    score: float
    chance: float | None = None


class Engine(Protocol):
    """`kseq2seq/engines/` has one for Keras, and one for ONNX Runtime and LiteRT."""

    threads: int
    """How many batches it should work on at once."""

    def batch_size(self, options: SearchOptions, constraints: Constraints) -> int:
        """The most sources to search together. It refuses options that it cannot obey."""

    def search(
        self, sources: SourceIds, options: SearchOptions, constraints: Constraints, exhaustive: bool
    ) -> list[list[Output]]:
        """Each source's `n_best` outputs under the forward models, best first."""

    def score(self, sources: SourceIds, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Teacher forcing: the log probability of each of the `[batch, target]` labels.

        The second result is the first model's attention, `[batch, target, source]`, if it has any.
        """

    def score_backward(self, sources: SourceIds, outputs: np.ndarray) -> np.ndarray:
        """`[batch, n]`: the backward models' mean log probability of `[batch, n, length]` ids."""
