"""The constraints on an output's form: it is visible, long enough, and does not repeat itself."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kseq2seq.search.constraints.processors import Progress
from kseq2seq.search.step import IMPOSSIBLE

_MAY_END, _MUST_GO_ON, _MUST_SHOW = range(3)
"""What is asked of a row's next token. Each case bans all that the one before it bans."""


class VisibleOutput:
    """Bans some tokens always, and eos while the output is blank or too short.

    Args:
        unwritable: `[vocabulary]`, true for the tokens that are never written.
        blank: `[vocabulary]`, true for the tokens that show nothing.
        end_id: The id of eos.
        min_length: The fewest tokens in an output, eos included.
    """

    def __init__(
        self, unwritable: np.ndarray, blank: np.ndarray, end_id: int, min_length: tf.Tensor
    ) -> None:
        is_end = np.arange(len(blank)) == end_id
        bans = unwritable | np.stack([np.zeros_like(is_end), is_end, blank | is_end])
        self.penalties = tf.constant(np.where(bans, IMPOSSIBLE, 0), tf.float32)  # [case, token]
        self.shows, self.min_length = tf.constant(~blank), min_length

    def initial_state(self, batch: tf.Tensor) -> tf.Tensor:
        """Whether the row has shown anything yet."""
        return tf.zeros([batch], tf.bool)

    def __call__(
        self, log_probs: tf.Tensor, is_visible: tf.Tensor, progress: Progress
    ) -> tuple[tf.Tensor, tf.Tensor]:
        is_visible |= tf.gather(self.shows, progress.last)
        is_long_enough = tf.shape(progress.written)[1] + 1 >= self.min_length
        case = tf.where(is_visible & is_long_enough, _MAY_END, _MUST_GO_ON)
        case = tf.where(~is_visible & (progress.room <= 0), _MUST_SHOW, case)
        # This is `log_probs + gather(penalties, case)`, in one pass over the vocabulary instead
        # of two. Few rows, if any, have a stricter case than the mildest.
        mildest = tf.reduce_min(case)
        stricter = tf.where(case > mildest)
        further = tf.gather(self.penalties, tf.gather_nd(case, stricter))
        log_probs = tf.tensor_scatter_nd_add(log_probs + self.penalties[mildest], stricter, further)
        return log_probs, is_visible


@dataclass(frozen=True)
class NoRepeatedNgrams:
    """Bans each token that has followed the last `size − 1` tokens before."""

    size: int

    def initial_state(self, batch: tf.Tensor) -> tuple[()]:
        return ()

    def __call__(
        self, log_probs: tf.Tensor, state: tuple[()], progress: Progress
    ) -> tuple[tf.Tensor, tuple[()]]:
        written, length = progress.written, tf.shape(progress.written)[1]
        padded = tf.pad(written, [[0, 0], [self.size - 1, 0]], constant_values=-1)
        # [rows, time]: whether the tokens before this position equal the last ones.
        matches = tf.ones_like(written, tf.bool)
        for offset in range(self.size - 1):
            earlier, latest = padded[:, offset : offset + length], padded[:, length + offset, None]
            matches &= tf.equal(earlier, latest)
        places = tf.where(matches)
        banned = tf.stack([tf.cast(places[:, 0], tf.int32), tf.gather_nd(written, places)], axis=1)
        bans = tf.fill([tf.shape(banned)[0]], IMPOSSIBLE)
        return tf.tensor_scatter_nd_update(log_probs, banned, bans), state
