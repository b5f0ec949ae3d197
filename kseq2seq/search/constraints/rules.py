"""Rules on what may be written. Each wraps a step function, so it binds every kind of search.

A rule sets a token's log probability to −∞ and leaves the others as they are.
"""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kseq2seq.search.step import IMPOSSIBLE, Nest, State, Step, empty_sequences


@dataclass(frozen=True)
class Rules:
    """Bans some tokens always, and eos while the output is blank or too short.

    Args:
        unwritable: `[vocabulary]`, true for the tokens that are never written.
        blank: `[vocabulary]`, true for the tokens that show nothing.
        end_id: The id of eos.
    """

    unwritable: np.ndarray
    blank: np.ndarray
    end_id: int

    def impose(
        self, step: Step, state: State, min_length: tf.Tensor, limits: tf.Tensor, ngram_size: int
    ) -> tuple[Step, State]:
        """The step function that obeys the rules, and its first state.

        The state's `"room"` is how many tokens may follow the one that is being chosen.
        """
        is_end = np.arange(len(self.blank)) == self.end_id
        bans = self.unwritable | np.stack([np.zeros_like(is_end), is_end, self.blank | is_end])
        free, must_go_on, must_show = range(3)
        penalties = tf.constant(np.where(bans, IMPOSSIBLE, 0), tf.float32)
        shows = tf.constant(~self.blank)

        def ruled(ids: tf.Tensor, state: State, context: Nest) -> tuple[tf.Tensor, State]:
            log_probs, state = step(ids, state, context)
            history = tf.concat([state["history"], ids[:, None]], axis=1)  # The start id first.
            visible, room = state["visible"] | tf.gather(shows, ids), state["room"] - 1
            length = tf.shape(history)[1]  # With the token that is chosen now.
            case = tf.where(visible & (length >= min_length), free, must_go_on)
            case = tf.where(~visible & (room <= 0), must_show, case)
            log_probs = _add_rows(log_probs, penalties, case)
            if ngram_size:
                log_probs = _ban_repeats(log_probs, history[:, 1:], ngram_size)
            return log_probs, state | {"history": history, "visible": visible, "room": room}

        history, visible = empty_sequences(tf.size(limits)), tf.zeros_like(limits, tf.bool)
        return ruled, state | {"history": history, "visible": visible, "room": limits}


def _add_rows(log_probs: tf.Tensor, penalties: tf.Tensor, case: tf.Tensor) -> tf.Tensor:
    """`log_probs + gather(penalties, case)` in one pass: few rows, if any, have a stricter case."""
    mildest = tf.reduce_min(case)
    stricter = tf.where(case > mildest)
    further = tf.gather(penalties, tf.gather_nd(case, stricter))
    return tf.tensor_scatter_nd_add(log_probs + penalties[mildest], stricter, further)


def _ban_repeats(log_probs: tf.Tensor, written: tf.Tensor, size: int) -> tf.Tensor:
    """Bans each token that has followed the last `size − 1` tokens before."""
    padded = tf.pad(written, [[0, 0], [size - 1, 0]], constant_values=-1)
    length = tf.shape(written)[1]
    matches = tf.ones_like(written, tf.bool)
    for offset in range(size - 1):
        matches &= tf.equal(padded[:, offset : offset + length], padded[:, length + offset, None])
    places = tf.where(matches)
    banned = tf.stack([tf.cast(places[:, 0], tf.int32), tf.gather_nd(written, places)], axis=1)
    return tf.tensor_scatter_nd_update(
        log_probs, banned, tf.fill([tf.shape(banned)[0]], IMPOSSIBLE)
    )
