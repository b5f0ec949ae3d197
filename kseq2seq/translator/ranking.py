"""A second look at the beam's outputs, by judges that need an output whole.

A backward model reads and writes from the last token to the first, so it cannot help the search.
But it makes other mistakes than a forward model does, which makes it a good judge. A word list is
another. With F forward models and B backward ones, an output y is ranked by

    ( (F·log P_forward(y) + Σ_b log P_b(y)) / (F + B)  +  bonus(y) ) / length^α

A further judge is a `Ranker` here, which `rankers_for` lists. `translate`, the server and a
SavedModel then use it. The other exports rank in export/runtime/ and export/browser/.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import tensorflow as tf

from kseq2seq.data.batching import Batch, teacher_forced
from kseq2seq.data.tokenizers import EOS, PAD, as_strings
from kseq2seq.layers.losses import token_losses
from kseq2seq.search.step import SearchResult, normalized
from kseq2seq.text.word_list import LONGEST_NGRAM, WORD_END, WORD_START, WordList
from kseq2seq.translator.codec import TextCodec
from kseq2seq.translator.parts import Member


class Ranker(Protocol):
    """A judge of whole outputs."""

    tables: Sequence[Any]
    """The lookup tables, if any, that a SavedModel must track."""

    def __call__(self, sources: Sequence[tf.Tensor], outputs: tf.Tensor) -> tf.Tensor:
        """What it adds to the log probability of `[batch, n, length]` ids, as `[batch, n]`."""


def rankers_for(
    members: Sequence[Member], word_list: WordList | None, codec: TextCodec
) -> list[Ranker]:
    """Those of a translator."""
    rankers: list[Ranker] = [
        BackwardModel(member, index, share=1 / len(members))
        for index, member in enumerate(members)
        if member.is_backward
    ]
    return [*rankers, WordBonus(word_list, codec)] if word_list else rankers


def ranked_again(
    found: SearchResult, forward_share: float, added: tf.Tensor, length_penalty: float, n_best: int
) -> SearchResult:
    """The `n_best` of the found outputs, by the formula above. The rankers have `added` to each."""
    lengths = tf.maximum(found.lengths, 1)  # An empty place keeps its score of −∞.
    scores = forward_share * found.scores + normalized(added, lengths, length_penalty)
    best = tf.math.top_k(scores, n_best).indices
    parts = found._replace(scores=scores)
    return SearchResult(*(tf.gather(part, best, batch_dims=1) for part in parts)).trimmed()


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


@dataclass
class BackwardModel:
    """A `share` of a member's log probability. It reads the sources at its `index`."""

    member: Member
    index: int
    share: float
    tables: Sequence[Any] = ()

    def __call__(self, sources: Sequence[tf.Tensor], outputs: tf.Tensor) -> tf.Tensor:
        first_tag = self.member.source_tokenizer.untagged().vocabulary_size

        def of_nth(labels: tf.Tensor) -> tf.Tensor:
            batch = backwards(sources[self.index], labels, first_tag)
            logits, _ = self.member.network(*batch.inputs)
            return -tf.reduce_sum(token_losses(batch.labels, logits).cross_entropy, axis=1)

        # One rank at a time, since the logits of all outputs together would fill the memory.
        by_rank = tf.transpose(tf.pad(outputs, [[0, 0], [0, 0], [0, 1]]), [1, 0, 2])
        log_probs = tf.map_fn(
            of_nth, by_rank, fn_output_signature=tf.float32, parallel_iterations=1
        )
        return self.share * tf.transpose(log_probs)


class WordBonus:
    """`WordList.bonus` in TensorFlow's operations."""

    def __init__(self, word_list: WordList, codec: TextCodec) -> None:
        self.word_list, self._codec = word_list, codec
        with tf.init_scope():
            self.tables: Sequence[Any] = [_table(word_list.words), _table(word_list.ngrams)]

    def __call__(self, sources: Sequence[tf.Tensor], outputs: tf.Tensor) -> tf.Tensor:
        listed, spelling = self.tables
        words = tf.strings.lower(tf.reshape(self._codec.hypothesis_texts(outputs), [-1]), "utf-8")
        letters = tf.strings.unicode_split(WORD_START + words + WORD_END, "UTF-8")
        ngrams = tf.strings.ngrams(letters, [*range(1, LONGEST_NGRAM + 1)], separator="")
        bonuses = (
            listed.lookup(words)
            + tf.reduce_sum(tf.ragged.map_flat_values(spelling.lookup, ngrams), axis=1)
            + self.word_list.per_letter * tf.cast(letters.row_lengths() - 2, tf.float32)
        )
        return tf.reshape(bonuses, tf.shape(outputs)[:2])


def _table(weights: dict[str, float]) -> tf.lookup.StaticHashTable:
    """It gives 0 for any other key, and so for a blank one: a table may not be empty."""
    keys, values = as_strings(["", *weights]), tf.constant([0.0, *weights.values()])
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0.0)
