"""Grid beam search (Hokamp and Liu, 2017): one beam for each distance from the required phrases.

In a single beam, prefixes that put off an unlikely phrase would crowd out those that write it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from kseq2seq.search.beam import BeamSearch, Candidates
from kseq2seq.search.step import IMPOSSIBLE, Nest
from kseq2seq.search.top_k import top_k


@dataclass(frozen=True, kw_only=True)
class GridBeamSearch(BeamSearch):
    """A beam search over a step function that `RequiredPhrases` constrains."""

    tokens_missing: Callable[[Nest], tuple[tf.Tensor, tf.Tensor]]
    """`RequiredPhrases.tokens_missing`, from the step function's state."""

    beams: tf.Tensor
    """How many: one more than the most tokens that an input's phrases take."""

    def candidates(
        self, log_probs: tf.Tensor, next_log_probs: tf.Tensor, state: Nest
    ) -> Candidates:
        """For each beam, the best of the extensions that land in it."""
        batch, count = tf.size(self.limits), self._candidate_count
        now, after = self.tokens_missing(state)
        # Tokens that bring a phrase nearer compete apart, or they would never be proposed.
        proposed = [
            top_k(tf.where(kind, next_log_probs, IMPOSSIBLE), count)
            for kind in (after < now, after >= now)
        ]
        totals, tokens = (tf.concat(parts, 1) for parts in zip(*proposed, strict=True))
        each = tf.shape(tokens)[-1]
        totals, needs, tokens = (
            tf.reshape(x, [batch, 1, -1])
            for x in (
                totals + tf.reshape(log_probs, [-1, 1]),
                tf.gather(after, tokens, batch_dims=1),
                tokens,
            )
        )
        by_beam = tf.where(tf.equal(needs, tf.range(self.beams)[:, None]), totals, IMPOSSIBLE)
        totals, chosen = tf.math.top_k(by_beam, tf.minimum(count, tf.shape(by_beam)[-1]))
        totals, chosen = (tf.reshape(x, [batch, -1]) for x in (totals, chosen))
        return Candidates(totals, chosen // each, tf.gather(tokens[:, 0], chosen, batch_dims=1))

    def _survivors(self, log_probs: tf.Tensor) -> tf.Tensor:
        by_beam = tf.reshape(log_probs, [tf.size(self.limits), self.beams, -1])
        offsets = tf.range(self.beams)[:, None] * tf.shape(by_beam)[-1]
        kept = super()._survivors(by_beam) + offsets
        return tf.reshape(kept, [tf.size(self.limits), -1])
