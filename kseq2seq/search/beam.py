"""Beam search, for a batch, over any step function. `BeamSearch.advance` is one step of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import kseq2seq.common.startup  # noqa: F401  # It imports Keras quietly, and checks the backend.

import tensorflow as tf

from kseq2seq.common import checks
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
)
from kseq2seq.search.top_k import top_k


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
        context: A nest of `[batch, ...]` tensors that never change, such as the encoder's memory.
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
    search = BeamSearch(step, context, start_id, end_id, limits, options)
    return search.run(search.start(state, beam_size)).best.trimmed()


class Beams(NamedTuple):
    """A search between two steps."""

    last: tf.Tensor
    """`[batch, beam]`: the id to feed next."""

    prefixes: tf.Tensor
    """`[batch, beam, time]`: the live prefixes, best first."""

    log_probs: tf.Tensor
    """`[batch, beam]`: their summed log probabilities; −∞ for an empty place."""

    state: Nest
    """The step function's state, `[batch·beam, ...]`."""

    best: SearchResult
    """The best sequences that have ended, which take no place in the beam."""

    @property
    def width(self) -> tf.Tensor:
        """How many places each input has."""
        return tf.shape(self.last)[1]


class Candidates(NamedTuple):
    """Extensions of the live prefixes; each part is `[batch, candidates]`."""

    log_probs: tf.Tensor
    """The summed log probability of the whole extended prefix."""

    parents: tf.Tensor
    """The place in the beam of the prefix that is extended."""

    tokens: tf.Tensor


@dataclass(frozen=True)
class BeamSearch:
    """One search, in parts, so that it can also be watched step by step."""

    step: Step
    context: Nest
    start_id: int
    end_id: int
    limits: tf.Tensor
    """`[batch]`: the most tokens that each output may have."""

    options: SearchOptions
    penalty: Callable[[Nest], tf.Tensor] | None = None
    """From the state, `[rows]` of what a sequence that ends now adds to its score; at most 0."""

    def run(self, beams: Beams, open_share: float = 0.0) -> Beams:
        """Advances until at most `open_share` of the inputs could still find a better output."""

        def goes_on(beams: Beams) -> tf.Tensor:
            return tf.reduce_mean(tf.cast(self.is_open(beams), tf.float32)) > open_share

        return loop(goes_on, self.advance, beams)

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
        """`[batch]`: whether a live prefix could still beat the sequences that have ended.

        At best, every token up to the length limit has probability 1. A fast search stops sooner:
        when no prefix could win even if its next token had probability 1 and ended it.
        """
        likeliest, lengths = tf.reduce_max(beams.log_probs, axis=1), self.limits
        if self.options.fast:
            lengths = tf.minimum(lengths, tf.shape(beams.prefixes)[-1] + 1)
        best_case = normalized(likeliest, lengths, self.options.length_penalty)
        return best_case > beams.best.scores[:, -1]

    def advance(self, beams: Beams) -> Beams:
        """One step. Below, c is the number of candidates, and t the length with the new token."""
        # 1. Ask the model for the next token of every prefix: [batch·beam, vocabulary].
        next_log_probs, state = self.step(tf.reshape(beams.last, [-1]), beams.state, self.context)

        # 2. Of each input's beam·vocabulary extensions, take the c likeliest: [batch, c].
        log_probs, parents, tokens = self.candidates(
            beams.log_probs, tf.cast(next_log_probs, tf.float32), state
        )
        prefixes = _pick(beams.prefixes, parents)  # [batch, c, t − 1]
        sequences = tf.concat([prefixes, tokens[..., None]], axis=-1)  # [batch, c, t]
        first_rows = beams.width * tf.range(tf.size(self.limits))[:, None]  # [batch, 1]
        parent_rows = first_rows + parents  # [batch, c], as rows of `state`

        # 3. Candidates that end here leave the beam, and compete by their normalised score.
        length = tf.shape(sequences)[-1]
        is_end = tf.equal(tokens, tf.cast(self.end_id, tf.int32))
        ends = is_end | (length >= self.limits[:, None])  # [batch, c]
        scores = normalized(log_probs, length, self.options.length_penalty)  # [batch, c]
        if self.penalty is not None:
            scores += tf.gather(self.penalty(state), parent_rows)
        best = self._keep_best(beams.best, sequences, tf.where(ends, scores, IMPOSSIBLE))

        # 4. The likeliest of the others are the next beam. Each takes its parent's state.
        log_probs = tf.where(ends, IMPOSSIBLE, log_probs)  # [batch, c]
        live = self._survivors(log_probs)  # [batch, beam], as places among the candidates
        return Beams(
            last=_pick(tokens, live),  # [batch, beam]
            prefixes=_pick(sequences, live),  # [batch, beam, t]
            log_probs=_pick(log_probs, live),  # [batch, beam]
            state=take_rows(state, tf.reshape(_pick(parent_rows, live), [-1])),  # [batch·beam, ...]
            best=best,  # [batch, n_best, ...]
        )

    @property
    def _candidate_count(self) -> int:
        """Twice the beam, so that enough live on even if each prefix ends. Greedy takes one."""
        return 1 if self.options.beam_size == 1 else 2 * self.options.beam_size

    def candidates(
        self, log_probs: tf.Tensor, next_log_probs: tf.Tensor, state: Nest
    ) -> Candidates:
        """The best extensions by log P(prefix) + log P(token | prefix), over all prefixes."""
        totals, flat = top_k(next_log_probs, self._candidate_count, addends=log_probs)
        size = tf.shape(next_log_probs)[1]
        return Candidates(log_probs=totals, parents=flat // size, tokens=flat % size)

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
            tf.concat(pair, 1) for pair in zip(best.padded(length), ended, strict=True)
        )
        scores, kept = tf.math.top_k(scores, self.options.n_best)
        real = tf.cast(scores > IMPOSSIBLE, tf.int32)
        return SearchResult(_pick(ids, kept) * real[..., None], _pick(lengths, kept) * real, scores)


def _pick(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """For each input, the values at its own indices."""
    return tf.gather(values, indices, batch_dims=1)
