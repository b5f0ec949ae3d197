"""Matrix products that keep their speed in bfloat16.

XLA's CPU backend has bfloat16 kernels only for matrices that lie row by row. It folds a plain
transposition into the product, which it then computes in float32, and every weight's gradient is
such a product. Here transpositions go through a third axis, so that XLA carries them out.
"""

from collections.abc import Callable

import keras
import tensorflow as tf

Multiply = Callable[[tf.Tensor, keras.Variable], tf.Tensor]
"""`multiply(x, kernel)` is `x @ kernel`: either `matmul`, or the one that `scan` hands a step."""


def matmul(x: tf.Tensor, kernel: keras.Variable | tf.Tensor) -> tf.Tensor:
    """`x @ kernel` in the type of `x`, which may have any leading axes."""
    kernel = tf.cast(tf.convert_to_tensor(kernel), x.dtype)
    return _row_major_product(x, kernel) if x.dtype == tf.bfloat16 else _product(x, kernel)


def add_bias(x: tf.Tensor, bias: keras.Variable | tf.Tensor) -> tf.Tensor:
    """`x + bias` in the type of `x`."""
    return tf.nn.bias_add(x, tf.cast(tf.convert_to_tensor(bias), x.dtype))


def transposed(matrix: tf.Tensor) -> tf.Tensor:
    """`tf.transpose`, in a form that XLA carries out instead of folding it into a product."""
    rows, columns = _sizes(matrix)
    return tf.reshape(tf.transpose(matrix[None], [2, 0, 1]), [columns, rows])


class Dense(keras.layers.Dense):
    """Keras's dense layer, multiplying with `matmul`."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = matmul(inputs, self.kernel)
        return self.activation(add_bias(outputs, self.bias) if self.use_bias else outputs)


def _sizes(matrix: tf.Tensor) -> list[int | tf.Tensor]:
    return [matrix.shape[axis] or tf.shape(matrix)[axis] for axis in (0, 1)]


def _product(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.matmul(x, kernel) if len(x.shape) == 2 else tf.tensordot(x, kernel, 1)


@tf.custom_gradient
def _row_major_product(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., object]]:
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        inputs, outputs = _sizes(kernel)
        rows, d_rows = tf.reshape(x, [-1, inputs]), tf.reshape(upstream, [-1, outputs])
        d_x = tf.reshape(tf.matmul(d_rows, kernel, transpose_b=True), tf.shape(x))
        return d_x, tf.einsum("tbi,tbo->io", rows[None], d_rows[None])

    return _product(x, kernel), gradient
