"""A caller's texts on their way through a graph: checked, sorted, batched, and put back."""

import contextlib
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.progress import Progress
from kseq2seq.data.batching import MAX_LENGTH, lengths_of, pad_with_eos, to_ids
from kseq2seq.data.placeholders import Glossary, Hidden
from kseq2seq.data.tokenizers import as_strings
from kseq2seq.inference.graphs import InferenceGraphs, SearchInputs
from kseq2seq.inference.text import TextCodec, as_tensor
from kseq2seq.search import cost
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, Constraints, SearchOptions
from kseq2seq.search.step import SearchResult

_BATCH_TOKENS = 4096
"""A batch holds about this many tokens at most, which bounds its memory."""

_BATCH_BEAMS = 640
"""A batch holds about this many prefixes at most."""


class Output(NamedTuple):
    """A hypothesis as the graphs give it."""

    ids: np.ndarray
    score: float


class Sources:
    """A caller's texts, tokenized once.

    Attributes:
        ids: For each member of the ensemble, the ids of each text.
        lengths: The most tokens that any member makes of each text.
        originals: For each text, what its placeholders stand for.
    """

    def __init__(self, codec: TextCodec, texts: list[str], owners: Any = None) -> None:
        """`owners` gives, for messages, the position of the caller's text that each is part of."""
        self.texts, self._codec = texts, codec
        self.originals: list[list[str]] = [[] for _ in texts]
        self.ids = [to_ids(tokenizer, texts) for tokenizer in codec.source_tokenizers]
        self.lengths = np.max([lengths_of(rows) for rows in self.ids], axis=0)
        for index in np.flatnonzero(self.lengths > MAX_LENGTH):
            number = 1 + (index if owners is None else owners[index])
            raise ValueError(
                f"Text {number:,}, {texts[index][:30]!r}…, has {self.lengths[index]:,} tokens; "
                f"the limit is {MAX_LENGTH}. Split it into sentences."
            )

    def hide_names(
        self, graphs: InferenceGraphs, rows: np.ndarray, glossary: Glossary | None = None
    ) -> None:
        """Puts placeholders into these rows, if the model has any."""
        for start in range(0, len(rows), 500) if self._codec.placeholders else ():
            chunk = rows[start : start + 500]
            texts = as_strings([self.texts[row] for row in chunk])
            self._replace(chunk, graphs.run(self._codec.hide, (Constraints(),), texts, glossary))

    def _replace(self, rows: np.ndarray, hidden: Hidden) -> None:
        for row, originals in zip(rows, hidden.originals.numpy(), strict=True):
            self.originals[row] = [original.decode() for original in originals if original]
        changed = [index for index, row in enumerate(rows) if self.originals[row]]
        texts = [text.decode() for text in hidden.texts.numpy()[changed]]
        for tokenizer, ids in zip(self._codec.source_tokenizers, self.ids, strict=True):
            for row, new_ids in zip(rows[changed], to_ids(tokenizer, texts), strict=True):
                ids[row] = new_ids
        self.lengths[rows] = [max(len(ids[row]) for ids in self.ids) for row in rows]

    def padded(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Some of the texts, as the graphs take them."""
        return tuple(pad_with_eos([ids[row] for row in rows]) for ids in self.ids)


class SearchBatch:
    """The texts of one call and its search options, from which smaller batches are cut.

    Attributes:
        sources: The texts; or with `split_sentences`, their sentences.
        options: The options that the graph is traced for.
        max_batch_size: The most texts to search at once. It is lower for costlier options.
    """

    def __init__(self, graphs: InferenceGraphs, texts: list[str], keywords: dict[str, Any]) -> None:
        self._codec, self._keywords = graphs.codec, keywords
        self._given = SearchOptions.of(keywords)
        self.options = self._given.traced()
        self._sizes = [1] * len(texts)
        if self._given.split_sentences:
            paragraphs = [self._codec.sentences(text) for text in texts]
            self._sizes, texts = [*map(len, paragraphs)], [*chain(*paragraphs)]
        self.sources = Sources(self._codec, texts, np.repeat(range(len(self._sizes)), self._sizes))
        self._constraints = self._given.constraints(len(texts))
        self._codec.check(self._constraints)
        self._is_constrained = np.zeros(len(texts), bool)
        for table in self._constraints.given().values():
            self._is_constrained |= (table != "").reshape(len(texts), -1).any(axis=1)
        glossary = self._codec.glossary(self._given.glossary)
        self.sources.hide_names(graphs, np.flatnonzero(~self._is_constrained), glossary)
        each_step = self._checked_step_costs(graphs.default_limits(self.sources.lengths))
        self.max_batch_size = max(1, int(_BATCH_BEAMS // each_step.max(initial=1)))

    def alike(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows, in groups that one graph can search. With constraints there is no shortlist."""
        kinds = self._is_constrained[rows] & self.options.fast
        return [rows[kinds == kind] for kind in np.unique(kinds)]

    def by_text(self, results: list[Any]) -> list[list[Any]]:
        """From a result for each source, those of each of the caller's texts."""
        remaining = iter(results)
        return [[*islice(remaining, size)] for size in self._sizes]

    def inputs(self, rows: np.ndarray) -> SearchInputs:
        """The graph's inputs for some of the texts."""
        constraints = self._constraints.map(lambda table: as_tensor(table[rows]))
        if self.options.fast and not self._is_constrained[rows].any():
            constraints = Constraints()
        return SearchInputs(
            sources=self.sources.padded(rows),
            constraints=self._codec.constraint_ids(constraints),
            min_length=self._given.min_length,
            max_length=self._given.max_length or 0,
        )

    def outputs(self, rows: np.ndarray, result: SearchResult) -> Iterator[list[Output]]:
        """The outputs of each of those texts, best first. A blank text has one, which is empty."""
        for row, *parts in zip(rows, *(part.numpy() for part in result), strict=True):
            best = [
                Output(ids[:n], float(score)) for ids, n, score in zip(*parts, strict=True) if n
            ]
            if not self.sources.lengths[row]:
                best = [Output(np.zeros(0, np.int32), 0.0)]
            if not best:
                own = {k: table.tolist()[row] for k, table in self._constraints.given().items()}
                raise ValueError(
                    f"Search found no output for {self.sources.texts[row]!r:.60} that meets the "
                    f"options {self._keywords | own!r:.300}. Relax them, or raise `beam_size` or "
                    "`max_length`."
                )
            yield best

    def _checked_step_costs(self, limits: np.ndarray) -> np.ndarray:
        """What one step costs for each text. A search that costs too much is refused."""
        prefixes, required, banned = self._constraints
        required_tokens = self._token_counts(required)
        limits = limits + required_tokens + self._token_counts(prefixes)
        fixed = self._given.max_length
        limits = limits.clip(fixed or self._given.min_length, fixed or MAX_OUTPUT_LENGTH)
        banned_phrases = 0 if banned is None else self._codec.spelling.forms * banned.shape[1]
        each_step = cost.step_cost(self.options, required_tokens, banned_phrases)
        each_step = np.broadcast_to(each_step, len(required_tokens))
        for index in np.flatnonzero(each_step * limits > cost.MAX_COST):
            raise ValueError(
                f"The search for text {index + 1:,} would cost {(each_step * limits)[index]:,.0f} "
                f"hypotheses times steps, and the limit is {cost.MAX_COST:,}. {cost.REMEDY}"
            )
        return each_step

    def _token_counts(self, table: np.ndarray | None) -> np.ndarray:
        """How many target tokens each text's prefix, or its phrases together, take."""
        if table is None:
            return np.zeros(len(self.sources.texts), int)
        lengths = lengths_of(to_ids(self._codec.target_tokenizer, list(table.flat)))
        return lengths.reshape(len(table), -1).sum(axis=1)


def in_batches(
    work: Callable[[np.ndarray], Iterable[Any]], lengths: np.ndarray, batch_size: int, verbose: bool
) -> list[Any]:
    """Hands `work` the positions of similarly long texts, and puts its results in their places."""
    batches = _batches(lengths, checks.integer("batch_size", batch_size))
    results: list[Any] = [None] * len(lengths)

    def run(rows: np.ndarray) -> list[tuple[int, Any]]:
        return list(zip(rows, work(rows), strict=True))

    def finished(pool: ThreadPoolExecutor) -> Generator[list[tuple[int, Any]]]:
        yield from map(run, batches[:1])  # Alone, since it traces the graph.
        yield from pool.map(run, batches[1:])

    # Two at a time, so that one's small operations fill the cores that the other's leave idle.
    with (
        Progress(sys.stderr if verbose else None) as progress,
        ThreadPoolExecutor(2) as pool,
        contextlib.closing(finished(pool)) as outcomes,
    ):
        for done, (row, result) in enumerate(chain.from_iterable(outcomes), 1):
            results[row] = result
            progress.status = f"{done:,}/{len(lengths):,} texts"
    return results


def _batches(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    order, batches = np.argsort(-lengths, kind="stable"), []
    while len(order):
        size = min(batch_size, max(1, _BATCH_TOKENS // (lengths[order[0]] + 1)))
        batches.append(order[:size])
        order = order[size:]
    return batches
