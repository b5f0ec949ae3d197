"""What `Seq2Seq.objective` is given, and how the losses that it returns become the logs."""

from typing import NamedTuple

import keras
import tensorflow as tf

from kseq2seq.training.distributed import in_new_thread

Losses = dict[str, tf.Tensor]


class Prediction(NamedTuple):
    """What the model makes of a batch under teacher forcing, in float32."""

    logits: tf.Tensor
    """`[batch, target, vocabulary]`. Sampled softmax computes only some of the vocabulary."""

    labels: tf.Tensor
    """`[batch, target]`: where each label is among the logits, also under sampled softmax."""

    attention: tf.Tensor | None
    """`[batch, target, source]`, or None for a model without attention."""

    cross_entropy: tf.Tensor
    """`[batch, target]`: −log p(label)."""

    smoothed_cross_entropy: tf.Tensor
    """`[batch, target]`: the same, with the model's `label_smoothing`."""


def sum_over_batch(name: str, loss: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """One loss of the objective, added up over everything but padding."""
    loss, is_real = tf.cast(loss, tf.float32), tf.not_equal(labels, 0)
    if name in ("loss", "perplexity", "accuracy"):
        raise ValueError(f"`objective` names a loss {name!r}, which the logs use. Rename it.")
    if loss.shape.rank not in (0, 1, 2):
        raise ValueError(
            f"The loss {name!r} of `objective` has the shape {loss.shape}. Reduce it to "
            "[batch, target], [batch] or a scalar."
        )
    return tf.reduce_sum(tf.where(is_real[:, 0] if loss.shape.rank == 1 else is_real, loss, 0.0))


class Perplexity(keras.metrics.Mean):
    """The exponential of the mean cross-entropy."""

    def result(self) -> tf.Tensor:
        return tf.exp(super().result())


class TokenMeans:
    """An epoch's losses and its perplexity, as means over tokens and not over batches.

    It is a plain object so that Keras does not track the metrics, and so does not save them.
    """

    def __init__(self) -> None:
        self.metrics: dict[str, keras.metrics.Mean] = {}
        self.track("loss", "perplexity")

    def track(self, *names: str) -> None:
        """Makes the metrics that are missing, outside of any graph or distribution strategy."""
        for name in names:
            if name not in self.metrics:
                kind = Perplexity if name == "perplexity" else keras.metrics.Mean
                self.metrics[name] = in_new_thread(kind, name=name)

    @tf.autograph.experimental.do_not_convert
    def add(self, sums: Losses, tokens: tf.Tensor) -> Losses:
        """Takes a batch's summed losses and its number of tokens, and returns the logs."""
        self.track(*sums)
        for name, total in sums.items():
            mean = tf.math.divide_no_nan(total, tokens)
            self.metrics[name].update_state(mean, sample_weight=tokens)
        return {name: metric.result() for name, metric in self.metrics.items() if name in sums}
