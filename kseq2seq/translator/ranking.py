"""A second look at the beam's outputs, by judges that need an output whole.

A backward model reads and writes from the last token to the first, so it cannot help the search.
But it makes other mistakes than a forward model does, which makes it a good judge. A word list is
another. With F forward models and B backward ones, an output y is ranked by

    ( (F·log P_forward(y) + Σ_b log P_b(y)) / (F + B)  +  bonus(y) ) / length^α
"""

from collections.abc import Sequence

import tensorflow as tf

from kseq2seq.data.batching import Batch, teacher_forced
from kseq2seq.data.tokenizers import EOS, PAD, as_strings
from kseq2seq.layers.losses import token_losses
from kseq2seq.layers.network import Network
from kseq2seq.search.step import SearchResult, normalized
from kseq2seq.text.word_list import LONGEST_NGRAM, WORD_END, WORD_START, WordList


def ranked_again(
    found: SearchResult,
    forward_count: int,
    backward_log_probs: Sequence[tf.Tensor],
    bonuses: tf.Tensor | float,
    length_penalty: float,
    n_best: int,
) -> SearchResult:
    """The `n_best` of the found outputs, by the formula above. The tensors are `[batch, n]`."""
    count = forward_count + len(backward_log_probs)
    others = sum(backward_log_probs) / count + bonuses
    lengths = tf.maximum(found.lengths, 1)  # An empty place keeps its score of −∞.
    scores = forward_count / count * found.scores + normalized(others, lengths, length_penalty)
    best = tf.math.top_k(scores, n_best).indices
    parts = found._replace(scores=scores)
    return SearchResult(*(tf.gather(part, best, batch_dims=1) for part in parts)).trimmed()


def backwards(source_ids: tf.Tensor, labels: tf.Tensor, first_tag: int) -> Batch:
    """The batch with the tokens of each text in reverse. Tags, eos and padding stay at the end.

    >>> batch = backwards(tf.constant([[5, 6, 9, 3]]), tf.constant([[7, 8, 3, 0]]), first_tag=9)
    >>> batch.source_ids.numpy().tolist(), batch.labels.numpy().tolist()
    ([[6, 5, 9, 3]], [[8, 7, 3, 0]])
    """

    def flipped(ids: tf.Tensor, may_be_text: tf.Tensor | bool) -> tf.Tensor:
        is_text = tf.not_equal(ids, PAD) & tf.not_equal(ids, EOS) & may_be_text
        return tf.reverse_sequence(ids, tf.math.count_nonzero(is_text, axis=1), seq_axis=1)

    return teacher_forced(flipped(source_ids, source_ids < first_tag), flipped(labels, True))


def backward_log_probs(
    network: Network, source_ids: tf.Tensor, outputs: tf.Tensor, first_tag: int
) -> tf.Tensor:
    """`[batch, n]`: a backward model's log probability of `[batch, n, length]` outputs."""

    def of_nth(labels: tf.Tensor) -> tf.Tensor:
        batch = backwards(source_ids, labels, first_tag)
        logits, _ = network(*batch.inputs)
        return -tf.reduce_sum(token_losses(batch.labels, logits).cross_entropy, axis=1)

    # One rank at a time, since the logits of all outputs together would fill the memory.
    by_rank = tf.transpose(tf.pad(outputs, [[0, 0], [0, 0], [0, 1]]), [1, 0, 2])
    return tf.transpose(
        tf.map_fn(of_nth, by_rank, fn_output_signature=tf.float32, parallel_iterations=1)
    )


class WordBonus:
    """`WordList.bonus` in TensorFlow's operations. A SavedModel must track its `tables`."""

    def __init__(self, word_list: WordList) -> None:
        self.word_list = word_list
        with tf.init_scope():
            self.tables = [_table(word_list.words), _table(word_list.ngrams)]

    def __call__(self, outputs: tf.Tensor) -> tf.Tensor:
        """The bonus of each string."""
        listed, spelling = self.tables
        words = tf.strings.lower(tf.reshape(outputs, [-1]), "utf-8")
        letters = tf.strings.unicode_split(WORD_START + words + WORD_END, "UTF-8")
        ngrams = tf.strings.ngrams(letters, [*range(1, LONGEST_NGRAM + 1)], separator="")
        bonuses = (
            listed.lookup(words)
            + tf.reduce_sum(tf.ragged.map_flat_values(spelling.lookup, ngrams), axis=1)
            + self.word_list.per_letter * tf.cast(letters.row_lengths() - 2, tf.float32)
        )
        return tf.reshape(bonuses, tf.shape(outputs))


def _table(weights: dict[str, float]) -> tf.lookup.StaticHashTable:
    """It gives 0 for any other key, and so for a blank one: a table may not be empty."""
    keys, values = as_strings(["", *weights]), tf.constant([0.0, *weights.values()])
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0.0)
