"""A user's constraints on the text: a forced beginning, banned phrases, and required ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq.search.constraints.matcher import UNREACHABLE, PhraseMatcher
from kseq2seq.search.constraints.processors import Position
from kseq2seq.search.step import IMPOSSIBLE


class _PrefixState(NamedTuple):
    source: tf.Tensor
    """`[rows]`: the input that the row belongs to."""

    ahead: tf.Tensor
    """`[rows, length]`: the prefix from the token written last onwards, then zeros."""


@dataclass(frozen=True)
class ForcedPrefix:
    """Makes each output begin with the given ids."""

    ids: tf.Tensor
    """`[batch, length]`, padded with zeros."""

    cannot_follow: tf.Tensor
    """`[batch, vocabulary]`: the tokens that would change how the prefix ends."""

    def initial_state(self, batch: tf.Tensor) -> _PrefixState:
        return _PrefixState(tf.range(batch), tf.pad(self.ids, [[0, 0], [1, 2]]))

    def __call__(
        self, log_probs: tf.Tensor, state: _PrefixState, position: Position
    ) -> tuple[tf.Tensor, _PrefixState]:
        last, wanted, following = tf.split(state.ahead[:, :3], 3, axis=1)
        others = tf.not_equal(tf.range(tf.shape(log_probs)[1]), wanted)
        is_cut = tf.equal(position.room[:, None], 0) & (following > 0)
        just_after = (last > 0) & tf.gather(self.cannot_follow, state.source)
        bans = tf.where(wanted > 0, others | is_cut, just_after)
        ahead = tf.pad(state.ahead[:, 1:], [[0, 0], [0, 1]])
        return tf.where(bans, IMPOSSIBLE, log_probs), state._replace(ahead=ahead)


class BannedPhrases:
    """Bans each token that would complete one of an input's phrases. Its state is the matcher's."""

    def __init__(self, matcher: PhraseMatcher) -> None:
        self.matcher = matcher
        # [2·states, vocabulary]: first for a token that others follow, then for the last token.
        completes = (tf.gather(x, matcher.following) for x in (matcher.found, matcher.found_at_end))
        self.bans = tf.concat([half & ~matcher.found[:, None] for half in completes], axis=0)

    def initial_state(self, batch: tf.Tensor) -> tf.Tensor:
        return self.matcher.first

    def __call__(
        self, log_probs: tf.Tensor, matched: tf.Tensor, position: Position
    ) -> tuple[tf.Tensor, tf.Tensor]:
        matched = self.matcher.advance(matched, position.last)  # [rows, phrases]
        half = tf.where(position.room > 0, 0, tf.size(self.matcher.found))
        bans = tf.reduce_any(tf.gather(self.bans, matched + half[:, None]), axis=1)
        return tf.where(bans, IMPOSSIBLE, log_probs), matched


class _RequiredState(NamedTuple):
    matched: tf.Tensor
    """`[rows, phrases]`: the matcher's state."""

    sizes: tf.Tensor
    """`[rows, phrases]`: the tokens that each whole phrase takes."""


class RequiredPhrases:
    """Bans eos while a phrase is missing, and any token that leaves no room for one.

    That alone would put the phrases off until the end; `GridBeamSearch` finds their best place.

    Args:
        matcher: Of `[batch, phrases]`.
        unwritable: `[vocabulary]`, true for the tokens that are never written.
        end_id: The id of eos.

    Attributes:
        sizes: `[batch, phrases]`: the tokens that each phrase takes; 0 if it cannot be written.
    """

    def __init__(self, matcher: PhraseMatcher, unwritable: np.ndarray, end_id: int) -> None:
        self.matcher, self.is_end = matcher, np.arange(len(unwritable)) == end_id
        self.distances = matcher.distances(usable=~unwritable & ~self.is_end)  # [states]
        self.distances_after = tf.gather(self.distances, matcher.following)  # [states, vocabulary]
        self.sizes = tf.gather(self.distances, matcher.first) % UNREACHABLE

    def initial_state(self, batch: tf.Tensor) -> _RequiredState:
        return _RequiredState(self.matcher.first, self.sizes)

    def __call__(
        self, log_probs: tf.Tensor, state: _RequiredState, position: Position
    ) -> tuple[tf.Tensor, _RequiredState]:
        matched = self.matcher.advance(state.matched, position.last)
        farthest = tf.reduce_max(tf.gather(self.distances_after, matched), axis=1)
        bans = farthest > tf.where(self.is_end, 0, position.room[:, None])
        return tf.where(bans, IMPOSSIBLE, log_probs), state._replace(matched=matched)

    def tokens_missing(self, state: _RequiredState) -> tuple[tf.Tensor, tf.Tensor]:
        """How many tokens would write all that is missing: `[rows, 1]` now, and after each token.

        Only one phrase counts as under way, so some token always lowers the count.
        """
        sizes = state.sizes[..., None]

        def total(distances: tf.Tensor) -> tf.Tensor:
            left = tf.minimum(distances, sizes)
            missing = tf.where(left > 0, sizes, 0)
            return tf.reduce_sum(missing, 1) - tf.reduce_max(missing - left, 1)

        now = tf.gather(self.distances, state.matched[..., None])
        return total(now), total(tf.gather(self.distances_after, state.matched))
