"""LSTM, GRU and plain RNN cells, split so that only h·U has to be computed inside the loop.

The equations and gate order are those of Keras's `LSTMCell`, `GRUCell` and `SimpleRNNCell`.
"""

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from kseq2seq.layers.matmul import product

CellState = tuple[tf.Tensor, ...]
"""`(h,)`, or `(h, c)` for an LSTM; each is `[batch, units]`."""


class Cell(keras.layers.Layer):
    """Weights W, U and b, and the rule that turns x·W + b and h·U into the next state."""

    gates: ClassVar[int] = 1
    state_parts: ClassVar[int] = 1

    def __init__(self, input_width: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.width = self.gates * units
        self.kernel = self.add_weight(shape=(input_width, self.width), name="kernel")
        self.recurrent_kernel = self.add_weight(
            shape=(units, self.width), initializer="orthogonal", name="recurrent_kernel"
        )
        self.bias = self.add_weight(shape=(self.width,), initializer="zeros", name="bias")
        self.built = True

    def read(self, weight: keras.Variable) -> tf.Tensor:
        """One of this cell's weights as a tensor of the compute type."""
        return tf.cast(tf.convert_to_tensor(weight), self.compute_dtype)

    def project(self, inputs: tf.Tensor) -> tf.Tensor:
        """x·W + b, for any number of steps at once."""
        return product(inputs, self.read(self.kernel)) + self.read(self.bias)

    def update(self, projected: tf.Tensor, recurrent: tf.Tensor, state: CellState) -> CellState:
        """The next state, from x·W + b and h·U."""
        raise NotImplementedError


class RNNCell(Cell):
    """h' = tanh(x·W + b + h·U)."""

    def update(self, projected: tf.Tensor, recurrent: tf.Tensor, state: CellState) -> CellState:
        return (tf.tanh(projected + recurrent),)


class GRUCell(Cell):
    """h' = z·h + (1 − z)·tanh(x·W + b + r·(h·U)), with update gate z and reset gate r."""

    gates = 3

    def update(self, projected: tf.Tensor, recurrent: tf.Tensor, state: CellState) -> CellState:
        x_keep, x_reset, x_new = tf.split(projected, 3, axis=-1)
        h_keep, h_reset, h_new = tf.split(recurrent, 3, axis=-1)
        keep = tf.sigmoid(x_keep + h_keep)
        new = tf.tanh(x_new + tf.sigmoid(x_reset + h_reset) * h_new)
        return (keep * state[0] + (1 - keep) * new,)


class LSTMCell(Cell):
    """c' = f·c + i·tanh(g) and h' = o·tanh(c'). The forget gate's bias starts at 1."""

    gates = 4
    state_parts = 2

    def __init__(self, input_width: int, units: int, **kwargs: Any) -> None:
        super().__init__(input_width, units, **kwargs)
        self.bias.assign(np.repeat([0.0, 1.0, 0.0, 0.0], units))

    def update(self, projected: tf.Tensor, recurrent: tf.Tensor, state: CellState) -> CellState:
        write, forget, new, output = tf.split(projected + recurrent, 4, axis=-1)
        carry = tf.sigmoid(forget) * state[1] + tf.sigmoid(write) * tf.tanh(new)
        return tf.sigmoid(output) * tf.tanh(carry), carry


CELLS: dict[str, type[Cell]] = {"lstm": LSTMCell, "gru": GRUCell, "rnn": RNNCell}
