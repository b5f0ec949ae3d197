"""Logits processors: how a constraint is put on a search.

A processor sets the log probability of the tokens that it forbids to −∞, and leaves the others as
they are. `constrain` wraps processors around a step function, so they bind every kind of search.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import tensorflow as tf

from kseq2seq.search.step import IMPOSSIBLE, Nest, Step, empty_sequences


class Position(NamedTuple):
    """Where each row stands when its next token is chosen."""

    last: tf.Tensor
    """`[rows]`: the token before, which at first is the start id."""

    written: tf.Tensor
    """`[rows, time]`: the tokens so far, without the start id."""

    room: tf.Tensor
    """`[rows]`: how many tokens may still follow the one that is being chosen."""

    reserved: tf.Tensor
    """`[rows]`: how many tokens, from this one on, the output must still spend on placeholders."""


def ban(log_probs: tf.Tensor, ids: tf.Tensor, is_banned: tf.Tensor) -> tf.Tensor:
    """Bans a few tokens in each row. `ids` and `is_banned` are `[rows, n]`."""
    found = tf.where(is_banned)
    places = tf.stack([tf.cast(found[:, 0], tf.int32), tf.gather_nd(ids, found)], axis=1)
    return tf.tensor_scatter_nd_update(log_probs, places, tf.fill(tf.shape(found)[:1], IMPOSSIBLE))


class LogitsProcessor(Protocol):
    """One constraint. If it needs tokens kept for it, it also has `reserved(state, last)`."""

    def initial_state(self, batch: tf.Tensor) -> Nest:
        """What it remembers of each row, `[batch, ...]`. Search moves it along with the beams."""

    def __call__(
        self, log_probs: tf.Tensor, state: Nest, position: Position, /
    ) -> tuple[tf.Tensor, Nest]:
        """The `[rows, vocabulary]` log probabilities with its bans, and its next state."""


class ConstrainedState(NamedTuple):
    """The state of a constrained step function."""

    model: Nest
    """The state of the model's step function."""

    history: tf.Tensor
    """`[rows, time]`: the ids that have been fed, the start id first."""

    room: tf.Tensor
    processors: tuple[Nest, ...]


def constrain(
    step: Step, state: Nest, limits: tf.Tensor, processors: Sequence[LogitsProcessor]
) -> tuple[Step, ConstrainedState]:
    """A step function that obeys the processors, and its first state."""

    def constrained(
        ids: tf.Tensor, state: ConstrainedState, context: Nest
    ) -> tuple[tf.Tensor, ConstrainedState]:
        log_probs, model_state = step(ids, state.model, context)
        history = tf.concat([state.history, ids[:, None]], axis=1)
        reserved = tf.zeros_like(ids)
        for processor, remembered in zip(processors, state.processors, strict=True):
            if hasattr(processor, "reserved"):
                reserved += processor.reserved(remembered, ids)
        position = Position(ids, history[:, 1:], room=state.room - 1, reserved=reserved)
        states = []
        for processor, remembered in zip(processors, state.processors, strict=True):
            log_probs, remembered = processor(log_probs, remembered, position)
            states.append(remembered)
        return log_probs, ConstrainedState(model_state, history, position.room, tuple(states))

    batch = tf.size(limits)
    first_states = tuple(processor.initial_state(batch) for processor in processors)
    return constrained, ConstrainedState(state, empty_sequences(batch), limits, first_states)
