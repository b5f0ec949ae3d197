"""Whatever `fit` and `evaluate` are given, as batches of ids."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import tensorflow as tf

from kseq2seq import checks
from kseq2seq.data import batching
from kseq2seq.data.batching import MAX_LENGTH, Batch, Batches
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.spool import Spool
from kseq2seq.data.stream import Pairs, Stream
from kseq2seq.data.tokenizers import Tokenizer

BATCH_SIZE = 64

_WIDTHS = [8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, MAX_LENGTH + 1]
"""A dataset of strings is padded to one of these, so that XLA meets few shapes."""

_LeftOut = dict[str, dict[str, list[int]]]
"""For each file and each fault, the lines."""


@dataclass(frozen=True)
class Feeder:
    """Training leaves out empty and overlong pairs; evaluation keeps every pair."""

    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    max_training_length: int

    def batches(
        self, pairs: Pairs, batch_size: int | None, *, training: bool, seed: int | None = None
    ) -> Batches:
        """The batches of a corpus or a stream, which is read once."""
        if not isinstance(pairs, Stream):
            checks.instance("corpus", pairs, Corpus, "read_table(path)")
        size, spools = _size(batch_size), (Spool(), Spool())
        left_out: _LeftOut = defaultdict(lambda: defaultdict(list))
        for chunk in pairs.chunks() if isinstance(pairs, Stream) else [pairs]:
            ids = self._trainable_ids(chunk, left_out) if training else self._all_ids(chunk)
            for spool, rows in zip(spools, ids, strict=True):
                spool.extend(rows)
        _report(left_out, is_any_kept=len(spools[0]) > 0)
        return Batches(*spools, batch_size=size, seed=seed)

    def dataset(self, data: Any, batch_size: int | None, *, training: bool) -> tf.data.Dataset:
        """Pairs, a dataset of string pairs or a dataset of batches, as the last of those."""
        if isinstance(data, Pairs):
            return self.batches(data, batch_size, training=training).dataset()
        is_tuples = isinstance(data, tf.data.Dataset) and isinstance(data.element_spec, tuple)
        specs = tf.nest.flatten(data.element_spec) if is_tuples else []
        if len(specs) == 2 and all(spec.dtype == tf.string for spec in specs):
            if specs[0].shape.rank:
                checks.reject_if_given("the dataset is batched already.", batch_size=batch_size)
                return data.map(lambda *pair: self._tokenize(*pair, training=training))
            batched = data.batch(_size(batch_size))
            return batched.map(lambda *pair: self._tokenize(*pair, training=training))
        if len(specs) == 3 and all(spec.dtype.is_integer for spec in specs):
            checks.reject_if_given("the dataset is batched already.", batch_size=batch_size)
            return data
        raise ValueError(
            "The data must be a Corpus(sources, targets), a tf.data.Dataset of (source, target) "
            f"strings, or the batches of model.dataset(corpus); got {data!r:.80}."
        )

    def _sides(self, corpus: Corpus) -> list[tuple[Tokenizer, list[str]]]:
        return [(self.source_tokenizer, corpus.sources), (self.target_tokenizer, corpus.targets)]

    def _all_ids(self, corpus: Corpus) -> list[list[np.ndarray]]:
        return [batching.checked_ids(*side, corpus) for side in self._sides(corpus)]

    def _trainable_ids(self, corpus: Corpus, left_out: _LeftOut) -> list[list[np.ndarray]]:
        ids = [batching.to_ids(*side) for side in self._sides(corpus)]
        lengths, limit = np.stack([*map(batching.lengths_of, ids)]), self.max_training_length
        empty = lengths.min(axis=0) == 0
        overlong = ~empty & (lengths.max(axis=0) > limit)
        faults = {"with an empty side": empty, f"longer than {limit} tokens": overlong}
        for fault, found in faults.items():
            if found.any():
                left_out[corpus.origin][fault] += batching.lines_where(corpus, found)
        return [[*compress(rows, ~empty & ~overlong)] for rows in ids]

    def _tokenize(self, sources: tf.Tensor, targets: tf.Tensor, *, training: bool) -> Batch:
        sides = self.source_tokenizer.tokenize(sources), self.target_tokenizer.tokenize(targets)
        lengths = tf.stack([ids.row_lengths() for ids in sides])
        if training:
            kept = tf.reduce_all((lengths > 0) & (lengths <= self.max_training_length), axis=0)
            sides = tuple(tf.ragged.boolean_mask(ids, kept) for ids in sides)
        padded = [batching.pad_ragged(ids) for ids in sides]
        longest = tf.maximum(*(tf.shape(ids)[1] for ids in padded))
        message = f"A text is longer than the limit of {MAX_LENGTH} tokens. Split it up."
        with tf.control_dependencies([tf.debugging.Assert(longest <= _WIDTHS[-1], [message])]):
            width = tf.reduce_min(tf.boolean_mask(_WIDTHS, longest <= _WIDTHS))
        shape = tf.stack([tf.size(sources), width])
        filled = (tf.pad(x, tf.stack([[0, 0], shape - tf.shape(x)], axis=1)) for x in padded)
        return batching.teacher_forced(*(tf.ensure_shape(x, [None, None]) for x in filled))


def _report(left_out: _LeftOut, is_any_kept: bool) -> None:
    for origin, faults in left_out.items():
        report = "; ".join(
            f"{len(lines):,} {fault} ({batching.first_lines(lines)})"
            for fault, lines in faults.items()
        )
        if not is_any_kept:
            raise ValueError(
                f"No pair of {origin} is left to train on: {report}. "
                "Check the columns, or raise `max_training_length`."
            )
        warnings.warn(f"Training leaves out pairs of {origin}: {report}.", stacklevel=3)
    if not is_any_kept:
        raise ValueError("The corpus is empty. It needs at least one pair.")


def _size(batch_size: int | None) -> int:
    return BATCH_SIZE if batch_size is None else checks.integer("batch_size", batch_size)
