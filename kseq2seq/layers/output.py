"""From the decoder's vectors to a distribution over the vocabulary."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kseq2seq.layers.decoder import DecoderOutput
from kseq2seq.layers.matmul import add_bias, matmul


class OutputWeights(NamedTuple):
    """The output layer's weights for the whole vocabulary, or for some of its tokens."""

    kernel: tf.Tensor
    """`[width, tokens]`."""

    bias: tf.Tensor
    """`[tokens]`."""


class OutputLayer(keras.layers.Layer):
    """Decoder vectors to logits, by a table of its own or by the target's embeddings."""

    def __init__(
        self, input_width: int, vocabulary_size: int, tied_width: int | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.projection = self.table = None
        if tied_width is None:
            self.table = self.add_weight(shape=(vocabulary_size, input_width), name="table")
        elif tied_width != input_width:
            self.projection = self.add_weight(shape=(input_width, tied_width), name="projection")
        self.bias = self.add_weight(shape=(vocabulary_size,), initializer="zeros", name="bias")
        self.built = True

    def call(self, vectors: tf.Tensor, weights: OutputWeights) -> tf.Tensor:
        """`[rows, width]` to `[rows, tokens]`, in float32."""
        if self.projection is not None:
            vectors = matmul(vectors, self.projection)
        return tf.cast(add_bias(matmul(vectors, weights.kernel), weights.bias), tf.float32)


class CopyGate(keras.layers.Layer):
    """The pointer-generator (See, Liu and Manning, 2017), over one shared vocabulary.

    P(w) = g·softmax(logits)(w) + (1 − g)·Σ αᵢ over the source positions i that hold w, where the
    gate g = σ(v·output + b).
    """

    def __init__(self, input_width: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.gate = keras.layers.Dense(1, "sigmoid", dtype="float32", name="gate")
        self.gate.build((None, input_width))
        self.built = True

    def call(self, logits: tf.Tensor, output: DecoderOutput, source_ids: tf.Tensor) -> tf.Tensor:
        """Log probabilities, `[batch·n, vocabulary]`, with `[batch, source]` ids."""
        rows, size = tf.shape(logits)[0], logits.shape[-1] or tf.shape(logits)[-1]
        # Each source position adds its weight at one place of the flat [rows·vocabulary] result.
        sources = tf.range(rows) // (rows // tf.shape(source_ids)[0])
        places = tf.range(rows)[:, None] * size + tf.gather(tf.cast(source_ids, tf.int32), sources)
        gate = self.gate(output.vectors)
        # Local attention's weights sum to less than 1.
        weights = tf.math.divide_no_nan(output.attention, tf.reduce_sum(output.attention, 1, True))
        copied = tf.math.unsorted_segment_sum((1 - gate) * weights, places, rows * size)
        return tf.math.log(gate * tf.nn.softmax(logits) + tf.reshape(copied, [rows, size]) + 1e-20)
