"""Finds phrases in an output as it grows, however the output is split into tokens.

Each phrase is an automaton over bytes, whose state is how many of its bytes the text ends with.
Running it over every token's spelling gives a table from state and token to the next state.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

UNREACHABLE = 10_000
"""The distance to a phrase that no tokens spell."""

_SPACE = ord(" ")
_BLANKS = (1, _SPACE)


class PhraseMatcher(NamedTuple):
    """The automata of several phrases, with their states numbered in one series."""

    first: tf.Tensor
    """Shaped like the phrases: the state of each before any token."""

    following: tf.Tensor
    """`[states, vocabulary]`: the state after a token."""

    found: tf.Tensor
    """`[states]`: the text holds the phrase, and so will any longer one. True for a blank one."""

    found_at_end: tf.Tensor
    """`[states]`: the text holds the phrase if it ends here."""

    @classmethod
    def of(cls, phrases: tf.Tensor, spellings: list[bytes], end_id: int) -> "PhraseMatcher":
        """From strings of any shape. The end id's spelling also stands before the text."""
        distinct, index = tf.unique(tf.reshape(phrases, [-1]))
        sizes = tf.strings.length(distinct) + 1
        starts = tf.cumsum(sizes, exclusive=True)
        phrase, matched = tf.repeat(tf.range(tf.size(sizes)), sizes), tf.ragged.range(sizes).values
        found = tf.equal(matched + 1, tf.gather(sizes, phrase))
        by_byte = _by_byte(tf.gather(distinct, phrase), matched, found)

        width = max(map(len, spellings))
        columns = np.array([[*s, *[256] * (width - len(s))] for s in spellings], np.int32).T
        following = tf.foldl(
            lambda states, column: tf.gather(tf.reshape(by_byte, [-1]), states * 257 + column),
            tf.constant(columns),
            tf.tile(tf.range(tf.size(found))[:, None], [1, len(spellings)]),
        )
        first = tf.gather(following[:, end_id], tf.gather(starts, index))
        found_at_end = tf.gather(found, following[:, end_id])
        return cls(tf.reshape(first, tf.shape(phrases)), following, found, found_at_end)

    def advance(self, states: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """`[rows, phrases]` states after each row's token."""
        cells = states * self.following.shape[1] + ids[:, None]
        return tf.gather(tf.reshape(self.following, [-1]), cells)

    def distances(self, usable: np.ndarray) -> tf.Tensor:
        """`[states]`: the fewest usable tokens that complete the phrase."""
        following = tf.gather(self.following, np.flatnonzero(usable), axis=1)

        def relax(distances: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            through = tf.reduce_min(tf.gather(distances, following), axis=1) + 1
            return tf.minimum(distances, through), tf.reduce_any(through < distances)

        start = tf.where(self.found_at_end, 0, UNREACHABLE)
        return tf.while_loop(lambda _, changed: changed, relax, (start, True))[0]


def _by_byte(phrases: tf.Tensor, matched: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
    """`[states, 257]`: the state after each byte, and after none. Blanks in a row are one."""
    states, longest = tf.range(tf.size(matched)), tf.reduce_max(matched) + 1
    lengths = tf.range(longest)[None]
    fits = lengths <= matched[:, None]
    lengths = tf.where(fits, lengths, 0)
    texts = tf.broadcast_to(phrases[:, None], tf.shape(lengths))
    heads = tf.strings.substr(texts, tf.zeros_like(lengths), lengths)
    tails = tf.strings.substr(texts, matched[:, None] - lengths, lengths)
    codes = tf.cast(tf.io.decode_raw(phrases, tf.uint8, fixed_length=longest), tf.int32)
    # Wherever the text ends with a beginning of the phrase, that beginning's next byte extends it.
    extended = tf.where(fits & tf.equal(heads, tails), lengths + 1, 0)
    reached = tf.math.unsorted_segment_max(
        extended, states[:, None] * 257 + codes, tf.size(states) * 257
    )
    reached = (states - matched)[:, None] + tf.maximum(tf.reshape(reached, [-1, 257]), 0)
    last = tf.gather(codes, tf.maximum(matched - 1, 0), batch_dims=1)
    repeats = ((matched > 0) & tf.equal(last, _SPACE))[:, None] & np.isin(range(257), _BLANKS)
    return tf.where(found[:, None] | repeats | (np.arange(257) == 256), states[:, None], reached)
