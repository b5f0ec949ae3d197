"""The encoder: source vectors in, memory and final state out."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.common.allocator import share_one_heap
from kseq2seq.layers.cells import CELLS, Cell, CellState, track_for_checkpoints
from kseq2seq.layers.dropout import Dropout
from kseq2seq.layers.matmul import Multiply
from kseq2seq.layers.scan import scan
from kseq2seq.layers.shapes import swap_batch_and_time


class EncoderOutput(NamedTuple):
    """What the encoder hands to the decoder. The width is `units` times the directions."""

    memory: tf.Tensor
    """`[batch, source, width]`: the top layer's state at each position; zero at padding."""

    state: tf.Tensor
    """`[batch, width]`: the top layer's last state in each direction, which sums up the source."""


@keras.saving.register_keras_serializable(package="kseq2seq")
class Encoder(keras.layers.Layer):
    """A stack of recurrent layers that reads the source.

    Masked positions are skipped, wherever they are, so padding changes nothing.

    >>> encoder = Encoder(8, cell="gru")
    >>> memory, state = encoder(tf.ones([2, 5, 3]), mask=tf.sequence_mask([5, 2]))
    >>> memory.shape, state.shape
    (TensorShape([2, 5, 16]), TensorShape([2, 16]))

    Args:
        units: The width of each direction.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: How many layers are stacked.
        bidirectional: Also read backwards, and join the two directions after each layer.
        dropout: The rate on the inputs and on each layer's output.
    """

    def __init__(
        self,
        units: int = 256,
        *,
        cell: str = "lstm",
        num_layers: int = 1,
        bidirectional: bool = True,
        dropout: float = 0.25,
        **kwargs: Any,
    ) -> None:
        share_one_heap()  # A script's first TensorFlow operation is often in this constructor.
        super().__init__(**kwargs)
        self.units = checks.integer("units", units)
        self.cell = checks.choice("cell", cell, CELLS)
        self.num_layers = checks.integer("num_layers", num_layers)
        self.bidirectional = checks.choice("bidirectional", bidirectional, (True, False))
        self.dropout = checks.fraction("dropout", dropout)
        self.drop = Dropout(dropout, dtype=self.dtype_policy, name="dropout")

    def build(self, inputs_shape: Any) -> None:
        directions = ("forward", "backward") if self.bidirectional else ("forward",)
        widths = [inputs_shape[-1]] + [self.units * len(directions)] * (self.num_layers - 1)
        new_cell = partial(CELLS[self.cell], dtype=self.dtype_policy)
        self.cells = [
            Container([new_cell(width, self.units, name=f"{way}_{depth}") for way in directions])
            for depth, width in enumerate(widths)
        ]
        track_for_checkpoints(self, self.cells)

    def call(
        self, inputs: tf.Tensor, mask: tf.Tensor | None = None, training: bool = False
    ) -> EncoderOutput:
        """Encodes `[batch, source, width]` vectors; `mask` is true at real positions."""
        if mask is None:
            mask = tf.ones(tf.shape(inputs)[:2], tf.bool)
        vectors, real = swap_batch_and_time((inputs, tf.cast(mask, tf.bool)[..., None]))
        vectors = tf.where(real, vectors, tf.zeros_like(vectors))
        for cells in self.cells:
            vectors, state = _run_layer(
                list(cells), self.drop(vectors, training=training), real, training
            )
        memory = swap_batch_and_time(self.drop(vectors, training=training))
        return EncoderOutput(memory, state)

    def compute_mask(self, inputs: tf.Tensor, previous_mask: tf.Tensor | None) -> None:
        """Masks are passed on by hand, never attached to tensors."""

    def get_config(self) -> dict[str, Any]:
        names = ("units", "cell", "num_layers", "bidirectional", "dropout")
        return super().get_config() | {name: getattr(self, name) for name in names}


class Container(keras.layers.Layer):
    """The cells of one layer: the forward one, and perhaps the backward one.

    It stands in for a list, because Keras 3.13 does not save the weights in a list of lists. The
    names of this class and of its attributes give the weights the paths that a later Keras gives
    to such a list, as in `cells/container/lstm_cell_1`, so a file opens under either.
    """

    def __init__(self, cells: list[Cell]) -> None:
        super().__init__(dtype=cells[0].dtype_policy)
        words = re.findall("[A-Z][a-z0-9]+|[A-Z0-9]+(?![a-z])", type(cells[0]).__name__)
        self.names = ["_".join(words).lower() + suffix for suffix in ("", "_1")[: len(cells)]]
        for name, cell in zip(self.names, cells, strict=True):
            setattr(self, name, cell)
        self.built = True

    def __iter__(self) -> Iterator[Cell]:
        return (getattr(self, name) for name in self.names)


def _run_layer(
    cells: list[Cell], vectors: tf.Tensor, real: tf.Tensor, training: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """One layer's outputs and last state, from `[source, batch, width]` vectors.

    A second cell reads backwards. It shares the loop of the first, and gets a reversed sequence.
    """

    def orient(direction: int, sequence: tf.Tensor) -> tf.Tensor:
        return tf.reverse(sequence, [0]) if direction else sequence

    def step(inputs: Any, states: list[CellState], _: Any, multiply: Multiply) -> list[CellState]:
        following = []
        for cell, (projected, is_real), state in zip(cells, inputs, states, strict=True):
            updated = cell.step(projected, state, multiply)
            # At padding, the state stays as it was.
            following.append(tf.nest.map_structure(partial(tf.where, is_real), updated, state))
        return following

    zeros = tf.zeros([tf.shape(vectors)[1], cells[0].units], vectors.dtype)
    states = scan(
        step,
        inputs=[
            (cell.project(orient(i, vectors)), orient(i, real)) for i, cell in enumerate(cells)
        ],
        state=[cell.State(*[zeros] * len(cell.State._fields)) for cell in cells],
        kernels=[kernel for cell in cells for kernel in cell.step_kernels()],
        other_weights=[weight for cell in cells for weight in cell.other_step_weights()],
        training=training,
    )
    outputs = tf.concat([orient(i, state.hidden) for i, state in enumerate(states)], axis=-1)
    last = tf.concat([state.hidden[-1] for state in states], axis=-1)
    return outputs * tf.cast(real, outputs.dtype), last
