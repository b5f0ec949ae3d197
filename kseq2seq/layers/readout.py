"""The deep readout: what stands between the decoder's state and the output layer."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from kseq2seq.layers.dropout import Dropout
from kseq2seq.layers.matmul import Dense


class DeepReadout(keras.layers.Layer):
    """Refines z = W·[s; context] + b with two shortcuts and a feed-forward block.

    The previous token's vector y and the attended source vectors l = tanh(Σ αᵢxᵢ) skip the
    recurrent layers: z += V·y + l + tanh(V′·l). Then z += W₂·relu(W₁·norm(z)), and the output
    is norm(z).
    """

    def __init__(self, width: int, *, lexical: bool, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        dense = partial(Dense, dtype=self.dtype_policy)
        norm = partial(keras.layers.LayerNormalization, epsilon=1e-5, dtype=self.dtype_policy)
        self.previous = dense(width, use_bias=False, name="previous")
        self.lexical = dense(width, use_bias=False, name="lexical") if lexical else None
        self.inner_norm = norm(name="inner_norm")
        self.expand = dense(2 * width, activation="relu", name="expand")
        self.contract = dense(width, name="contract")
        self.outer_norm = norm(name="outer_norm")
        self.drop = Dropout(dropout, dtype=self.dtype_policy, name="dropout")
        for layer in (self.previous, self.lexical, self.inner_norm, self.expand, self.outer_norm):
            if layer is not None:
                layer.build((None, width))
        self.contract.build((None, 2 * width))
        self.built = True

    def call(
        self,
        attentional_state: tf.Tensor,
        previous: tf.Tensor,
        attended: tf.Tensor | None,
        training: bool = False,
    ) -> tf.Tensor:
        """All three inputs, and the result, are `[rows, width]`."""
        z = attentional_state + self.previous(previous)
        if self.lexical is not None:
            words = tf.tanh(attended)
            z += words + tf.tanh(self.lexical(words))
        z += self.contract(self.drop(self.expand(self.inner_norm(z)), training=training))
        return self.outer_norm(z)
