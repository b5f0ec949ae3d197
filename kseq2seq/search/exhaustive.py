"""Exhaustive search: every sequence, scored. It is exact, exponential, and the beam's oracle."""

import numpy as np
import tensorflow as tf

from kseq2seq.search.beam import BeamSearch
from kseq2seq.search.step import IMPOSSIBLE, Nest, SearchResult, take_rows

MAX_SEQUENCES = 200_000


def exhaustive_search(search: BeamSearch, state: Nest) -> SearchResult:
    """The sequences that `search`, for a batch of one, would find if its beam had no end."""
    max_length, end_id, options = int(search.limits[0]), search.end_id, search.options
    prefixes, totals = np.full([1, 1], search.start_id, np.int32), np.zeros([1], np.float32)
    ended: list[tuple[float, list[int]]] = []
    for length in range(1, max_length + 1):
        step_log_probs, state = search.step(tf.constant(prefixes[:, -1]), state, search.context)
        log_probs = np.asarray(step_log_probs, np.float32)
        parents, tokens = np.nonzero(log_probs > IMPOSSIBLE)
        branching = (tokens != end_id).sum() / len(prefixes)
        if len(tokens) * branching ** min(max_length - length, 50) > MAX_SEQUENCES:
            raise ValueError(
                f"Exhaustive search would score about {branching:.0f}^{max_length} sequences; the "
                f"limit is {MAX_SEQUENCES:,}. Lower `max_length`, or use a wide beam."
            )
        totals = totals[parents] + log_probs[parents, tokens]
        prefixes = np.column_stack([prefixes[parents], tokens.astype(np.int32)])
        ends = (tokens == end_id) | (length == max_length)
        scores = totals[ends] / length**options.length_penalty
        if search.penalty is not None:
            scores += np.asarray(search.penalty(state))[parents[ends]]
        ended += zip(scores.tolist(), prefixes[ends, 1:].tolist(), strict=True)
        if ends.all():
            break
        prefixes, totals, state = prefixes[~ends], totals[~ends], take_rows(state, parents[~ends])

    best = sorted(ended, key=lambda scored: -scored[0])[: options.n_best]
    ids = tf.ragged.constant([ids for _, ids in best], tf.int32, ragged_rank=1)
    best_scores = tf.constant([score for score, _ in best], tf.float32)
    return SearchResult(ids.to_tensor()[None], ids.row_lengths()[None], best_scores[None])
