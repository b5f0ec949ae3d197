"""The engine of a Keras model: the `tf.function` graphs, which have every search option."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import tensorflow as tf

from kseq2seq.data.tokenizers import as_strings
from kseq2seq.engines.graphs import Graphs, Member, SearchInputs
from kseq2seq.pairs.ids import lengths_of
from kseq2seq.search import cost
from kseq2seq.search.exhaustive import exhaustive_search
from kseq2seq.search.options import Constraints, SearchOptions
from kseq2seq.search.step import SearchResult
from kseq2seq.translator.engine import Output, SourceIds


class KerasEngine:
    """An `Engine` over the members' own weights, so it follows them as they train."""

    threads = 2
    """One batch's small operations fill the cores that the other's leave idle."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members

    @cached_property
    def graphs(self) -> Graphs:
        """The functions of tensors, which a SavedModel holds too."""
        return Graphs(self.members)

    def batch_size(self, options: SearchOptions, constraints: Constraints) -> int:
        _, required, banned = constraints
        required_tokens = 0
        if required is not None:
            lengths = lengths_of(self.graphs.tokenizer.plain.to_ids(list(required.flat)))
            required_tokens = lengths.reshape(required.shape).sum(axis=1).max()
        banned_phrases = 0 if banned is None else self.graphs.spelling.forms * banned.shape[1]
        highest = cost.step_cost(options, required_tokens, banned_phrases)
        # The graph refuses this too, but only after it has built large tables for the phrases.
        if highest * required_tokens > cost.MAX_COST:
            raise ValueError(cost.TOO_COSTLY)
        return max(1, int(cost.BATCH_COST // highest))

    def search(
        self, sources: SourceIds, options: SearchOptions, constraints: Constraints, exhaustive: bool
    ) -> list[list[Output]]:
        graphs, inputs = self.graphs, self.inputs(sources, options, constraints)
        with refusing_costly_searches():
            if exhaustive:
                return outputs_of(exhaustive_search(*graphs.build_search(options, inputs)))
            return outputs_of(graphs.run(graphs.search, (options.traced(),), inputs))

    def score(self, sources: SourceIds, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        log_probs, attention = self.graphs.run(self.graphs.score_targets, (), sources, labels)
        return log_probs.numpy(), None if attention is None else attention.numpy()

    def score_backward(self, sources: SourceIds, outputs: np.ndarray) -> np.ndarray:
        return self.graphs.run(self.graphs.score_backward, (), sources, outputs).numpy()

    def inputs(
        self, sources: SourceIds, options: SearchOptions, constraints: Constraints
    ) -> SearchInputs:
        """What the graphs take for a batch."""
        tensors = constraints.map(lambda table: tf.reshape(as_strings([*table.flat]), table.shape))
        ids = self.graphs.constraint_ids(tensors)
        return SearchInputs(tuple(sources), ids, options.min_length, options.max_length or 0)


def outputs_of(result: SearchResult) -> list[list[Output]]:
    """Each source's outputs, without the empty places."""
    return [
        [
            Output(ids[:length], float(score))
            for ids, length, score in zip(*row, strict=True)
            if length
        ]
        for row in zip(*(part.numpy() for part in result), strict=True)
    ]


@contextmanager
def refusing_costly_searches() -> Iterator[None]:
    """Turns the graph's refusal of a search into the error that any other bad option gives."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if cost.TOO_COSTLY not in error.message:
            raise
        raise ValueError(cost.TOO_COSTLY) from None
