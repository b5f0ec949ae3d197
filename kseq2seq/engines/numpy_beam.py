"""Beam search in NumPy, for a batch. It finds what the `tf.function` of `search/beam.py` finds."""

import numpy as np

from kseq2seq.engines.bans import Bans
from kseq2seq.engines.runtimes import Runtime
from kseq2seq.search.options import SearchOptions
from kseq2seq.text.tokenizer import EOS, SOS
from kseq2seq.translator.engine import Output


def beam_search(
    runtime: Runtime, bans: Bans, options: SearchOptions, source_ids: np.ndarray, limits: np.ndarray
) -> list[list[Output]]:
    """The `n_best` outputs of each source, best first.

    Args:
        runtime: It runs the forward models.
        bans: Which tokens may come next.
        options: Those that are not among the `KERAS_OPTIONS`.
        source_ids: `[batch, length]`, with eos and then zeros.
        limits: `[batch]`: the most tokens that each output may have.
    """
    beam_size, n_best, alpha = options.beam_size, options.n_best, options.length_penalty
    arrays, forms = runtime.encode(source_ids), bans.start(source_ids)
    ended: list[list[Output]] = [[] for _ in limits]
    places = np.arange(len(limits))  # Where the sources that are still searched stood at first.
    prefixes = np.full([len(limits), 1], SOS, np.int32)  # [batch·beam, length]
    totals = np.zeros([len(limits), 1], np.float32)  # [batch, beam]; −∞ for an empty place
    best_scores = np.full([len(limits), n_best], -np.inf)  # Rising.
    while len(places):
        # 1. Ask the model for the next token of every prefix: [batch·beam, vocabulary].
        length, (batch, width) = prefixes.shape[1], totals.shape
        arrays |= runtime.step(arrays | {"token": prefixes[:, -1].copy()})
        log_probs = arrays.pop("log_probs")
        bans.apply(log_probs, forms, room=np.repeat(limits - length, width))
        log_probs += totals.reshape(-1, 1)

        # 2. Take each source's likeliest extensions: twice the beam, since some may end.
        count = 1 if beam_size == 1 else 2 * beam_size
        totals, columns = top_k(log_probs.reshape(batch, -1), count)  # [batch, count]
        parents, tokens = np.divmod(columns, log_probs.shape[1])
        parents += width * np.arange(batch)[:, None]  # As rows of `prefixes`.

        # 3. Those that end leave the beam, and compete by their normalised score.
        ends = (tokens == EOS) | (length >= limits[:, None])
        scores = np.where(ends, totals / length**alpha, -np.inf)
        at = np.nonzero(scores > best_scores[:, :1])
        outputs = np.column_stack([prefixes[parents[at], 1:], tokens[at]])
        for place, ids, score in zip(places[at[0]], outputs, scores[at].tolist(), strict=True):
            ended[place].append(Output(ids, score))
        best_scores = np.sort(np.hstack([best_scores, scores]))[:, -n_best:]

        # 4. A prefix has hope if it would beat the outputs that have ended, given probability 1
        # for all further tokens, or in a fast search for one more. A source that has no such prefix
        # leaves the batch.
        totals[ends] = -np.inf
        lengths = np.minimum(limits, length + 1) if options.fast else limits
        best_cases = totals / lengths[:, None] ** alpha
        hopes = np.count_nonzero(best_cases > best_scores[:, :1], axis=1)
        kept, width = np.flatnonzero(hopes), min(beam_size, hopes.max())
        places, limits, best_scores = places[kept], limits[kept], best_scores[kept]

        # 5. The likeliest of the others are the next beam. Each takes its parent's state.
        live = kept[:, None], np.argsort(-totals[kept], kind="stable")[:, :width]
        totals, parents, tokens = totals[live], parents[live].ravel(), tokens[live].ravel()
        prefixes = np.hstack([prefixes[parents], tokens[:, None]], dtype=np.int32)
        forms = bans.after(forms, parents, tokens)
        for name, array in arrays.items():
            if name.startswith("state"):
                arrays[name] = array[parents]
            elif len(kept) < batch:
                arrays[name] = array[kept]
    return [sorted(outputs, key=lambda output: -output.score)[:n_best] for outputs in ended]


def top_k(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` highest scores of each row, highest first, and their columns."""
    rows, size = np.arange(len(scores))[:, None], scores.shape[1]
    if size <= count:
        columns = np.broadcast_to(np.arange(size), scores.shape)
    elif size < 100 * count:
        columns = np.argpartition(scores, -count)[:, -count:]
    else:
        # A long row is dealt into groups of 16. The highest scores all lie in the groups with the
        # highest maxima, or among the few that are left over.
        groups = size // 16
        maxima = scores[:, : 16 * groups].reshape(-1, 16, groups).max(axis=1)
        best_groups = np.argpartition(maxima, -count)[:, -count:]
        members = (best_groups[:, :, None] + groups * np.arange(16)).reshape(len(scores), -1)
        columns = np.hstack([members, np.tile(np.arange(16 * groups, size), [len(scores), 1])])
    columns = columns[rows, np.argsort(-scores[rows, columns])[:, :count]]
    return scores[rows, columns], columns
