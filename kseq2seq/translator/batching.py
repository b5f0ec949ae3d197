"""A caller's texts on their way through an engine: checked, sorted, batched, and put back."""

import sys
from collections import ChainMap
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from typing import Any

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.common.hypotheses import Score
from kseq2seq.common.progress import Progress
from kseq2seq.pairs.ids import lengths_of, pad_with_eos
from kseq2seq.search.options import Constraints, SearchOptions
from kseq2seq.text.pipeline import Segment
from kseq2seq.translator.card import Card
from kseq2seq.translator.engine import Output, SourceIds
from kseq2seq.translator.memory import Memory
from kseq2seq.translator.obeying import as_in_output, check_constraints, obeying
from kseq2seq.translator.similarity import proposed_answers

_BATCH_TOKENS = 4096
"""A batch holds about this many tokens at most, which bounds its memory."""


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
        ids: For each model, the ids of each.
        lengths: The most tokens that any model makes of each.
    """

    def __init__(self, card: Card, segments_of_texts: list[list[Segment]]) -> None:
        self._counts = [*map(len, segments_of_texts)]
        self.segments = [*chain(*segments_of_texts)]
        self.owners = np.repeat(np.arange(len(self._counts)), self._counts)
        texts = [segment.text for segment in self.segments]
        self.ids = [tokenizer.to_ids(texts) for tokenizer in card.source_tokenizers]
        self.lengths = np.max([lengths_of(rows) for rows in self.ids], axis=0)
        if self.lengths.max(initial=0) > MAX_LENGTH:
            row = np.argmax(self.lengths > MAX_LENGTH)
            raise TooLong(int(self.owners[row]), self.segments[row].source, self.lengths[row])

    def by_text(self, results: Iterable[Any]) -> list[list[Any]]:
        """Groups the results, of which each segment has one, by the caller's texts."""
        remaining = iter(results)
        return [[*islice(remaining, count)] for count in self._counts]

    def padded(self, rows: np.ndarray) -> SourceIds:
        """Some of the rows, as an engine takes them."""
        return tuple(pad_with_eos([ids[row] for row in rows]) for ids in self.ids)


class SearchBatch:
    """The texts of one call and its search options, from which smaller batches are cut.

    Attributes:
        pipeline: What cuts the texts into segments, and restores the outputs.
        sources: Those segments.
        proposed: The positions of the texts whose answer a similar training source has proposed.
        constraints: The prefixes and phrases, with a row for each segment.
    """

    def __init__(
        self,
        card: Card,
        memory: Memory,
        texts: list[str],
        options: SearchOptions,
        score_proposals: Callable[[list[str], list[str]], list[Score]] | None,
        skips_answered: bool,
    ) -> None:
        """With `skips_answered`, the model reads no segment that has an answer."""
        self.options = options
        self.pipeline = memory.pipeline(options, with_training_pairs=True)
        constraints = options.constraints(len(texts))
        check_constraints(card.target_tokenizer, constraints)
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
                for index, parts in enumerate(segments)
                if not (are_whole[index] or any(segment.answer for segment in parts))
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
        bans = [[]] * len(texts) if banned is None else as_in_output(card.target_tokenizer, banned)
        segments = obeying(card, memory, options, segments, [[*filter(None, x)] for x in bans])
        if skips_answered:
            segments = [[x._replace(text="") if x.answer else x for x in row] for row in segments]
        self.sources = Sources(card, segments)
        self.constraints = constraints.map(lambda table: table[self.sources.owners])

    def inputs(self, rows: np.ndarray) -> tuple[SourceIds, SearchOptions, Constraints]:
        """What an engine searches some of the rows with."""
        return self.sources.padded(rows), self.options, self.constraints.map(lambda x: x[rows])

    def outputs(
        self,
        search: Callable[[np.ndarray], list[list[Output]]],
        batch_size: int,
        threads: int,
        verbose: bool,
        may_share: bool = True,
    ) -> list[list[Output]]:
        """What `search` finds for each row, best first. A blank row has one output, which is empty.

        With `may_share`, rows that have the same text and constraints are searched only once.
        """
        may_share &= not self.constraints.given()
        keys = [x.text if may_share else row for row, x in enumerate(self.sources.segments)]
        row_of = {key: row for row, key in enumerate(keys) if self.sources.lengths[row]}
        rows = np.array([*row_of.values()], int)
        lengths = self.sources.lengths[rows]
        found = in_batches(lambda some: search(rows[some]), lengths, batch_size, threads, verbose)
        for row, outputs in zip(rows, found, strict=True):
            if not outputs:
                raise self._no_output(row)
        outputs_of = dict(zip(row_of, found, strict=True))
        return [outputs_of.get(key, [Output(np.zeros(0, np.int32), 0.0)]) for key in keys]

    def _no_output(self, row: int) -> ValueError:
        given = {name: table.tolist()[row] for name, table in self.constraints.given().items()}
        limits = ("min_length", "max_length", "no_repeat_ngram_size")
        given |= {name: value for name in limits if (value := getattr(self.options, name))}
        return ValueError(
            f"Search found no output for {self.sources.segments[row].source!r:.60} that meets the "
            f"options {given!r:.300}. Relax them, or raise `beam_size` or `max_length`."
        )


def _has_any(constraints: Constraints, count: int) -> np.ndarray:
    """Which of the texts have a constraint that is not blank."""
    tables = [
        (table != "").reshape(count, -1).any(axis=1) for table in constraints.given().values()
    ]
    return np.any([np.zeros(count, bool), *tables], axis=0)


def in_batches(
    work: Callable[[np.ndarray], Iterable[Any]],
    lengths: np.ndarray,
    batch_size: int,
    threads: int,
    verbose: bool,
) -> list[Any]:
    """Hands `work` the positions of similarly long texts, and puts its results in their places."""
    batches = _batches(lengths, checks.integer("batch_size", batch_size))
    results: list[Any] = [None] * len(lengths)

    def run(rows: np.ndarray) -> list[tuple[int, Any]]:
        return list(zip(rows, work(rows), strict=True))

    def finished(pool: ThreadPoolExecutor) -> Generator[list[tuple[int, Any]]]:
        yield from map(run, batches[-1:])  # The smallest goes alone, since it may trace a graph.
        yield from pool.map(run, batches[:-1])

    with (
        Progress(sys.stderr if verbose else None) as progress,
        ThreadPoolExecutor(threads) as pool,
        closing(finished(pool)) as outcomes,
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
