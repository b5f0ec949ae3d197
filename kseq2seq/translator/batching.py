"""A caller's texts on their way through a graph: checked, sorted, batched, and put back."""

import contextlib
import sys
from collections import ChainMap
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.common.hypotheses import Score
from kseq2seq.common.progress import Progress
from kseq2seq.data.batching import lengths_of, pad_with_eos, to_ids
from kseq2seq.search import cost
from kseq2seq.search.options import Constraints, SearchOptions
from kseq2seq.search.step import SearchResult
from kseq2seq.text.pipeline import Segment
from kseq2seq.translator.codec import TextCodec, as_tensor
from kseq2seq.translator.graphs import SearchInputs
from kseq2seq.translator.memory import Memory
from kseq2seq.translator.obeying import obeying
from kseq2seq.translator.similarity import proposed_answers

_BATCH_TOKENS = 4096
"""A batch holds about this many tokens at most, which bounds its memory."""

_BATCH_BEAMS = 640
"""A batch holds about this many prefixes at most."""


class Output(NamedTuple):
    """A hypothesis as the graphs give it."""

    ids: np.ndarray
    score: float
    chance: float | None = None


class TooLong(ValueError):
    """A text has more tokens than a model may read. `position` says which, counting from 0."""

    def __init__(self, position: int, text: str, tokens: int) -> None:
        self.position = position
        self.reason = f"has {tokens:,} tokens; the limit is {MAX_LENGTH}. Split it into sentences."
        super().__init__(f"Text {position + 1:,}, {text[:30]!r}…, {self.reason}")


class Sources:
    """The segments of a caller's texts, tokenized once. Each segment is a row.

    Attributes:
        segments: Those of all the texts, in order.
        owners: For each, the position of its text.
        ids: For each member, the ids of each.
        lengths: The most tokens that any member makes of each.
    """

    def __init__(self, codec: TextCodec, segments_of_texts: list[list[Segment]]) -> None:
        self._counts = [*map(len, segments_of_texts)]
        self.segments = [*chain(*segments_of_texts)]
        self.owners = np.repeat(np.arange(len(self._counts)), self._counts)
        texts = [segment.text for segment in self.segments]
        self.ids = [to_ids(tokenizer, texts) for tokenizer in codec.source_tokenizers]
        self.lengths = np.max([lengths_of(rows) for rows in self.ids], axis=0)
        if self.lengths.max(initial=0) > MAX_LENGTH:
            row = np.argmax(self.lengths > MAX_LENGTH)
            raise TooLong(int(self.owners[row]), self.segments[row].source, self.lengths[row])

    def by_text(self, results: Iterable[Any]) -> list[list[Any]]:
        """From a result for each segment, those of each of the caller's texts."""
        remaining = iter(results)
        return [[*islice(remaining, count)] for count in self._counts]

    def padded(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Some of the rows, as the graphs take them."""
        return tuple(pad_with_eos([ids[row] for row in rows]) for ids in self.ids)


class SearchBatch:
    """The texts of one call and its search options, from which smaller batches are cut.

    Attributes:
        pipeline: What cuts the texts into segments, and restores the outputs.
        sources: Those segments.
        proposed: The positions of the texts whose answer a similar training source has proposed.
        options: The options that the graph is traced for.
        max_batch_size: The most rows to search at once. It is lower for costlier options.
    """

    def __init__(
        self,
        codec: TextCodec,
        memory: Memory,
        texts: list[str],
        options: SearchOptions,
        score_proposals: Callable[[list[str], list[str]], list[Score]] | None,
        skips_answered: bool,
    ) -> None:
        """With `skips_answered`, the model reads no segment that has an answer."""
        self._codec, self._given, self.options = codec, options, options.traced()
        self.pipeline = memory.pipeline(options, with_training_pairs=True)
        constraints = options.constraints(len(texts))
        codec.check(constraints)
        # A prefix or a required phrase speaks of one whole output. A ban holds in each segment.
        are_whole = _has_any(constraints._replace(banned=None), len(texts))
        segments = [
            [self.pipeline.whole(text)] if is_whole else self.pipeline.segments(text)
            for text, is_whole in zip(texts, are_whole, strict=True)
        ]
        self.proposed = set[int]()
        if score_proposals:
            wholes = {
                index: self.pipeline.whole(texts[index])
                for index, own in enumerate(segments)
                if not (are_whole[index] or any(segment.answer for segment in own))
            }
            sources = [whole.text for whole in wholes.values()]
            tables: Any = self.pipeline.rules.memory
            known = memory.similar_sources
            answers = proposed_answers(sources, known, ChainMap(*tables), score_proposals)
            for index, answer in zip(wholes, answers, strict=True):
                if answer:
                    segments[index] = [wholes[index]._replace(answers=[(answer, 1.0)])]
                    self.proposed.add(index)
        banned = constraints.banned
        bans = [[]] * len(texts) if banned is None else codec.as_in_output(banned)
        segments = obeying(codec, memory, options, segments, [[*filter(None, x)] for x in bans])
        if skips_answered:
            segments = [[s._replace(text="") if s.answer else s for s in own] for own in segments]
        self.sources = Sources(codec, segments)
        self._constraints = constraints.map(lambda table: table[self.sources.owners])
        self.max_batch_size = max(1, int(_BATCH_BEAMS // self._highest_step_cost()))

    def inputs(self, rows: np.ndarray) -> SearchInputs:
        """The graph's inputs for some of the rows."""
        constraints = self._constraints.map(lambda table: as_tensor(table[rows]))
        return SearchInputs(
            sources=self.sources.padded(rows),
            constraints=self._codec.constraint_ids(constraints),
            min_length=self._given.min_length,
            max_length=self._given.max_length or 0,
        )

    def outputs(self, rows: np.ndarray, result: SearchResult) -> Iterator[list[Output]]:
        """The outputs of each of those rows, best first. A blank row has one, which is empty."""
        for row, *parts in zip(rows, *(part.numpy() for part in result), strict=True):
            best = [
                Output(ids[:n], float(score)) for ids, n, score in zip(*parts, strict=True) if n
            ]
            if not self.sources.lengths[row]:
                best = [Output(np.zeros(0, np.int32), 0.0)]
            if not best:
                own = {k: table.tolist()[row] for k, table in self._constraints.given().items()}
                limits = ("min_length", "max_length", "no_repeat_ngram_size")
                own |= {name: x for name in limits if (x := getattr(self._given, name))}
                raise ValueError(
                    f"Search found no output for {self.sources.segments[row].source!r:.60} that "
                    f"meets the options {own!r:.300}. Relax them, or raise "
                    "`beam_size` or `max_length`."
                )
            yield best

    def _highest_step_cost(self) -> float:
        _, required, banned = self._constraints
        required_tokens = 0
        if required is not None:
            lengths = lengths_of(to_ids(self._codec.target_tokenizer, list(required.flat)))
            required_tokens = lengths.reshape(required.shape).sum(axis=1).max()
        banned_phrases = 0 if banned is None else self._codec.spelling.forms * banned.shape[1]
        highest = cost.step_cost(self.options, required_tokens, banned_phrases)
        # The graph refuses this too, but only after it has built large tables for the phrases.
        if highest * required_tokens > cost.MAX_COST:
            raise ValueError(cost.TOO_COSTLY)
        return highest


def _has_any(constraints: Constraints, count: int) -> np.ndarray:
    """Which of the texts have a constraint that is not blank."""
    tables = [
        (table != "").reshape(count, -1).any(axis=1) for table in constraints.given().values()
    ]
    return np.any([np.zeros(count, bool), *tables], axis=0)


@contextlib.contextmanager
def refusing_costly_searches() -> Iterator[None]:
    """Turns the graph's refusal of a search into the error that any other bad option gives."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if cost.TOO_COSTLY not in error.message:
            raise
        raise ValueError(cost.TOO_COSTLY) from None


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
        refusing_costly_searches(),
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
