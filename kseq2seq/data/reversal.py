"""Pairs as a backward model reads and writes them: from the last token to the first."""

import tensorflow as tf

from kseq2seq.data.batching import Batch, teacher_forced
from kseq2seq.data.tokenizers import EOS, PAD


def backwards(source_ids: tf.Tensor, labels: tf.Tensor, first_tag: int) -> Batch:
    """The batch with the tokens of each text in reverse. Tags, eos and padding stay at the end.

    >>> batch = backwards(tf.constant([[5, 6, 9, 3]]), tf.constant([[7, 8, 3, 0]]), first_tag=9)
    >>> batch.source_ids.numpy().tolist(), batch.labels.numpy().tolist()
    ([[6, 5, 9, 3]], [[8, 7, 3, 0]])
    """
    return teacher_forced(flipped(source_ids, first_tag), flipped(labels, tf.int32.max))


def flipped(ids: tf.Tensor, first_tag: int) -> tf.Tensor:
    """Rows of ids, with those of the text in reverse."""
    is_text = tf.not_equal(ids, PAD) & tf.not_equal(ids, EOS) & (ids < first_tag)
    return tf.reverse_sequence(ids, tf.reduce_sum(tf.cast(is_text, tf.int32), axis=1), seq_axis=1)
