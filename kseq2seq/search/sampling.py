"""Sampling: each token is drawn from the model's distribution, perhaps sharpened or cut."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.search.beam import BeamSearch
from kseq2seq.search.step import (
    IMPOSSIBLE,
    Nest,
    SearchResult,
    empty_sequences,
    loop,
    take_rows,
)
from kseq2seq.search.top_k import top_k


@dataclass(frozen=True)
class Sampler:
    """Applies a temperature, then top-k, then top-p."""

    top_k: int | None = None
    top_p: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("top_p", self.top_p, 1)
        if self.top_k is not None:
            checks.integer("top_k", self.top_k)

    def draw(self, log_probs: tf.Tensor, noise: tf.Tensor, temperature: Any = 1.0) -> tf.Tensor:
        """One id for each row of `[rows, vocabulary]`, from `[rows]` of uniform numbers below 1."""
        temperature = tf.clip_by_value(temperature, 1e-30, 1e30)  # Beyond, float32 gives NaN.
        logits = (log_probs - tf.reduce_max(log_probs, -1, keepdims=True)) / temperature
        if self.top_k is None and self.top_p == 1:
            return _locate(tf.nn.softmax(logits), noise)
        logits, ids = top_k(logits, min(self.top_k or 2**30, 2**30))
        shares = tf.nn.softmax(logits)
        shares = tf.where(tf.cumsum(shares, axis=-1, exclusive=True) < self.top_p, shares, 0.0)
        return tf.gather(ids, _locate(shares, noise), batch_dims=1)


def _locate(shares: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """The share in which each number falls, when the shares are laid end to end."""
    ends = tf.cumsum(shares, axis=-1)
    points = tf.minimum(noise, 1 - 1e-6)[:, None] * ends[:, -1:]
    return tf.minimum(tf.searchsorted(ends, points, side="right")[:, 0], tf.shape(shares)[-1] - 1)


class _Samples(NamedTuple):
    """The samples between two steps. There are `batch·samples` rows."""

    last: tf.Tensor
    ids: tf.Tensor
    state: Nest
    live: tf.Tensor


def sample(
    search: BeamSearch, state: Nest, sampler: Sampler, noise: tf.Tensor, temperature: Any
) -> SearchResult:
    """Draws sequences, from `[batch, samples, time]` uniform numbers.

    `search` gives the step function and the limits; its beam is not used. The scores are 0, or
    −∞ for a sequence that met a dead end, where every token is banned.
    """
    batch, samples = tf.shape(noise)[0], tf.shape(noise)[1]
    state, limits = take_rows((state, search.limits), tf.range(batch * samples) // samples)

    def advance(now: _Samples) -> _Samples:
        time = tf.shape(now.ids)[1]
        log_probs, state = search.step(now.last, now.state, search.context)
        stuck = now.live & tf.equal(tf.reduce_max(log_probs, -1), IMPOSSIBLE)
        drawn = sampler.draw(log_probs, tf.reshape(noise[..., time], [-1]), temperature)
        last = tf.where(now.live, drawn, 0)
        live = now.live & ~stuck & tf.not_equal(last, search.end_id) & (time + 1 < limits)
        ids = tf.where(stuck[:, None], 0, tf.concat([now.ids, last[:, None]], 1))
        return _Samples(last, ids, state, live)

    starts = tf.fill(tf.shape(limits), search.start_id)
    first = _Samples(starts, empty_sequences(tf.size(limits)), state, limits > 0)
    ids = loop(lambda now: tf.reduce_any(now.live), advance, first).ids
    ids = tf.reshape(ids, [batch, samples, tf.shape(ids)[1]])
    lengths = tf.math.count_nonzero(ids, -1, dtype=tf.int32)
    return SearchResult(ids, lengths, tf.where(lengths > 0, 0.0, IMPOSSIBLE))
