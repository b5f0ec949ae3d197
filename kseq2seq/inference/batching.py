"""A caller's texts on their way through a graph: checked, sorted, batched, and put back."""

import contextlib
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import keras
import numpy as np

from kseq2seq import checks
from kseq2seq.data.batching import MAX_LENGTH, lengths_of, pad, to_ids
from kseq2seq.inference.graphs import SearchInputs
from kseq2seq.inference.text import TextCodec, as_tensor
from kseq2seq.search.options import SearchOptions
from kseq2seq.search.step import SearchResult

_BATCH_TOKENS = 4096
"""A batch holds about this many tokens at most, which bounds its memory."""

_BATCH_BEAMS = 640
"""A batch holds about this many prefixes at most."""

_SECONDS_BEFORE_PROGRESS = 3


class Output(NamedTuple):
    """A hypothesis as the graphs give it."""

    ids: np.ndarray
    score: float


class Sources:
    """A caller's texts, tokenized once.

    Attributes:
        ids: For each member of the ensemble, the ids of each text.
        lengths: The most tokens that any member makes of each text.
    """

    def __init__(self, codec: TextCodec, texts: list[str]) -> None:
        self.texts = texts
        self.ids = [to_ids(tokenizer, texts) for tokenizer in codec.source_tokenizers]
        self.lengths = np.max([lengths_of(rows) for rows in self.ids], axis=0)
        for index in np.flatnonzero(self.lengths > MAX_LENGTH):
            raise ValueError(
                f"Text {index + 1:,}, {texts[index][:30]!r}…, has {self.lengths[index]:,} tokens; "
                f"the limit is {MAX_LENGTH}. Split it into sentences."
            )

    def padded(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Some of the texts, as the graphs take them."""
        return tuple(pad([ids[row] for row in rows]) for ids in self.ids)


class SearchBatch:
    """The texts of one call and its search options, from which smaller batches are cut.

    Attributes:
        options: The options that the graph is traced for.
        max_batch_size: The most texts to search at once. It is lower for costlier options.
    """

    def __init__(self, codec: TextCodec, texts: list[str], keywords: dict[str, Any]) -> None:
        self.sources, self._codec, self._keywords = Sources(codec, texts), codec, keywords
        self._given = SearchOptions.of(keywords)
        self.options = self._given.traced()
        self._constraints = self._given.constraints(len(texts))
        codec.check(self._constraints)
        self.max_batch_size = max(1, _BATCH_BEAMS // self._cost())

    def inputs(self, rows: np.ndarray) -> SearchInputs:
        """The graph's inputs for some of the texts."""
        constraints = self._constraints.map(lambda table: as_tensor(table[rows]))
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

    def _cost(self) -> int:
        """The work for one text, counted in the prefixes of a plain beam."""
        cost = self.options.mbr_samples or self.options.beam_size
        _, required, banned = self._constraints
        if required is not None:
            ids = to_ids(self._codec.target_tokenizer, [" ".join(row) for row in required])
            cost *= (max(map(len, ids)) + 1) * required.shape[1]
        if banned is not None:
            cost *= 1 + banned.shape[1] // 16
        return cost


def in_batches(
    work: Callable[[np.ndarray], Iterable[Any]], lengths: np.ndarray, batch_size: int, verbose: bool
) -> list[Any]:
    """Hands `work` the positions of similarly long texts, and puts its results in their places."""
    batches = _batches(lengths, checks.integer("batch_size", batch_size))
    results: list[Any] = [None] * len(lengths)
    bar, done, started = None, 0, time.monotonic()

    def run(rows: np.ndarray) -> list[tuple[int, Any]]:
        return list(zip(rows, work(rows), strict=True))

    def finished(pool: ThreadPoolExecutor) -> Generator[list[tuple[int, Any]]]:
        yield from map(run, batches[:1])  # Alone, since it traces the graph.
        yield from pool.map(run, batches[1:])

    # Two at a time, so that one's small operations fill the cores that the other's leave idle.
    with ThreadPoolExecutor(2) as pool, contextlib.closing(finished(pool)) as outcomes:
        for outcome in outcomes:
            for row, result in outcome:
                results[row] = result
            done += len(outcome)
            is_long = done < len(lengths) and time.monotonic() - started > _SECONDS_BEFORE_PROGRESS
            if bar or (verbose and is_long):
                with contextlib.redirect_stdout(sys.stderr):
                    interval = 1 if sys.stderr.isatty() else 30
                    bar = bar or keras.utils.Progbar(
                        len(lengths), interval=interval, unit_name="text"
                    )
                    bar.update(done)
    return results


def _batches(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    order, batches = np.argsort(-lengths, kind="stable"), []
    while len(order):
        size = min(batch_size, max(1, _BATCH_TOKENS // (lengths[order[0]] + 1)))
        batches.append(order[:size])
        order = order[size:]
    return batches
