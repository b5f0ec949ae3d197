"""The one recurrent loop, shared by encoder and decoder, and its gradient.

TensorFlow can differentiate a `tf.while_loop`, but it then updates each weight's gradient, and a
copy of the whole input sequence's gradient, at every step. `scan` runs backpropagation through
time itself: the backward loop handles one step's vectors, and each weight matrix gets its
gradient from a single large multiplication afterwards.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from kseq2seq.layers.matmul import transposed

Nest = Any
"""A tensor, or tuples, lists and dicts of them."""

Multiply = Callable[[str, tf.Tensor], tf.Tensor]
"""`multiply(name, x)` is `x @ kernels[name]`."""

Step = Callable[[Nest, Nest, Nest, Multiply], Nest]
"""`step(inputs, state, constants, multiply)` gives the next state."""


class _Operands(NamedTuple):
    inputs: Nest
    state: Nest
    constants: Nest
    kernels: Mapping[str, tf.Tensor]


def scan(
    step: Step,
    inputs: Nest,
    state: Nest,
    constants: Nest,
    kernels: Mapping[str, tf.Tensor],
    *,
    training: bool,
) -> Nest:
    """Applies `step` along time and returns every state, stacked as `[time, batch, ...]`.

    Args:
        step: A deterministic function that multiplies by each kernel exactly once. Whatever else
            needs a gradient must reach it through its arguments.
        inputs: Tensors of shape `[time, batch, ...]`.
        state: The first state, `[batch, ...]`.
        constants: Tensors that every step sees whole.
        kernels: The weight matrices that `step` multiplies by.
        training: Use the fast gradient. Otherwise the loop is plain TensorFlow, which can be
            exported, and differentiated slowly.
    """
    operands = _Operands(inputs, state, constants, dict(kernels))
    if not training:
        # Unread products would also get the states' shapes in LiteRT's converter.
        return _forward(step, operands, recorded={})[0]

    @tf.custom_gradient
    def run(*floats: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., list[tf.Tensor]]]:
        watched = _with_floats(operands, floats)
        states, products = _forward(step, watched, recorded=watched.kernels)
        return tf.nest.flatten(states), partial(_backward, step, watched, states, products)

    return tf.nest.pack_sequence_as(state, tf.nest.flatten(run(*_floats(operands))))


def multiplier(kernels: Mapping[str, tf.Tensor]) -> Multiply:
    """The `multiply` for calling a step outside the loop."""
    return lambda name, x: tf.matmul(x, kernels[name])


def swap_batch_and_time(nest: Nest) -> Nest:
    """Exchanges the first two axes of every tensor."""
    return tf.nest.map_structure(lambda x: tf.transpose(x, [1, 0, *range(2, len(x.shape))]), nest)


def reshape_leading(nest: Nest, count: int, sizes: list[Any]) -> Nest:
    """Replaces the first `count` axes of each tensor with axes of the given sizes."""

    def reshape(x: tf.Tensor | None) -> tf.Tensor | None:
        if x is None:
            return None
        kept = [x.shape[axis] or tf.shape(x)[axis] for axis in range(count, len(x.shape))]
        return tf.reshape(x, [*sizes, *kept])

    return tf.nest.map_structure(reshape, nest)


def _forward(step: Step, operands: _Operands, recorded: Mapping[str, Any]) -> tuple[Nest, Nest]:
    """Returns all states, and all products with the `recorded` kernels."""
    inputs, first_state, constants, kernels = operands

    def body(time: tf.Tensor, state: Nest) -> tuple[Nest, Nest]:
        products = {}

        def multiply(name: str, x: tf.Tensor) -> tf.Tensor:
            products[name] = tf.matmul(x, kernels[name])
            return products[name]

        state = step(_at(inputs, time), state, constants, multiply)
        return state, (state, {name: products[name] for name in recorded})

    return _repeat(body, _length(inputs), first_state, like=(first_state, recorded))[1]


def _backward(
    step: Step, operands: _Operands, states: Nest, products: Nest, *upstream: tf.Tensor
) -> list[tf.Tensor]:
    """Backpropagation through time. Replays each step, but looks its products up."""
    inputs, first_state, constants, kernels = operands
    previous = tf.nest.map_structure(
        lambda first, rest: tf.concat([first[None], rest[:-1]], 0), first_state, states
    )
    d_states = [
        tf.zeros_like(state) if gradient is None else tf.convert_to_tensor(gradient)
        for state, gradient in zip(tf.nest.flatten(states), upstream, strict=True)
        if state.dtype.is_floating
    ]
    backwards = {name: transposed(kernel) for name, kernel in kernels.items()}

    def body(time: tf.Tensor, carried: Nest) -> tuple[Nest, Nest]:
        d_state, d_constants = carried
        factors, d_products = {}, {}

        def multiply(name: str, x: tf.Tensor) -> tf.Tensor:
            def gradient(d_product: tf.Tensor) -> tf.Tensor:
                d_products[name] = d_product
                return tf.matmul(d_product, backwards[name])

            factors[name] = x
            return tf.custom_gradient(lambda _: (_at(products[name], time), gradient))(x)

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
        name: tf.einsum("tbi,tbo->io", factors[name], d_products[name]) for name in kernels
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
