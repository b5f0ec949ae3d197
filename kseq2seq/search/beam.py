"""Beam search, for a batch, over any step function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import tensorflow as tf

from kseq2seq import checks
from kseq2seq.search.options import SearchOptions
from kseq2seq.search.step import (
    IMPOSSIBLE,
    Nest,
    SearchResult,
    Step,
    empty_sequences,
    loop,
    normalized,
    take_rows,
    top_k,
)


@tf.function(reduce_retracing=True, autograph=False)
def beam_search(
    step: Step,
    state: Nest,
    *,
    context: Nest = None,
    start_id: int = 2,
    end_id: int = 3,
    beam_size: int = 5,
    n_best: int = 1,
    max_length: Any = 100,
    length_penalty: float = 1.0,
) -> SearchResult:
    """Finds likely sequences, by keeping the best `beam_size` prefixes at each step.

    >>> table = tf.math.log([[0.1, 0.5, 0.4], [0.4, 0.3, 0.3], [0.9, 0.05, 0.05]])
    >>> def step(ids, state, context):  # The next token depends on the last alone.
    ...     return tf.gather(table, ids), state
    >>> for size in (1, 2):
    ...     result = beam_search(step, tf.zeros([1]), start_id=0, end_id=0, beam_size=size)
    ...     print(result.ids[0, 0].numpy())
    [1 0]
    [2 0]

    Args:
        step: `step(ids, state, context)` returns `[batch·beam, vocabulary]` log probabilities
            and the next state. Each input's beams are consecutive rows.
        state: A nest of `[batch, ...]` tensors. It is tiled, and reordered with the beams.
        context: A nest of `[batch, ...]` tensors that `step` gets as they are.
        start_id: The first id that `step` sees.
        end_id: The id that finishes a sequence.
        beam_size: 1 is greedy decoding.
        n_best: How many sequences to return, at most `beam_size`.
        max_length: A number, or one for each input. Sequences cut there compete on their score.
        length_penalty: α in the score, log probability / length^α.
    """
    options = SearchOptions(beam_size=beam_size, n_best=n_best, length_penalty=length_penalty)
    if not tf.is_tensor(max_length) and not isinstance(max_length, list | tuple):
        checks.integer("max_length", max_length)
    tensors = [x for x in tf.nest.flatten((state, context)) if x is not None]
    if not tensors:
        raise ValueError("`state` or `context` must hold a `[batch, ...]` tensor.")
    limits = tf.broadcast_to(tf.cast(max_length, tf.int32), tf.shape(tensors[0])[:1])
    return BeamSearch(step, context, start_id, end_id, limits, options).run(state)


class Beams(NamedTuple):
    """A search between two steps."""

    last: tf.Tensor
    """`[batch, beam]`: the id to feed next."""

    prefixes: tf.Tensor
    """`[batch, beam, time]`: the live prefixes, best first."""

    log_probs: tf.Tensor
    """`[batch, beam]`: their summed log probabilities; −∞ for an empty place."""

    state: Nest
    best: SearchResult
    """The best sequences that have ended, which take no place in the beam."""

    @property
    def width(self) -> tf.Tensor:
        """How many places each input has."""
        return tf.shape(self.last)[1]


class Candidates(NamedTuple):
    """Extensions of the live prefixes; each part is `[batch, candidates]`."""

    log_probs: tf.Tensor
    parents: tf.Tensor
    tokens: tf.Tensor


@dataclass(frozen=True)
class BeamSearch:
    """One search, in parts, so that it can also be watched step by step."""

    step: Step
    context: Nest
    start_id: int
    end_id: int
    limits: tf.Tensor
    options: SearchOptions
    penalty: Callable[[Nest], tf.Tensor] | None = None
    """From the state, `[rows]` of what a sequence that ends now adds to its score; at most 0."""

    def run(self, state: Nest) -> SearchResult:
        """Searches to the end. `step` always sees the whole batch, and a full beam."""
        first = self.start(state, self.options.beam_size)
        beams = loop(lambda now: tf.reduce_any(self.is_open(now)), self.advance, first)
        return _trimmed(beams.best)

    def run_shrinking(self, state: Nest) -> SearchResult:
        """The same result, sooner: the first step is one prefix wide, and settled inputs leave."""

        def stage(carried: Nest) -> Nest:
            beams, context, limits, places, results = carried
            search = replace(self, context=context, limits=limits)

            def is_mostly_open(now: Beams) -> tf.Tensor:
                return tf.reduce_mean(tf.cast(search.is_open(now), tf.float32)) > 7 / 8

            beams = loop(is_mostly_open, search.advance, beams)
            results = tf.nest.map_structure(
                lambda whole, part: tf.tensor_scatter_nd_update(whole, places[:, None], part),
                _padded(results, tf.shape(beams.best.ids)[-1]),
                beams.best,
            )
            kept = tf.cast(tf.where(search.is_open(beams))[:, 0], tf.int32)
            rows = tf.reshape(kept[:, None] * beams.width + tf.range(beams.width), [-1])
            left = take_rows((beams._replace(state=()), context, limits, places), kept)
            return left[0]._replace(state=take_rows(beams.state, rows)), *left[1:], results

        beams = self.start(state, tf.compat.v1.placeholder_with_default(1, []))  # It may grow.
        first = beams, self.context, self.limits, tf.range(tf.size(self.limits)), beams.best
        return _trimmed(loop(lambda carried: tf.size(carried[2]) > 0, stage, first)[-1])

    def start(self, state: Nest, width: Any = 1) -> Beams:
        """One empty prefix for each input, in the first of `width` places."""
        batch, n_best = tf.size(self.limits), self.options.n_best
        return Beams(
            last=tf.fill([batch, width], tf.cast(self.start_id, tf.int32)),
            prefixes=empty_sequences(batch, width),
            log_probs=tf.one_hot(tf.zeros_like(self.limits), width, 0.0, IMPOSSIBLE),
            state=take_rows(state, tf.range(batch * width) // width),
            best=SearchResult(
                empty_sequences(batch, n_best),
                tf.zeros([batch, n_best], tf.int32),
                tf.fill([batch, n_best], IMPOSSIBLE),
            ),
        )

    def is_open(self, beams: Beams) -> tf.Tensor:
        """`[batch]`: whether a prefix can still win, by running to the limit at no cost."""
        most = tf.reduce_max(beams.log_probs, axis=1)
        return normalized(most, self.limits, self.options.length_penalty) > beams.best.scores[:, -1]

    def advance(self, beams: Beams) -> Beams:
        """Extends each prefix by one token."""
        step_log_probs, state = self.step(tf.reshape(beams.last, [-1]), beams.state, self.context)
        log_probs, parents, tokens = self._candidates(
            beams.log_probs, tf.cast(step_log_probs, tf.float32), state
        )
        rows = parents + beams.width * tf.range(tf.size(self.limits))[:, None]
        sequences = tf.concat([_pick(beams.prefixes, parents), tokens[..., None]], axis=-1)
        length = tf.shape(sequences)[-1]
        ends = tf.equal(tokens, tf.cast(self.end_id, tf.int32)) | (length >= self.limits[:, None])
        scores = normalized(log_probs, length, self.options.length_penalty)
        if self.penalty is not None:
            scores += tf.gather(self.penalty(state), rows)

        log_probs = tf.where(ends, IMPOSSIBLE, log_probs)
        live = self._survivors(log_probs)
        return Beams(
            last=_pick(tokens, live),
            prefixes=_pick(sequences, live),
            log_probs=_pick(log_probs, live),
            state=take_rows(state, tf.reshape(_pick(rows, live), [-1])),
            best=self._keep_best(beams.best, sequences, tf.where(ends, scores, IMPOSSIBLE)),
        )

    @property
    def _candidate_count(self) -> int:
        """Twice the beam, so that enough live on even if each prefix ends. Greedy takes one."""
        return 1 if self.options.beam_size == 1 else 2 * self.options.beam_size

    def _candidates(
        self, log_probs: tf.Tensor, step_log_probs: tf.Tensor, state: Nest
    ) -> Candidates:
        """The best extensions among those of all an input's prefixes."""
        totals, places = top_k(step_log_probs, self._candidate_count, log_probs)
        size = tf.shape(step_log_probs)[1]
        return Candidates(totals, places // size, places % size)

    def _survivors(self, log_probs: tf.Tensor) -> tf.Tensor:
        """Which of the candidates live on."""
        count = tf.minimum(self.options.beam_size, tf.shape(log_probs)[-1])
        return tf.math.top_k(log_probs, count).indices

    def _keep_best(
        self, best: SearchResult, sequences: tf.Tensor, scores: tf.Tensor
    ) -> SearchResult:
        """Merges in newly ended sequences. Ties go to the earlier, so empty places stay empty."""
        length = tf.shape(sequences)[-1]
        ended = SearchResult(sequences, tf.fill(tf.shape(scores), length), scores)
        ids, lengths, scores = (
            tf.concat(pair, 1) for pair in zip(_padded(best, length), ended, strict=True)
        )
        scores, kept = tf.math.top_k(scores, self.options.n_best)
        real = tf.cast(scores > IMPOSSIBLE, tf.int32)
        return SearchResult(_pick(ids, kept) * real[..., None], _pick(lengths, kept) * real, scores)


def _padded(result: SearchResult, length: tf.Tensor) -> SearchResult:
    padding = [[0, 0], [0, 0], [0, length - tf.shape(result.ids)[-1]]]
    return result._replace(ids=tf.pad(result.ids, padding))


def _trimmed(result: SearchResult) -> SearchResult:
    return result._replace(ids=result.ids[:, :, : tf.maximum(tf.reduce_max(result.lengths), 0)])


def _pick(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, indices, batch_dims=1)
