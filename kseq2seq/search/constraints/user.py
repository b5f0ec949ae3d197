"""A user's demands on the wording: a forced beginning, banned phrases, and required ones.

Each wraps a step function that `constraints.Rules` has wrapped, and only ever bans tokens.
"""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kseq2seq.search.constraints.matcher import UNREACHABLE, Automata
from kseq2seq.search.step import IMPOSSIBLE, Nest, State, Step


def force_prefixes(
    step: Step, state: State, prefixes: tf.Tensor, cannot_follow: tf.Tensor
) -> tuple[Step, State]:
    """Forces `[batch, length]` ids, padded with zeros.

    `cannot_follow`, `[batch, vocabulary]`, marks the tokens that would change a prefix's end.
    """

    def forced(ids: tf.Tensor, state: State, context: Nest) -> tuple[tf.Tensor, State]:
        log_probs, state = step(ids, state, context)
        row, ahead = state["prefix"]
        last, wanted, following = tf.split(ahead[:, :3], 3, axis=1)
        others = tf.not_equal(tf.range(tf.shape(log_probs)[1]), wanted)
        is_cut = tf.equal(state["room"][:, None], 0) & (following > 0)
        bans = tf.where(wanted > 0, others | is_cut, (last > 0) & tf.gather(cannot_follow, row))
        ahead = tf.pad(ahead[:, 1:], [[0, 0], [0, 1]])
        return tf.where(bans, IMPOSSIBLE, log_probs), state | {"prefix": (row, ahead)}

    rows = tf.range(tf.shape(prefixes)[0])
    return forced, state | {"prefix": (rows, tf.pad(prefixes, [[0, 0], [1, 2]]))}


def ban_phrases(step: Step, state: State, phrases: Automata) -> tuple[Step, State]:
    """Bans each token that would complete one of the `[batch, count]` phrases."""
    # The first half of the table is for a token that others follow, the second for a last one.
    halves = (tf.gather(x, phrases.following) for x in (phrases.found, phrases.found_at_end))
    table = tf.concat([half & ~phrases.found[:, None] for half in halves], axis=0)

    def banning(ids: tf.Tensor, state: State, context: Nest) -> tuple[tf.Tensor, State]:
        log_probs, state = step(ids, state, context)
        progress = phrases.advance(state["banned"], ids)
        half = tf.where(state["room"] > 0, 0, tf.size(phrases.found))
        bans = tf.reduce_any(tf.gather(table, progress + half[:, None]), axis=1)
        return tf.where(bans, IMPOSSIBLE, log_probs), state | {"banned": progress}

    return banning, state | {"banned": phrases.first}


@dataclass(frozen=True)
class Requirements:
    """Phrases that must appear, `[batch, count]`, and how far a prefix is from holding them."""

    phrases: Automata
    distances: tf.Tensor
    """`[states]`, in tokens."""

    @property
    def sizes(self) -> tf.Tensor:
        """`[batch, count]`: the tokens that each phrase takes; none if it cannot be written."""
        return tf.gather(self.distances, self.phrases.first) % UNREACHABLE

    def impose(self, step: Step, state: State, end_id: int) -> tuple[Step, State]:
        """Bans eos while a phrase is missing, and any token that leaves no room for one."""
        after = tf.gather(self.distances, self.phrases.following)
        is_end = np.arange(after.shape[1]) == end_id

        def requiring(ids: tf.Tensor, state: State, context: Nest) -> tuple[tf.Tensor, State]:
            log_probs, state = step(ids, state, context)
            progress = self.phrases.advance(state["required"], ids)
            farthest = tf.reduce_max(tf.gather(after, progress), axis=1)
            bans = farthest > tf.where(is_end, 0, state["room"][:, None])
            return tf.where(bans, IMPOSSIBLE, log_probs), state | {"required": progress}

        return requiring, state | {"required": self.phrases.first, "required sizes": self.sizes}

    def needs(self, state: State) -> tuple[tf.Tensor, tf.Tensor]:
        """How many tokens would write all that is missing: `[rows, 1]` now, and after each token.

        Only one phrase counts as under way, so some token always lowers the count.
        """
        progress, sizes = state["required"], state["required sizes"][..., None]

        def total(states: tf.Tensor) -> tf.Tensor:
            left = tf.minimum(tf.gather(self.distances, states), sizes)
            missing = tf.where(left > 0, sizes, 0)
            return tf.reduce_sum(missing, 1) - tf.reduce_max(missing - left, 1)

        return total(progress[..., None]), total(tf.gather(self.phrases.following, progress))
