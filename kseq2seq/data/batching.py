"""Pairs of ids as batches of a few fixed shapes, since XLA compiles once for each shape."""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from kseq2seq.data.alignment import IdPair
from kseq2seq.data.spool import Spool
from kseq2seq.data.tokenizers import PAD, SOS
from kseq2seq.pairs.ids import lengths_of, pad_with_eos

Shape = tuple[int, int, int]
"""A batch's rows, source length and target length."""

_ROW_TOKENS = 64
"""Batches of rows that are longer than this hold fewer rows, which bounds their memory."""

_BUCKET_COST = 2_000
"""One more bucket is worth compiling if it saves this many padded tokens an epoch, or 1% of all."""

_TOKENS_OF_COMPILING = 480_000
"""Compiling for a shape takes about as long as training a small model on this many tokens."""

_STEPS_OF_A_COMPILED_RUN = 500

_SOURCE_WEIGHT = 0.85
"""A target token costs more than a source token, so the targets have more say in the buckets."""


class Batch(NamedTuple):
    """Padded ids, which unpack as Keras expects: `(source_ids, decoder_ids), labels`."""

    inputs: tuple[tf.Tensor, tf.Tensor]
    labels: tf.Tensor
    """`[batch, target]`: each target, and then eos."""

    @property
    def source_ids(self) -> tf.Tensor:
        """`[batch, source]`: each source, and then eos."""
        return self.inputs[0]

    @property
    def decoder_ids(self) -> tf.Tensor:
        """`[batch, target]`: sos, and then each target."""
        return self.inputs[1]


class Augmentation(Protocol):
    """A way to vary training pairs, anew in each batch."""

    share: float
    """The probability that a pair is varied."""

    def __call__(self, pair: IdPair, random: np.random.Generator) -> IdPair:
        """A variant of the pair; or the pair itself, if it has nothing to change."""


class _Bucket(NamedTuple):
    """Pairs of similar length. An epoch draws `draws` of its members, into `batches` batches."""

    members: np.ndarray
    draws: int
    batches: int
    shape: Shape


class Batches:
    """The batches of a corpus. Each epoch has equally many, from short to long until `shuffle`.

    Args:
        sources: The ids of each source, without eos.
        targets: The ids of each target, without sos or eos.
        batch_size: The most pairs in a batch.
        weights: How often each pair comes in an epoch, on average. By default each comes once.
        steps: The whole run's work, in steps of a small model. A short run gets few buckets.
    """

    def __init__(
        self,
        sources: Spool,
        targets: Spool,
        batch_size: int,
        weights: np.ndarray | None = None,
        steps: float | None = None,
    ) -> None:
        self.sources, self.targets, self._weights = sources, targets, weights
        self._is_long_run = (steps or 0) >= _STEPS_OF_A_COMPILED_RUN
        self._seed: int | None = None
        self._augmentations: Sequence[Augmentation] = ()
        source_lengths, target_lengths = self.lengths()
        ratio = _SOURCE_WEIGHT * target_lengths.sum() / source_lengths.sum()
        sizes = np.maximum(np.ceil(source_lengths * ratio).astype(np.int32), target_lengths)
        price = max(_BUCKET_COST, sizes.sum() / 100)
        if steps:
            price = max(price, _TOKENS_OF_COMPILING * len(sizes) / (steps * batch_size))
        bucket_of = np.searchsorted(_bucket_bounds(sizes, price), sizes)
        self._plan = lru_cache(maxsize=1)(self._draw_plan)
        self.buckets = []
        for members in (np.flatnonzero(bucket_of == index) for index in np.unique(bucket_of)):
            lengths = int(source_lengths[members].max()), int(target_lengths[members].max())
            room = max(1, min(batch_size, batch_size * _ROW_TOKENS // max(lengths)))
            draws = len(members) if weights is None else max(1, round(weights[members].sum()))
            count = math.ceil(draws / room)
            shape = math.ceil(draws / count), *lengths
            self.buckets.append(_Bucket(members, draws, count, shape))
        self.steps = sum(bucket.batches for bucket in self.buckets)
        self.shape_count = len(self.buckets)

    def __len__(self) -> int:
        return self.steps

    def shuffle(self, seed: int) -> None:
        """From now on, each epoch has an order of its own, which the seed sets."""
        self._seed = seed
        self._plan.cache_clear()

    def augment(self, augmentations: Sequence[Augmentation]) -> None:
        """From now on, these vary the pairs of each batch, one after the other.

        A variant may be longer than its pair, and is not used if it overflows its bucket. Where
        most would, as in a corpus of one sentence pattern, the bucket is widened for them.
        """
        self._augmentations = augmentations
        for augmentation in augmentations:
            random = np.random.default_rng(0)
            self.buckets = [self._widened(bucket, augmentation, random) for bucket in self.buckets]
        self._plan.cache_clear()

    def round_shapes(self) -> None:
        """Pads a long run's shapes a little, so that a few more pairs find them in XLA's cache.

        Only the last bucket's lengths are rounded, since a single long pair sets them.
        """
        for index, bucket in enumerate(self.buckets if self._is_long_run else ()):
            height, *lengths = bucket.shape
            if index == len(self.buckets) - 1:
                lengths = [_rounded_up(length, bits=4) for length in lengths]
            shape = _rounded_up(height, bits=3), lengths[0], lengths[1]
            self.buckets[index] = bucket._replace(shape=shape)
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
        def fetch(number: tf.Tensor) -> tuple[object, ...]:
            padded = tf.numpy_function(self._padded, [number], [tf.int32, tf.int32])
            batch = teacher_forced(*(tf.ensure_shape(ids, [None, None]) for ids in padded))
            return tuple(batch)  # A user's `map` unpacks only a plain tuple into arguments.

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
        return self._pairs(rows)

    def lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each source and each target, with eos."""
        return self.sources.lengths() + 1, self.targets.lengths() + 1

    def _pairs(self, rows: Iterable[int]) -> list[IdPair]:
        return [(self.sources[row], self.targets[row]) for row in rows]

    def _widened(
        self, bucket: _Bucket, augmentation: Augmentation, random: np.random.Generator
    ) -> _Bucket:
        pairs = self._pairs(bucket.members[:: 1 + len(bucket.members) // 100])
        needed = np.array([lengths_of(augmentation(pair, random)) + 1 for pair in pairs])
        height, *lengths = bucket.shape
        if np.any(needed > lengths, axis=1).mean() > 0.5:
            lengths = np.maximum(needed.max(axis=0), lengths).tolist()
        return bucket._replace(shape=(height, lengths[0], lengths[1]))

    def _padded(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Sources and targets. Rows of padding fill a batch up to its bucket's shape."""
        bucket, rows = self._place(int(number))
        height, source_length, target_length = bucket.shape
        pairs = self._pairs(rows)
        # The draws depend on the batch's number alone, so a resumed run repeats them.
        random = np.random.default_rng([self._seed or 0, number, 1])
        for augmentation in self._augmentations:
            for row in np.flatnonzero(random.random(len(pairs)) < augmentation.share):
                source, target = augmentation(pairs[row], random)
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
        """The batches of one epoch, each as its bucket and its rows."""
        random = np.random.default_rng([self._seed or 0, epoch])
        order: Any = np.array if self._seed is None else random.permutation
        plan = [
            (bucket, rows)
            for bucket in self.buckets
            for rows in np.array_split(order(self._draw_rows(bucket, random)), bucket.batches)
        ]
        return [plan[index] for index in order(np.arange(len(plan)))]

    def _draw_rows(self, bucket: _Bucket, random: np.random.Generator) -> np.ndarray:
        """Systematic sampling: each member comes as often as its weight, rounded up or down."""
        if self._weights is None:
            return bucket.members
        members = bucket.members if self._seed is None else random.permutation(bucket.members)
        ends = np.cumsum(self._weights[members])
        points = (random.random() + np.arange(bucket.draws)) * ends[-1] / bucket.draws
        return members[np.searchsorted(ends, points)]


def shift_right(labels: tf.Tensor) -> tf.Tensor:
    """What teacher forcing feeds the decoder: sos (2), and then each label one step late.

    >>> shift_right(tf.constant([[7, 8, 3, 0]])).numpy().tolist()
    [[2, 7, 8, 0]]
    """
    shifted = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=SOS)
    return tf.where(tf.equal(labels, PAD), PAD, shifted)


def teacher_forced(source_ids: tf.Tensor, labels: tf.Tensor) -> Batch:
    """Padded sources and targets as the batch that `train_step` takes."""
    return Batch((source_ids, shift_right(labels)), labels)


def _rounded_up(number: int, bits: int) -> int:
    """The next number with only so many significant bits: for three, 29 to 32 become 32."""
    unit = 2 ** max(0, number.bit_length() - bits)
    return unit * math.ceil(number / unit)


def _bucket_bounds(sizes: np.ndarray, price: float) -> list[int]:
    """The bounds with the least padding, if each bucket counts as `price` padded tokens more."""
    values, counts = np.unique(sizes, return_counts=True)
    below = np.concatenate([[0], np.cumsum(counts)])
    costs = np.zeros(len(values) + 1)
    bounds: list[list[int]] = [[]] * len(costs)
    for end, value in enumerate(values, 1):
        options = costs[:end] + (below[end] - below[:end]) * value + price
        start = int(options.argmin())
        costs[end], bounds[end] = options[start], [*bounds[start], value]
    return bounds[-1]
