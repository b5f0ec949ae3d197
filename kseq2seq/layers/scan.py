"""The one recurrent loop, shared by encoder and decoder, and its gradient.

`scan` means no more than this:

    for x in inputs:
        state = step(x, state, constants, matmul)
        states.append(state)

The rest of this file makes its gradient fast, and is not needed to understand the model.
TensorFlow can differentiate a `tf.while_loop`, but it then updates each weight's gradient, and a
copy of the whole input sequence's gradient, at every step. `scan` runs backpropagation through
time itself: the backward loop handles one step's vectors, and each weight matrix gets its
gradient from a single large multiplication afterwards.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import keras
import tensorflow as tf

from kseq2seq.layers.matmul import Multiply, transposed
from kseq2seq.layers.shapes import Nest

Recurrence = Callable[[Nest, Nest, Nest, Multiply], Nest]
"""`step(inputs, state, constants, multiply)` gives the next state."""

_TensorRecurrence = Callable[[Nest, Nest, Nest, Callable[[tf.Tensor, int], tf.Tensor]], Nest]
"""A step that reads no variables. It names a kernel by its position."""

_KERNEL_RULE = (
    "A cell's `step` must pass each of its `step_kernels` to `multiply` exactly once, whole. For "
    "a second product, give the cell a second matrix, list it there, and narrow the first "
    "with `recurrent_gates`."
)


class _Operands(NamedTuple):
    """Every tensor that the loop depends on."""

    inputs: Nest
    state: Nest
    constants: Nest
    kernels: dict[int, tf.Tensor]


def scan(
    step: Recurrence,
    inputs: Nest,
    state: Nest,
    *,
    constants: Nest = (),
    kernels: Sequence[keras.Variable],
    other_weights: Sequence[keras.Variable],
    training: bool,
) -> Nest:
    """Applies `step` along time and returns every state, stacked as `[time, batch, ...]`.

    Args:
        step: A function without randomness, since the gradient runs it again.
        inputs: Tensors of shape `[time, batch, ...]`. The first has the type to compute in.
        state: The first state, `[batch, ...]`.
        constants: Tensors that every step sees whole.
        kernels: The matrices that `step` passes to `multiply`, each exactly once.
        other_weights: Any other weights that `step` reads.
        training: Use the fast gradient. Otherwise the loop is plain TensorFlow, which can be
            exported, and differentiated slowly.
    """
    dtype = tf.nest.flatten(inputs)[0].dtype
    operands = _Operands(
        inputs,
        state,
        constants=(constants, [tf.convert_to_tensor(weight) for weight in other_weights]),
        kernels={i: tf.cast(tf.convert_to_tensor(k), dtype) for i, k in enumerate(kernels)},
    )
    tensor_step = _without_variables(step, kernels, other_weights, training)
    if not training:
        # Nothing is recorded: LiteRT's converter gives wrong shapes to arrays that are not read.
        return _forward(tensor_step, operands, recorded={})[0]

    @tf.custom_gradient
    def run(*floats: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., list[tf.Tensor]]]:
        watched = _with_floats(operands, floats)
        states, products = _forward(tensor_step, watched, recorded=watched.kernels)
        return tf.nest.flatten(states), partial(_backward, tensor_step, watched, states, products)

    return tf.nest.pack_sequence_as(state, tf.nest.flatten(run(*_floats(operands))))


def _without_variables(
    step: Recurrence,
    kernels: Sequence[keras.Variable],
    other_weights: Sequence[keras.Variable],
    training: bool,
) -> _TensorRecurrence:
    """Hands `step` its weights as tensors, which is what a custom gradient can differentiate."""

    def tensor_step(inputs: Nest, state: Nest, constants: Nest, multiply: Callable) -> Nest:
        constants, values = constants
        unused = {id(kernel): position for position, kernel in enumerate(kernels)}

        def multiply_once(x: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
            if id(kernel) not in unused:
                raise ValueError(_KERNEL_RULE)
            return multiply(x, unused.pop(id(kernel)))

        mapping = list(zip(other_weights, values, strict=True))
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            state = step(inputs, state, constants, multiply_once)
        if training:
            _check_is_repeatable(scope, other_weights)
        if unused:
            raise ValueError(_KERNEL_RULE)
        return state

    return tensor_step


def _check_is_repeatable(scope: keras.StatelessScope, weights: Sequence[keras.Variable]) -> None:
    """Refuses a step whose effects the gradient, which runs it again, would get wrong."""
    graph = [] if tf.executing_eagerly() else tf.compat.v1.get_default_graph().get_operations()
    is_random = any(operation.type.startswith("Random") for operation in graph)
    faults = {
        "draws random numbers or updates a variable, as Dropout does": (
            is_random or scope.state_mapping.keys() - set(map(id, weights))
        ),
        "calls `add_loss`, as an activity regularizer does": scope.losses,
    }
    if fault := next((fault for fault, found in faults.items() if found), None):
        raise ValueError(
            f"A layer inside the recurrent loop {fault}, which the loop cannot train. Take that "
            "out. An attention may do it outside the loop, where it runs if it has no state, is "
            "not `before_cell`, and the decoder has `input_feeding=False`."
        )


def _forward(
    step: _TensorRecurrence, operands: _Operands, recorded: dict[int, tf.Tensor]
) -> tuple[Nest, Nest]:
    """Returns all states, and all products with the `recorded` kernels."""
    inputs, first_state, constants, kernels = operands

    def body(time: tf.Tensor, state: Nest) -> tuple[Nest, Nest]:
        products = {}

        def multiply(x: tf.Tensor, kernel: int) -> tf.Tensor:
            products[kernel] = tf.matmul(x, kernels[kernel])
            return products[kernel]

        state = step(_at(inputs, time), state, constants, multiply)
        return state, (state, {kernel: products[kernel] for kernel in recorded})

    return _repeat(body, _length(inputs), first_state, like=(first_state, recorded))[1]


def _backward(
    step: _TensorRecurrence, operands: _Operands, states: Nest, products: Nest, *upstream: tf.Tensor
) -> list[tf.Tensor]:
    """Backpropagation through time; `d_x` is the gradient of the loss with respect to x.

    Each step is run again under a tape, with its matrix products looked up, not recomputed.
    """
    inputs, first_state, constants, kernels = operands
    previous = tf.nest.map_structure(
        lambda first, rest: tf.concat([first[None], rest[:-1]], 0), first_state, states
    )
    d_states = [
        tf.zeros_like(state) if gradient is None else tf.convert_to_tensor(gradient)
        for state, gradient in zip(tf.nest.flatten(states), upstream, strict=True)
        if state.dtype.is_floating
    ]
    backwards = {kernel: transposed(matrix) for kernel, matrix in kernels.items()}

    def body(time: tf.Tensor, carried: Nest) -> tuple[Nest, Nest]:
        d_state, d_constants = carried
        factors, d_products = {}, {}

        def multiply(x: tf.Tensor, kernel: int) -> tf.Tensor:
            def gradient(d_product: tf.Tensor) -> tf.Tensor:
                d_products[kernel] = d_product
                return tf.matmul(d_product, backwards[kernel])

            factors[kernel] = x
            return tf.custom_gradient(lambda _: (_at(products[kernel], time), gradient))(x)

        arguments = (_at(inputs, time), _at(previous, time), _copy(constants))
        sources = [_floats(argument) for argument in arguments]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            state = step(*arguments, multiply)
        d_inputs, d_state, d_step_constants = tape.gradient(
            _floats(state),
            sources,
            output_gradients=_add(d_state, _at(d_states, time)),
            unconnected_gradients=tf.UnconnectedGradients.ZERO,
        )
        return (d_state, _add(d_constants, d_step_constants)), (d_inputs, factors, d_products)

    zeros = tf.nest.map_structure(tf.zeros_like, (_floats(first_state), _floats(constants)))
    (d_state, d_constants), (d_inputs, factors, d_products) = _repeat(
        body, _length(inputs), zeros, like=(_floats(inputs), kernels, kernels), reverse=True
    )
    d_kernels = {
        kernel: tf.einsum("tbi,tbo->io", factors[kernel], d_products[kernel]) for kernel in kernels
    }
    return tf.nest.flatten((d_inputs, d_state, d_constants, d_kernels))


def _repeat(
    body: Callable[[tf.Tensor, Nest], tuple[Nest, Nest]],
    length: tf.Tensor,
    carried: Nest,
    *,
    like: Nest,
    reverse: bool = False,
) -> tuple[Nest, Nest]:
    """Runs `carried, record = body(time, carried)`; records have the nest and types of `like`."""

    def iterate(count: tf.Tensor, carried: Nest, arrays: Nest) -> tuple[tf.Tensor, Nest, Nest]:
        time = length - 1 - count if reverse else count
        following, record = body(time, carried)
        following = tf.nest.map_structure(
            lambda x, y: tf.ensure_shape(x, y.shape), following, carried
        )
        arrays = tf.nest.map_structure(lambda array, x: array.write(time, x), arrays, record)
        return count + 1, following, arrays

    arrays = tf.nest.map_structure(lambda x: tf.TensorArray(x.dtype, length), like)
    _, carried, arrays = tf.while_loop(
        lambda count, *_: count < length, iterate, (0, carried, arrays), maximum_iterations=length
    )
    return carried, tf.nest.map_structure(lambda array: array.stack(), arrays)


def _length(inputs: Nest) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(inputs)[0])[0]


def _at(nest: Nest, time: tf.Tensor) -> Nest:
    return tf.nest.map_structure(lambda x: x[time], nest)


def _add(left: Nest, right: Nest) -> Nest:
    return tf.nest.map_structure(tf.add, left, right)


def _copy(nest: Nest) -> Nest:
    """Tells apart uses of one tensor, so that its gradient is not counted once for each."""
    return tf.nest.map_structure(tf.identity, nest)


def _floats(nest: Nest) -> list[tf.Tensor]:
    return [x for x in tf.nest.flatten(nest) if x.dtype.is_floating]


def _with_floats(nest: Nest, floats: tuple[tf.Tensor, ...]) -> Nest:
    remaining = iter(floats)
    return tf.nest.map_structure(lambda x: next(remaining) if x.dtype.is_floating else x, nest)
