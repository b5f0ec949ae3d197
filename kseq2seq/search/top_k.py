"""The k best tokens, found sooner than by `tf.math.top_k` over a whole vocabulary."""

import tensorflow as tf

from kseq2seq.search.step import IMPOSSIBLE

_BLOCK = 40


def top_k(
    scores: tf.Tensor, count: int, addends: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """The `count` best of `[rows, vocabulary]` scores, or all if there are fewer, and their places.

    It works in two stages. The vocabulary is cut into blocks, whose maxima are cheap to find, and
    the best scores must all lie in the `count` blocks with the best maxima.

    With `[groups, n]` addends, each is added to its row, and the n rows of a group compete with
    one another. A place then is the row within the group times the vocabulary size, plus the id.
    """
    addends = tf.zeros_like(scores[:, :1]) if addends is None else addends
    groups, rows, size = tf.shape(addends)[0], tf.shape(addends)[1], scores.shape[-1]

    def best_of(values: tf.Tensor, added: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        totals = tf.reshape(values + tf.reshape(added, [-1, 1]), [groups, -1])
        return tuple(tf.math.top_k(totals, tf.minimum(count, tf.shape(totals)[1])))

    if size is None or size < 2 * count * _BLOCK:
        return best_of(scores, addends)
    # A width that divides the vocabulary spares a copy of all the scores.
    width = next((n for n in range(_BLOCK, 2 * _BLOCK) if size % n == 0), _BLOCK)
    if size % width:
        scores = tf.pad(scores, [[0, 0], [0, -size % width]], constant_values=IMPOSSIBLE)
    per_row, blocks = scores.shape[-1] // width, tf.reshape(scores, [-1, width])

    # 1. The best blocks of each group, [groups, count].
    _, chosen = best_of(tf.reshape(tf.reduce_max(blocks, 1), [-1, per_row]), addends)
    finalists = tf.reshape(chosen + rows * per_row * tf.range(groups)[:, None], [-1])

    # 2. The best scores inside those blocks, [groups, count].
    their_addends = tf.gather(tf.reshape(addends, [-1]), finalists // per_row)
    best, places = best_of(tf.gather(blocks, finalists), their_addends)
    block = tf.gather(chosen, places // width, batch_dims=1)
    ids = tf.minimum(block % per_row * width + places % width, size - 1)
    return best, block // per_row * size + ids
