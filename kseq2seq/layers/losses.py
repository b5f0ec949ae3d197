"""Cross-entropy over real target tokens. Label 0 is padding and counts for nothing."""

from typing import NamedTuple

import keras
import tensorflow as tf

from kseq2seq.common import checks


class TokenLosses(NamedTuple):
    """Losses of shape `[batch, target]`, zero at padding."""

    smoothed: tf.Tensor
    """With label smoothing: what training minimises."""

    cross_entropy: tf.Tensor
    """Without it: minus the log probability of the label."""


def token_losses(
    labels: tf.Tensor,
    logits: tf.Tensor,
    label_smoothing: float = 0.0,
    log_counts: tf.Tensor | None = None,
) -> TokenLosses:
    """The loss of each token, from `[batch, target]` ids and `[batch, target, vocabulary]` logits.

    Smoothing by ε trains towards 1 − ε on the label plus ε spread over the whole vocabulary.
    Under sampled softmax the logits are a sample, and each stands for exp(`log_counts`) tokens.
    """
    labels, logits = tf.cast(labels, tf.int32), tf.cast(logits, tf.float32)
    normalizer = tf.reduce_logsumexp(logits if log_counts is None else logits + log_counts, axis=-1)
    is_label = tf.equal(labels[..., None], tf.range(tf.shape(logits)[-1]))
    cross_entropy = normalizer - tf.reduce_sum(tf.where(is_label, logits, 0.0), axis=-1)
    smoothed = cross_entropy
    if label_smoothing:
        if log_counts is None:
            mean_logit = tf.reduce_mean(logits, axis=-1)
        else:
            mean_logit = tf.reduce_sum(logits * tf.nn.softmax(log_counts), axis=-1)
        uniform = normalizer - mean_logit
        smoothed = (1 - label_smoothing) * cross_entropy + label_smoothing * uniform
    real = tf.not_equal(labels, 0)
    return TokenLosses(tf.where(real, smoothed, 0.0), tf.where(real, cross_entropy, 0.0))


@keras.saving.register_keras_serializable(package="kseq2seq")
def masked_loss(labels: tf.Tensor, logits: tf.Tensor, label_smoothing: float = 0.0) -> tf.Tensor:
    """The mean cross-entropy of a batch's real tokens; a `loss=` for a model of your own.

    >>> round(float(masked_loss(tf.constant([[3, 0]]), tf.zeros([1, 2, 4]))), 3)  # ln 4
    1.386
    """
    losses = token_losses(labels, logits, checks.fraction("label_smoothing", label_smoothing))
    return tf.math.divide_no_nan(tf.reduce_sum(losses.smoothed), count_tokens(labels))


def count_tokens(labels: tf.Tensor) -> tf.Tensor:
    """How many labels are not padding, as a float."""
    return tf.reduce_sum(tf.cast(tf.not_equal(labels, 0), tf.float32))
