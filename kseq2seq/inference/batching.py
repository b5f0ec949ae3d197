"""A caller's texts on their way through a graph: checked, sorted, batched, and put back."""

import contextlib
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kseq2seq import checks
from kseq2seq.data.batching import to_ids
from kseq2seq.data.tokenizers import as_strings
from kseq2seq.inference.graphs import Decoding, Wording
from kseq2seq.search.options import SearchOptions
from kseq2seq.search.step import SearchResult

_BATCH_TOKENS = 4096
"""A batch holds about this many tokens at most, which bounds its memory."""

_BATCH_BEAMS = 640
_SECONDS_BEFORE_PROGRESS = 3


class Request:
    """Texts to find outputs for, with their `lengths` in tokens and the caller's keywords.

    Attributes:
        options: The search options that the graph is traced for.
        wording: The prefixes and phrases of each text.
        room: The most texts in a batch.
    """

    def __init__(
        self, decoding: Decoding, texts: list[str], lengths: np.ndarray, keywords: dict[str, Any]
    ) -> None:
        options = SearchOptions.of(keywords)
        self.texts, self.lengths, self.keywords = texts, lengths, keywords
        self.options, self.wording = options.traced(), options.wording(len(texts))
        self.bounds = options.bounds()
        check_wording(decoding, self.wording)
        cost = options.mbr_samples or options.beam_size  # In rows of a plain beam.
        if "required" in self.wording:
            phrases = self.wording["required"]
            ids = to_ids(decoding.target_tokenizer, [" ".join(row) for row in phrases])
            cost *= (max(map(len, ids)) + 1) * phrases.shape[1]
        if "banned" in self.wording:
            cost *= 1 + self.wording["banned"].shape[1] // 16
        self.room = max(1, _BATCH_BEAMS // cost)

    def inputs(self, rows: np.ndarray) -> tuple[tf.Tensor, Wording, np.ndarray]:
        """The graph's arguments for some of the texts."""
        wording = {name: _tensor(table[rows]) for name, table in self.wording.items()}
        return strings_at(self.texts, rows), wording, self.bounds

    def outputs(
        self, rows: np.ndarray, result: SearchResult
    ) -> Iterator[list[tuple[np.ndarray, float]]]:
        """For each text the ids and score of its outputs. A blank text has an empty one."""
        for row, *parts in zip(rows, *(part.numpy() for part in result), strict=True):
            best = [(ids[:n], float(score)) for ids, n, score in zip(*parts, strict=True) if n]
            if self.lengths[row] and not best:
                given = self.keywords | {
                    k: table[row : row + 1].tolist()[0] for k, table in self.wording.items()
                }
                raise ValueError(
                    f"Search found no output for {self.texts[row]!r:.60} that meets the options "
                    f"{given!r:.300}. Relax them, or raise `beam_size` or `max_length`."
                )
            yield best if self.lengths[row] else [(np.zeros(0, np.int32), 0.0)]


def check_wording(decoding: Decoding, wording: dict[str, np.ndarray]) -> None:
    """Refuses what no output could meet, with the reason."""
    tokenizer = decoding.target_tokenizer
    spelled = {
        name: decoding.spelling.phrases(_tensor(table)).numpy().reshape(len(table), -1)
        for name, table in wording.items()
    }
    for name in ("prefixes", "required") & wording.keys():
        texts = sorted(set(wording[name].flat))
        for text, ids in zip(texts, to_ids(tokenizer, texts), strict=True):
            if decoding.rules.unwritable[ids].any():
                raise ValueError(
                    f"`{name}` holds {text!r:.60}, which the model's vocabulary cannot write. "
                    "Leave it out, or train with subwords."
                )
        for row, banned in enumerate(spelled.get("banned", ())):
            for ban, pattern in zip(wording["banned"][row], banned, strict=True):
                if pattern and any(pattern in phrase for phrase in spelled[name][row]):
                    raise ValueError(
                        f"For text {row + 1:,}, `{name}` holds {ban!r:.60}, which is `banned`. "
                        "Drop one of the two."
                    )


def strings_at(texts: list[str], rows: np.ndarray) -> tf.Tensor:
    """Some of the texts, as a tensor."""
    return as_strings([texts[row] for row in rows])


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


def _tensor(table: np.ndarray) -> tf.Tensor:
    return tf.reshape(as_strings(list(table.flat)), table.shape)
