"""The recurrent cells: LSTM, GRU and the plain RNN.

The equations and the order of the gates are those of Keras's `LSTMCell`, `GRUCell` and
`SimpleRNNCell`. In them x is the input, h the cell's own state, and ⊙ a product element by element.
"""

from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kseq2seq.layers.matmul import Multiply, add_bias, matmul


class HiddenState(NamedTuple):
    """The state of a cell that remembers only its output."""

    hidden: tf.Tensor
    """h, `[batch, units]`."""


class LSTMState(NamedTuple):
    """An LSTM's output h and its memory c, each `[batch, units]`."""

    hidden: tf.Tensor
    carry: tf.Tensor


CellState = HiddenState | LSTMState


class Cell(keras.layers.Layer):
    """The base of the cells. It holds W (`kernel`), U (`recurrent_kernel`) and b (`bias`).

    A cell works in two parts. `project` gives x·W + b, which does not depend on the state, so
    that it can be computed for a whole sequence at once. `step` does the rest, inside the loop.

    docs/extending.md says how to add a cell.
    """

    gates: ClassVar[int] = 1
    """W and b hold this many blocks of `units` columns: one for each gate, and the candidate's."""

    recurrent_gates: ClassVar[int | None] = None
    """How many blocks U holds, if fewer. The subclass then makes matrices for the others."""

    State: ClassVar[Any] = HiddenState
    """A named tuple of `[batch, units]` tensors. Its field `hidden` is the cell's output."""

    def __init__(self, input_width: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.width = self.gates * units
        self.kernel = self.add_weight(shape=(input_width, self.width), name="kernel")
        self.recurrent_kernel = self.add_weight(
            shape=(units, (self.recurrent_gates or self.gates) * units),
            initializer="orthogonal",
            name="recurrent_kernel",
        )
        self.bias = self.add_weight(shape=(self.width,), initializer="zeros", name="bias")
        self.built = True

    def project(self, inputs: tf.Tensor, multiply: Multiply = matmul) -> tf.Tensor:
        """x·W + b, from `[..., input_width]` to `[..., gates·units]`."""
        return add_bias(multiply(inputs, self.kernel), self.bias)

    def step(self, projected: tf.Tensor, state: Any, multiply: Multiply) -> Any:
        """The next state, from x·W + b and the last state.

        Write each product with one of `step_kernels` as `multiply(x, kernel)`, exactly once.
        That is an ordinary matrix product, which the loop records for its fast gradient.
        """
        raise NotImplementedError

    def step_kernels(self) -> list[keras.Variable]:
        """The matrices that `step` passes to `multiply`. A cell with more of them lists them."""
        return [self.recurrent_kernel]

    def other_step_weights(self) -> list[keras.Variable]:
        """Any further weights that a subclass has made, which `step` may read as it likes."""
        known = set(map(id, [self.kernel, self.bias, *self.step_kernels()]))
        return [weight for weight in self.weights if id(weight) not in known]


class RNNCell(Cell):
    """h′ = tanh(x·W + b + h·U)."""

    def step(self, projected: tf.Tensor, state: HiddenState, multiply: Multiply) -> HiddenState:
        return HiddenState(tf.tanh(projected + multiply(state.hidden, self.recurrent_kernel)))


class GRUCell(Cell):
    """h′ = z ⊙ h + (1 − z) ⊙ tanh(x·W + b + r ⊙ (h·U)), with update gate z and reset gate r."""

    gates = 3

    def step(self, projected: tf.Tensor, state: HiddenState, multiply: Multiply) -> HiddenState:
        recurrent = multiply(state.hidden, self.recurrent_kernel)
        x_update, x_reset, x_candidate = tf.split(projected, 3, axis=-1)
        h_update, h_reset, h_candidate = tf.split(recurrent, 3, axis=-1)
        update, reset = tf.sigmoid(x_update + h_update), tf.sigmoid(x_reset + h_reset)
        candidate = tf.tanh(x_candidate + reset * h_candidate)
        return HiddenState(update * state.hidden + (1 - update) * candidate)


class LSTMCell(Cell):
    """c′ = f ⊙ c + i ⊙ tanh(g) and h′ = o ⊙ tanh(c′), with input, forget and output gates."""

    gates = 4
    State = LSTMState

    def __init__(self, input_width: int, units: int, **kwargs: Any) -> None:
        super().__init__(input_width, units, **kwargs)
        self.bias.assign(np.repeat([0.0, 1.0, 0.0, 0.0], units))  # At first it forgets little.

    def step(self, projected: tf.Tensor, state: LSTMState, multiply: Multiply) -> LSTMState:
        recurrent = multiply(state.hidden, self.recurrent_kernel)
        i, f, g, o = tf.split(projected + recurrent, 4, axis=-1)
        carry = tf.sigmoid(f) * state.carry + tf.sigmoid(i) * tf.tanh(g)
        return LSTMState(hidden=tf.sigmoid(o) * tf.tanh(carry), carry=carry)


def track_for_checkpoints(owner: keras.layers.Layer, layers: list[Any]) -> None:
    """Makes a list of layers part of a `tf.train.Checkpoint`, which does not look into lists."""
    for depth, layer in enumerate(layers):
        owner._track_trackable(layer, f"layer_{depth}")


CELLS: dict[str, type[Cell]] = {"lstm": LSTMCell, "gru": GRUCell, "rnn": RNNCell}
"""The choices of `cell=`. The contract tests cover each one that is named here."""
