"""Pairs of ids as batches of a few fixed shapes, since XLA compiles once for each shape."""

import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq.data.alignment import IdPair
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.made_up import Recipe
from kseq2seq.data.spool import Spool
from kseq2seq.data.tokenizers import EOS, PAD, SOS, Tokenizer

MAX_LENGTH = 1024
"""The most tokens in a source or a target, anywhere."""

Batch = tuple[tuple[Any, Any], Any]
"""`((source_ids, decoder_ids), labels)`."""

Shape = tuple[int, int, int]
"""A batch's rows, source length and target length."""

_IDS = tf.TensorSpec([None, None], tf.int32)
BATCH_SPEC = ((_IDS, _IDS), _IDS)

_ROW_TOKENS = 64
"""Batches of rows that are longer than this hold fewer rows, which bounds their memory."""

_BUCKET_COST = 2_000
"""A bucket's compilation pays if it spares this many padded tokens an epoch, or 1% of all."""

_SOURCE_WEIGHT = 0.85
"""A target token costs more than a source token, so the targets have more say in the buckets."""


class _Bucket(NamedTuple):
    members: np.ndarray
    batches: int
    shape: Shape


class Batches:
    """The batches of a corpus. Each epoch has equally many, in an order set by seed and epoch.

    Args:
        sources: The ids of each source, without eos.
        targets: The ids of each target, without sos or eos.
        batch_size: The most pairs in a batch.
        seed: None keeps one order, from short to long.
    """

    def __init__(
        self, sources: Spool, targets: Spool, *, batch_size: int, seed: int | None
    ) -> None:
        self.sources, self.targets, self.seed = sources, targets, seed
        self._recipes: list[tuple[Recipe, float]] = []
        source_lengths, target_lengths = self.lengths()
        ratio = _SOURCE_WEIGHT * target_lengths.sum() / source_lengths.sum()
        sizes = np.maximum(np.ceil(source_lengths * ratio).astype(np.int32), target_lengths)
        bucket_of = np.searchsorted(_bucket_bounds(sizes), sizes)
        self._plan = lru_cache(maxsize=1)(self._draw_plan)
        self.buckets = []
        for members in (np.flatnonzero(bucket_of == index) for index in np.unique(bucket_of)):
            lengths = int(source_lengths[members].max()), int(target_lengths[members].max())
            room = max(1, min(batch_size, batch_size * _ROW_TOKENS // max(lengths)))
            count = math.ceil(len(members) / room)
            self.buckets.append(
                _Bucket(members, count, (math.ceil(len(members) / count), *lengths))
            )
        self.steps = sum(bucket.batches for bucket in self.buckets)

    def __len__(self) -> int:
        return self.steps

    def mix_in(self, recipe: Recipe, share: float) -> None:
        """From now on, the recipe varies this share of each batch's pairs, after any earlier one.

        A variant may be longer than its pair, and is not used if it overflows its bucket. Where
        most would, as in a corpus of one sentence pattern, the bucket is widened for them.
        """
        self._recipes.append((recipe, share))
        random = np.random.default_rng(0)
        for index, bucket in enumerate(self.buckets):
            rows = bucket.members[:: 1 + len(bucket.members) // 100]
            variants = (recipe((self.sources[row], self.targets[row]), random) for row in rows)
            needed = np.array([lengths_of(variant) + 1 for variant in variants])  # [rows, 2]
            height, *lengths = bucket.shape
            if np.any(needed > lengths, axis=1).mean() > 0.5:
                source_length, target_length = np.maximum(needed.max(axis=0), lengths).tolist()
                self.buckets[index] = bucket._replace(shape=(height, source_length, target_length))
        self._plan.cache_clear()

    def checksum(self) -> int:
        """A number that depends on the rows' lengths and on how many batches there are."""
        return zlib.crc32(np.append(self.sources.lengths(), self.targets.lengths()).data, len(self))

    def shapes(self, start: int, stop: int) -> set[Shape]:
        """The shapes of the batches numbered from `start` up to `stop`."""
        numbers = range(start, min(stop, start + 2 * len(self)))  # So many hold a whole epoch.
        return {self._place(number)[0].shape for number in numbers}

    def dataset(self) -> tf.data.Dataset:
        """One epoch as a dataset. Each pass over it gives the next epoch."""
        starts = itertools.count(0, len(self))

        def numbers(_: tf.Tensor) -> tf.data.Dataset:
            first = tf.reshape(tf.numpy_function(lambda: next(starts), [], tf.int64), [])
            return tf.data.Dataset.range(first, first + len(self))

        # Not `from_generator`: it changes malloc's settings for the whole process, for the worse.
        def fetch(number: tf.Tensor) -> Batch:
            padded = tf.numpy_function(self._padded, [number], [tf.int32, tf.int32])
            return teacher_forced(*(tf.ensure_shape(ids, [None, None]) for ids in padded))

        options = tf.data.Options()  # Prefetching would log alarms while XLA compiles.
        options.experimental_optimization.inject_prefetch = False
        batches = tf.data.Dataset.range(1).flat_map(numbers).map(fetch).with_options(options)
        return batches.apply(tf.data.experimental.assert_cardinality(len(self)))

    def take(self, start: int, count: int | None) -> Iterator[Batch]:
        """`count` batches, or else one epoch's, from number `start`. Epochs follow each other."""
        numbers = range(start, start + (count or len(self)))
        return (teacher_forced(*self._padded(number)) for number in numbers)

    def for_evaluation(self, steps: int | None) -> Iterator[Batch]:
        """All the batches; or `steps` batches of pairs drawn at random, the same ones each time."""
        if steps is None or steps >= len(self):
            return self.take(0, None)
        count = len(self.sources)
        drawn = np.random.default_rng(0).permutation(count)[: math.ceil(count * steps / len(self))]
        by_length = drawn[np.argsort(self.targets.lengths()[drawn])]
        return (
            teacher_forced(
                *(pad_with_eos([side[i] for i in rows]) for side in (self.sources, self.targets))
            )
            for rows in np.array_split(by_length, steps)
        )

    def sample(self, count: int = 50_000) -> list[IdPair]:
        """The ids of at most `count` pairs, spread evenly over the corpus."""
        rows = range(0, len(self.sources), math.ceil(len(self.sources) / count))
        return [(self.sources[row], self.targets[row]) for row in rows]

    def lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each source and each target, with eos."""
        return self.sources.lengths() + 1, self.targets.lengths() + 1

    def _padded(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Sources and targets. Rows of padding fill a batch up to its bucket's shape."""
        bucket, rows = self._place(int(number))
        height, source_length, target_length = bucket.shape
        pairs = [(self.sources[row], self.targets[row]) for row in rows]
        # The draws depend on the batch's number alone, so a resumed run repeats them.
        random = np.random.default_rng([self.seed or 0, number, 1])
        for recipe, share in self._recipes:
            for row in np.flatnonzero(random.random(len(pairs)) < share):
                source, target = recipe(pairs[row], random)
                if len(source) < source_length and len(target) < target_length:
                    pairs[row] = source, target
        sources, targets = zip(*pairs, strict=True)
        return (
            pad_with_eos(sources, (height, source_length)),
            pad_with_eos(targets, (height, target_length)),
        )

    def _place(self, number: int) -> tuple[_Bucket, np.ndarray]:
        epoch, index = divmod(number, len(self))
        return self._plan(epoch)[index]

    def _draw_plan(self, epoch: int) -> list[tuple[_Bucket, np.ndarray]]:
        """The batches of one epoch, each as its bucket and its rows. Every pair comes once."""
        random = np.random.default_rng([self.seed or 0, epoch])
        order: Any = np.array if self.seed is None else random.permutation
        plan = [
            (bucket, rows)
            for bucket in self.buckets
            for rows in np.array_split(order(bucket.members), bucket.batches)
        ]
        return [plan[index] for index in order(np.arange(len(plan)))]


def to_ids(tokenizer: Tokenizer, texts: list[str]) -> list[np.ndarray]:
    """The ids of each text."""
    rows: list[np.ndarray] = []
    for start in range(0, len(texts), 10_000):
        ids = tokenizer.tokenize(texts[start : start + 10_000])
        rows += np.split(ids.values.numpy(), ids.row_splits.numpy()[1:-1])
    return rows


def checked_ids(tokenizer: Tokenizer, texts: list[str], corpus: Corpus) -> list[np.ndarray]:
    """`to_ids` for one side of a corpus that must be kept whole."""
    rows = to_ids(tokenizer, texts)
    overlong = lengths_of(rows) > MAX_LENGTH
    if overlong.any():
        raise ValueError(
            f"{corpus.origin}, {first_lines(lines_where(corpus, overlong))}: longer than the limit "
            f"of {MAX_LENGTH} tokens. Split such pairs into sentences, or delete them."
        )
    return rows


def lengths_of(rows: Sequence[np.ndarray]) -> np.ndarray:
    """How many ids each row has."""
    return np.array([len(row) for row in rows], int)


def pad_with_eos(rows: Sequence[np.ndarray], shape: tuple[int, int] | None = None) -> np.ndarray:
    """Rows of ids as a matrix: each is followed by eos, then by padding."""
    matrix = np.full(shape or (len(rows), max(map(len, rows)) + 1), PAD, np.int32)
    for line, row in zip(matrix, rows, strict=False):
        line[: len(row)], line[len(row)] = row, EOS
    return matrix


def shift_right(labels: tf.Tensor) -> tf.Tensor:
    """What teacher forcing feeds the decoder: sos (2), and then each label one step late.

    >>> shift_right(tf.constant([[7, 8, 3, 0]])).numpy().tolist()
    [[2, 7, 8, 0]]
    """
    shifted = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=SOS)
    return tf.where(tf.equal(labels, PAD), PAD, shifted)


def teacher_forced(source_ids: tf.Tensor, labels: tf.Tensor) -> Batch:
    """Padded sources and targets as the batch that `train_step` takes."""
    return (source_ids, shift_right(labels)), labels


def batch_lengths(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """How many ids each source and each target of a batch has."""
    (source_ids, _), labels = batch
    return np.count_nonzero(source_ids, axis=1), np.count_nonzero(labels, axis=1)


def lines_where(corpus: Corpus, found: Any) -> list[int]:
    """The lines of the marked pairs."""
    return list(itertools.compress(corpus.lines, found))


def first_lines(lines: Sequence[int], unit: str = "line") -> str:
    """The first few line numbers, for a message."""
    listed = ", ".join(map(str, lines[:5])) + ", …" * (len(lines) > 5)
    return f"{unit}{'s' * (len(lines) > 1)} {listed}"


def _bucket_bounds(sizes: np.ndarray) -> list[int]:
    """The bounds that cost least in padding and compilation, by dynamic programming."""
    values, counts = np.unique(sizes, return_counts=True)
    below = np.concatenate([[0], np.cumsum(counts)])
    price = max(_BUCKET_COST, sizes.sum() / 100)
    costs = np.zeros(len(values) + 1)
    bounds: list[list[int]] = [[]] * len(costs)
    for end, value in enumerate(values, 1):
        options = costs[:end] + (below[end] - below[:end]) * value + price
        start = int(options.argmin())
        costs[end], bounds[end] = options[start], [*bounds[start], value]
    return bounds[-1]
