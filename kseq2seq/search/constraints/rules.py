"""The constraints on an output's form: it is visible, whole, long enough, and does not repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from kseq2seq.search.constraints.processors import Position, ban
from kseq2seq.search.step import IMPOSSIBLE

_MAY_END, _MUST_GO_ON, _MUST_SHOW = range(3)
"""What is asked of a row's next token. Each case bans all that the one before it bans."""

_NEVER = np.iinfo(np.int32).max


class Vocabulary(Protocol):
    """What `WellFormedOutput` must know of the tokens. `data.spelling.Spelling` describes it."""

    unwritable: np.ndarray
    blank: np.ndarray
    loose_bytes: np.ndarray
    characters: tuple[np.ndarray, np.ndarray]


class _Form(NamedTuple):
    is_visible: tf.Tensor
    """`[rows]`: whether the output shows anything yet."""

    character: tf.Tensor
    """`[rows]`: the state of the character that loose bytes are spelling; 0 if there is none."""


class WellFormedOutput:
    """Bans unwritable tokens, broken characters, and eos while the output is blank or too short."""

    def __init__(self, vocabulary: Vocabulary, end_id: int, min_length: tf.Tensor) -> None:
        self.min_length, self.shows = min_length, tf.constant(~vocabulary.blank)
        is_end = np.arange(len(vocabulary.blank)) == end_id
        cases = [np.zeros_like(is_end), is_end, vocabulary.blank | is_end]
        bans = vocabulary.unwritable | np.stack(cases)
        self.bans = tf.constant(bans)  # [case, vocabulary]

        following, missing = vocabulary.characters
        self.loose_bytes = tf.constant(vocabulary.loose_bytes)
        self.following = tf.constant(np.maximum(following, 0))  # [character, byte]
        self.room_needed = tf.constant(
            np.where(following < 0, _NEVER, missing[following]), tf.int32
        )
        begins_nothing = following[0, vocabulary.loose_bytes] < 0
        self.penalties = tf.constant(np.where(bans | begins_nothing, IMPOSSIBLE, 0), tf.float32)

    def initial_state(self, batch: tf.Tensor) -> _Form:
        return _Form(tf.zeros([batch], tf.bool), tf.zeros([batch], tf.int32))

    def __call__(
        self, log_probs: tf.Tensor, form: _Form, position: Position
    ) -> tuple[tf.Tensor, _Form]:
        is_visible = form.is_visible | tf.gather(self.shows, position.last)
        byte = tf.gather(self.loose_bytes, position.last)
        character = tf.gather_nd(self.following, tf.stack([form.character, byte], axis=1))
        is_long_enough = tf.shape(position.written)[1] + 1 >= self.min_length
        case = tf.where(is_visible & is_long_enough, _MAY_END, _MUST_GO_ON)
        case = tf.where(~is_visible & (position.room <= 0), _MUST_SHOW, case)

        # Most rows share one set of bans, which a single addition applies. The others are in a
        # stricter case, inside a character, or too near the limit to begin every character.
        mildest, spare = tf.reduce_min(case), position.room - position.reserved
        others = tf.where((case > mildest) | (character > 0) | (spare < 3))[:, 0]

        def stricter() -> tf.Tensor:
            room = tf.maximum(tf.gather(spare, others), 0)[:, None]
            breaks = tf.gather(self.room_needed, tf.gather(character, others)) > room
            bans = tf.gather(self.bans, tf.gather(case, others))  # [others, vocabulary]
            bans |= tf.gather(breaks, self.loose_bytes, axis=1)
            return tf.where(bans, IMPOSSIBLE, tf.gather(log_probs, others))

        usual = log_probs + self.penalties[mildest]
        return _with_rows(usual, others, stricter), _Form(is_visible, character)


@dataclass(frozen=True)
class NoForeignLetters:
    """Bans the tokens with a letter that no training target had, unless a phrase may need them."""

    is_foreign: np.ndarray
    """`[vocabulary]`."""

    applies: tf.Tensor
    """`[batch]`: false for an input with a prefix or a required phrase."""

    def initial_state(self, batch: tf.Tensor) -> tf.Tensor:
        return self.applies

    def __call__(
        self, log_probs: tf.Tensor, applies: tf.Tensor, position: Position
    ) -> tuple[tf.Tensor, tf.Tensor]:
        penalties = tf.where(np.outer([False, True], self.is_foreign), IMPOSSIBLE, 0.0)
        return log_probs + tf.gather(penalties, tf.cast(applies, tf.int32)), applies


@dataclass(frozen=True)
class NoRepeatedNgrams:
    """Bans each token that has followed the last `size − 1` tokens before."""

    size: int

    def initial_state(self, batch: tf.Tensor) -> tuple[()]:
        return ()

    def __call__(
        self, log_probs: tf.Tensor, state: tuple[()], position: Position
    ) -> tuple[tf.Tensor, tuple[()]]:
        written, length = position.written, tf.shape(position.written)[1]
        padded = tf.pad(written, [[0, 0], [self.size - 1, 0]], constant_values=-1)
        # [rows, time]: whether the tokens before this position equal the last ones.
        matches = tf.ones_like(written, tf.bool)
        for offset in range(self.size - 1):
            earlier, latest = padded[:, offset : offset + length], padded[:, length + offset, None]
            matches &= tf.equal(earlier, latest)
        return ban(log_probs, written, matches), state


@dataclass(frozen=True)
class EachPlaceholderOnce:
    """Makes an output hold each placeholder as often as its source does, which is usually once."""

    ids: list[int]
    counts: tf.Tensor
    """`[batch, placeholders]`."""

    end_id: int
    vocabulary_size: int

    def initial_state(self, batch: tf.Tensor) -> tf.Tensor:
        return self.counts

    def reserved(self, missing: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
        """`[rows]`: how many placeholders have yet to be written after the token `last`."""
        return tf.reduce_sum(self._after(missing, last), axis=1)

    def _after(self, missing: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
        return missing - tf.cast(tf.equal(last[:, None], self.ids), tf.int32)

    def __call__(
        self, log_probs: tf.Tensor, missing: tf.Tensor, position: Position
    ) -> tuple[tf.Tensor, tf.Tensor]:
        missing = self._after(missing, position.last)
        total = tf.reduce_sum(missing, axis=1)
        is_banned = tf.concat([missing <= 0, total[:, None] > 0], axis=1)
        ids = tf.broadcast_to([*self.ids, self.end_id], tf.shape(is_banned))
        log_probs = ban(log_probs, ids, is_banned)
        # Where the length limit leaves room for nothing else, a placeholder must come now.
        pressed = tf.where(total > tf.maximum(position.room, 0))[:, 0]
        is_placeholder = tf.constant(np.isin(np.arange(self.vocabulary_size), self.ids))

        def only_placeholders() -> tf.Tensor:
            return tf.where(is_placeholder, tf.gather(log_probs, pressed), IMPOSSIBLE)

        return _with_rows(log_probs, pressed, only_placeholders), missing


def _with_rows(matrix: tf.Tensor, rows: tf.Tensor, values: Callable[[], tf.Tensor]) -> tf.Tensor:
    """The matrix with some rows replaced. Usually there are none, and then nothing is copied."""
    return tf.cond(
        tf.size(rows) > 0,
        lambda: tf.tensor_scatter_nd_update(matrix, rows[:, None], values()),
        lambda: matrix,
    )
