"""Finds phrases in an output as it grows, however the output is split into tokens.

Each phrase of n bytes is an automaton, as in the Knuth-Morris-Pratt algorithm. Its states are:

    0 to n − 1   the text ends with this many of the phrase's bytes
    n            it ends with all of them, but the next character may yet merge with the last
    n + 1        that has happened, so this occurrence does not count
    n + 2        the text holds the phrase

Running it over every token's spelling gives a table from state and token to the next state. A
spelling holds bytes, and markers, numbered from 256, which announce a character that may merge.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

UNREACHABLE = 10_000
"""The distance to a phrase that no tokens spell."""

_SPACE = ord(" ")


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
    def of(
        cls,
        phrases: tf.Tensor,
        spellings: Sequence[Sequence[int]],
        end_id: int,
        undone_by: Callable[[tf.Tensor], tf.Tensor],
    ) -> "PhraseMatcher":
        """Builds the tables.

        Args:
            phrases: Strings, in any shape.
            spellings: Of each token. That of the end id also stands before the text.
            end_id: The id of eos.
            undone_by: From `[n]` phrases to `[n, markers]`: which markers undo an occurrence.
        """
        distinct, index = tf.unique(tf.reshape(phrases, [-1]))
        by_symbol, found = _by_symbol(distinct, undone_by(distinct))
        symbols = tf.shape(by_symbol)[1]

        # Column 0 of `by_symbol` reads nothing, so it can pad the shorter spellings.
        width = max(map(len, spellings))
        padded = np.array([[*s, *[-1] * (width - len(s))] for s in spellings], np.int32) + 1
        following = tf.foldl(
            lambda states, column: tf.gather(
                tf.reshape(by_symbol, [-1]), states * symbols + column
            ),
            tf.constant(padded.T),
            tf.tile(tf.range(tf.size(found))[:, None], [1, len(spellings)]),
        )
        starts = tf.cumsum(tf.strings.length(distinct) + 3, exclusive=True)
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


def _by_symbol(phrases: tf.Tensor, undone_by: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The state after nothing, each byte and each marker, `[states, symbols]`; and `found`."""
    counts = tf.strings.length(phrases) + 3
    phrase, number = tf.repeat(tf.range(tf.size(counts)), counts), tf.ragged.range(counts).values
    phrases, undone_by = tf.gather(phrases, phrase), tf.gather(undone_by, phrase)
    size, same = tf.strings.length(phrases), tf.range(tf.size(number))[:, None]
    start = same - number[:, None]
    undone, sure = start + size[:, None] + 1, start + size[:, None] + 2

    is_whole = tf.equal(number, size)
    is_safe = ~tf.reduce_any(undone_by, axis=1) | tf.equal(size, 0)
    found = tf.equal(number, size + 2) | (is_whole & is_safe)
    by_byte = start + _matched_after_byte(phrases, tf.minimum(number, size))
    by_byte = tf.where(is_whole[:, None], sure, by_byte)
    by_marker = tf.where(is_whole[:, None], tf.where(undone_by, undone, sure), same)
    return tf.where(found[:, None], same, tf.concat([same, by_byte, by_marker], axis=1)), found


def _matched_after_byte(phrases: tf.Tensor, matched: tf.Tensor) -> tf.Tensor:
    """`[n, 256]`: how many of its phrase's bytes a text ends with, after each possible byte."""
    rows, longest = tf.range(tf.size(matched)), tf.reduce_max(matched) + 1
    lengths = tf.range(longest)[None]
    fits = (lengths <= matched[:, None]) & (lengths < tf.strings.length(phrases)[:, None])
    lengths = tf.where(fits, lengths, 0)
    texts = tf.broadcast_to(phrases[:, None], tf.shape(lengths))
    heads = tf.strings.substr(texts, tf.zeros_like(lengths), lengths)
    tails = tf.strings.substr(texts, matched[:, None] - lengths, lengths)
    codes = tf.cast(tf.io.decode_raw(phrases, tf.uint8, fixed_length=longest), tf.int32)
    # Wherever the text ends with a beginning of the phrase, that beginning's next byte extends it.
    extended = tf.where(fits & tf.equal(heads, tails), lengths + 1, 0)
    reached = tf.math.unsorted_segment_max(
        extended, rows[:, None] * 256 + codes, tf.size(rows) * 256
    )
    reached = tf.maximum(tf.reshape(reached, [-1, 256]), 0)
    # Several spaces in a row count as one.
    last = tf.gather(codes, tf.maximum(matched - 1, 0), batch_dims=1)
    repeats = ((matched > 0) & tf.equal(last, _SPACE))[:, None] & (np.arange(256) == _SPACE)
    return tf.where(repeats, matched[:, None], reached)
