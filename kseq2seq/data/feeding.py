"""Whatever `fit` and `evaluate` are given, as batches of ids."""

import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, compress, count, islice
from typing import Any

import numpy as np
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.common.wording import first_lines
from kseq2seq.data import batching
from kseq2seq.data.batching import Batch, Batches
from kseq2seq.data.spool import Spool
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.pairs.corpus import Corpus, from_two_columns
from kseq2seq.pairs.ids import checked_ids, lengths_of, lines_where, pad_with_eos
from kseq2seq.pairs.stream import Mixture, Pairs, Stream, chunks_of, parts_of

BATCH_SIZE = 64

_WIDTHS = [8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, MAX_LENGTH + 1]
"""A dataset of strings is padded to one of these, so that XLA meets few shapes."""


class _LeftOut:
    """The lines that training leaves out, by file and by fault."""

    def __init__(self) -> None:
        self.lines: dict[str, dict[str, list[int]]] = {}

    def add(self, corpus: Corpus, fault: str, found: np.ndarray) -> None:
        if found.any():
            lines = self.lines.setdefault(corpus.origin, {}).setdefault(fault, [])
            lines += lines_where(corpus, found)

    def report(self, is_any_kept: bool = True) -> None:
        for origin, faults in self.lines.items():
            report = "; ".join(
                f"{len(lines):,} {fault} ({first_lines(lines)})" for fault, lines in faults.items()
            )
            if not is_any_kept:
                raise ValueError(
                    f"No pair of {origin} is left to train on: {report}. "
                    "Check the columns, or raise `max_training_length`."
                )
            warnings.warn(f"Training leaves out pairs of {origin}: {report}.", stacklevel=3)
        if not is_any_kept:
            raise ValueError("The corpus is empty. It needs at least one pair.")
        self.lines = {}


@dataclass(frozen=True)
class Feeder:
    """Training leaves out empty and overlong pairs; evaluation keeps every pair."""

    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    max_training_length: int

    def source(self, data: Any, batch_size: int | None, *, training: bool) -> "BatchSource":
        """The batches of a corpus, a stream, a dataset of string pairs or a dataset of batches."""
        if isinstance(data, Pairs):
            return self.batches(data, batch_size, training=training)
        is_tuples = isinstance(data, tf.data.Dataset) and isinstance(data.element_spec, tuple)
        specs = tf.nest.flatten(data.element_spec) if is_tuples else []
        is_text = len(specs) == 2 and all(spec.dtype == tf.string for spec in specs)
        is_ids = len(specs) == 3 and all(spec.dtype.is_integer for spec in specs)
        if not (is_text or is_ids):
            raise ValueError(
                "The data must be sources and targets, as in `fit(sources, targets)`; a Corpus; a "
                "tf.data.Dataset of (source, target) strings; "
                f"or the batches of model.dataset(corpus); got {data!r:.80}."
            )
        if is_text and not specs[0].shape.rank:
            data = data.batch(_size(batch_size))
        else:
            checks.reject_if_given("the dataset is batched already.", batch_size=batch_size)
        return DatasetBatches(data, self, training)

    def batches(
        self, pairs: Pairs, batch_size: int | None, *, training: bool, steps: float | None = None
    ) -> Batches:
        """The batches of a corpus, a stream or a mixture, which is read once."""
        if not isinstance(pairs, Stream):
            checks.instance("corpus", pairs, Corpus, "read_table(path)")
        size, left_out = _size(batch_size), _LeftOut()
        sources, targets, weights = Spool(), Spool(), []
        for part, weight in parts_of(pairs):
            for chunk in chunks_of(part):
                source_rows, target_rows = self.ids(chunk, left_out, training=training)
                sources.extend(source_rows)
                targets.extend(target_rows)
                if training and isinstance(pairs, Mixture):
                    weights += [weight] * len(source_rows)
        left_out.report(is_any_kept=len(sources) > 0)
        return Batches(sources, targets, size, np.array(weights) if weights else None, steps)

    def ids(self, corpus: Corpus, left_out: _LeftOut, *, training: bool) -> list[list[np.ndarray]]:
        """The ids of the sources, and those of the targets."""
        sides = (self.source_tokenizer, corpus.sources), (self.target_tokenizer, corpus.targets)
        if not training:
            return [checked_ids(*side, corpus) for side in sides]
        ids = [tokenizer.to_ids(texts) for tokenizer, texts in sides]
        lengths, limit = np.stack([*map(lengths_of, ids)]), self.max_training_length
        empty = lengths.min(axis=0) == 0
        overlong = ~empty & (lengths.max(axis=0) > limit)
        left_out.add(corpus, "with an empty side", empty)
        left_out.add(corpus, f"longer than {limit} tokens", overlong)
        return [[*compress(rows, ~empty & ~overlong)] for rows in ids]


class DatasetBatches:
    """The batches of a user's `tf.data.Dataset`, behind the methods that a run asks of `Batches`.

    A dataset may be endless, or differ at each pass, so it cannot be sorted into buckets as a
    corpus is. Its texts go through the same `Feeder`, one batch at a time.
    """

    shape_count = 4
    """A guess, since the shapes show only as the batches come."""

    def __init__(self, dataset: tf.data.Dataset, feeder: Feeder, training: bool) -> None:
        self._dataset, self._feeder, self._training = dataset, feeder, training
        self._endless = chain.from_iterable(self._not_empty(self._one_pass()) for _ in count())
        self._left_out, self._pairs_seen = _LeftOut(), 0
        self._lengths: deque[np.ndarray] = deque([np.zeros([2, 0], int)], maxlen=1000)
        cardinality = int(dataset.cardinality())
        self.steps = cardinality if cardinality > 0 else None
        """How many batches a pass has, if that is known."""

    def shuffle(self, seed: int) -> None:
        """A dataset keeps its own order."""

    def shapes(self, start: int, stop: int) -> set[batching.Shape]:
        """No shape is known ahead."""
        return set()

    def take(self, start: int, count: int | None) -> Iterator[Batch]:
        """The next `count` batches, or else one whole pass. A dataset cannot jump to `start`."""
        is_whole_pass = count in (None, self.steps)
        return self._not_empty(self._one_pass() if is_whole_pass else islice(self._endless, count))

    def for_evaluation(self, steps: int | None) -> Iterator[Batch]:
        """All the batches, or the first `steps`."""
        return self._not_empty(islice(self._one_pass(), steps))

    def lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the sources and the targets in the latest batches, with eos."""
        sources, targets = np.concatenate(self._lengths, axis=1)
        return sources, targets

    def _one_pass(self) -> Iterator[Batch]:
        line = 1
        for columns in map(tf.nest.flatten, self._dataset.as_numpy_iterator()):
            if len(columns) == 2:
                batch = self._from_texts(columns, range(line, line := line + len(columns[0])))
            else:
                batch = Batch((columns[0], columns[1]), columns[2])
            sides = batch.source_ids, batch.labels
            self._lengths.append(np.array([np.count_nonzero(ids, axis=1) for ids in sides]))
            yield batch

    def _from_texts(self, columns: list[np.ndarray], lines: range) -> Batch:
        texts = ([text.decode(errors="replace") for text in column] for column in columns)
        corpus = Corpus(*texts, lines=lines, origin="the dataset")
        # A pair that an earlier pass has left out is not reported again.
        left_out = self._left_out if lines.stop > self._pairs_seen else _LeftOut()
        self._pairs_seen = max(lines.stop, self._pairs_seen)
        sides = self._feeder.ids(corpus, left_out, training=self._training)
        longest = max(map(len, chain(*sides)), default=0)
        shape = len(corpus), next(width for width in _WIDTHS if width > longest)
        return batching.teacher_forced(*(pad_with_eos(rows, shape) for rows in sides))

    def _not_empty(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Refuses batches that hold no token, which only a pass over them can show."""
        tokens = 0
        for batch in batches:
            tokens += int(np.count_nonzero(batch.labels))
            yield batch
        if not tokens:
            raise ValueError(
                "No pair of the dataset is left: it is empty, or each pair has an empty side or "
                f"is longer than {self._feeder.max_training_length} tokens. Check the columns, or "
                "raise `max_training_length`."
            )
        self._left_out.report()


BatchSource = Batches | DatasetBatches


def as_pairs(x: Any, y: Any = None) -> Any:
    """`x` and `y`, or an `(x, y)` in `x`, as a corpus. Other kinds of data pass unchanged."""
    if y is None:
        return from_two_columns(x)
    if isinstance(x, Pairs | tf.data.Dataset):
        raise ValueError(
            f"`y` was given with a {type(x).__name__.strip('_')}, which already holds the targets. "
            "Call `fit(corpus)` or `fit(sources, targets)`."
        )
    return Corpus(x, y)


def as_texts(x: Any) -> Any:
    """The sources in what `predict` was given, or None if that holds ids and not text."""
    if isinstance(x, Pairs):
        return [source for source, _ in x]
    if isinstance(x, tf.data.Dataset):
        if tf.nest.flatten(x.element_spec)[0].dtype != tf.string:
            return None
        x = [text for item in x for text in np.ravel(tf.nest.flatten(item)[0].numpy())]
    elif tf.is_tensor(x) and x.dtype == tf.string:
        x = x.numpy()
    if isinstance(x, str):
        return [x]
    if not hasattr(x, "__len__") or not all(isinstance(item, str | bytes) for item in islice(x, 1)):
        return None
    return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in x]


def _size(batch_size: int | None) -> int:
    return BATCH_SIZE if batch_size is None else checks.integer("batch_size", batch_size)
