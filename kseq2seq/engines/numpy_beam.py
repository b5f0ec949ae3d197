"""Beam search in NumPy, for a batch. It finds what the `tf.function` of `search/beam.py` finds."""

import math

import numpy as np

from kseq2seq.engines.bans import Bans
from kseq2seq.engines.runtimes import Runtime
from kseq2seq.search.options import SearchOptions
from kseq2seq.text.tokenizer import EOS, SOS
from kseq2seq.translator.engine import Output

_MARGIN = 1.0
"""A fast search drops a prefix whose log probability is this far below its source's best."""

_DENSE_SHARE = 0.8
"""While this share of the places holds a prefix, it is quicker to compute the empty ones too."""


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
    count = 1 if beam_size == 1 else 2 * beam_size  # Twice the beam, since some candidates may end.
    sources, forms = runtime.encode(source_ids), bans.start(source_ids)
    states = {name: sources.pop(name) for name in [*sources] if name.startswith("state")}
    ended: list[list[Output]] = [[] for _ in limits]
    best_scores = np.full([len(limits), n_best], -np.inf)  # Of the ended outputs, rising.
    origins = np.arange(len(limits))  # Where the sources that are still searched stood at first.

    # Each source has `width` places, and each row is a prefix in one of those.
    width, places = 1, np.arange(len(limits))  # [rows]
    prefixes = np.full([len(limits), 1], SOS, np.int32)  # [rows, length]
    totals = np.zeros(len(limits), np.float32)  # [rows]: their log probabilities
    while len(origins):
        # 1. Ask the model for the next token of every prefix: [rows, vocabulary]. A step needs
        # equally many rows for each source, so if places are empty, each row brings its source.
        batch, length, owners = len(origins), prefixes.shape[1], places // width
        is_dense = len(places) == batch * width
        inputs = sources if is_dense else {name: x[owners] for name, x in sources.items()}
        states = runtime.step(inputs | states | {"token": prefixes[:, -1].copy()})
        log_probs = states.pop("log_probs")
        bans.apply(log_probs, forms, room=limits[owners] - length)

        # 2. Take each source's likeliest extensions, from all its rows: [batch, count].
        rows, bases = np.zeros(batch * width, int), np.full(batch * width, -np.inf, np.float32)
        rows[places], bases[places] = np.arange(len(places)), totals
        by_source = rows.reshape(batch, width), bases.reshape(batch, width)
        totals, parents, columns = best_extensions(log_probs, *by_source, count)
        tokens = bans.token_ids[columns]

        # 3. Those that end leave the beam, and compete by their normalised score.
        ends = (tokens == EOS) | (length >= limits[:, None])
        scores = np.where(ends, totals / length**alpha, -np.inf)
        at = np.nonzero(scores > best_scores[:, :1])
        outputs = np.column_stack([prefixes[parents[at], 1:], tokens[at]])
        for origin, ids, score in zip(origins[at[0]], outputs, scores[at].tolist(), strict=True):
            ended[origin].append(Output(ids, score))
        best_scores = np.sort(np.hstack([best_scores, scores]))[:, -n_best:]

        # 4. A prefix has hope if it would beat the outputs that have ended, given probability 1
        # for all further tokens, or in a fast search for one more. A source that has no such prefix
        # leaves the batch.
        lengths = np.minimum(limits, length + 1) if options.fast else limits
        has_hope = ~ends & (totals / lengths[:, None] ** alpha > best_scores[:, :1])
        if options.fast and n_best == 1:
            has_hope &= totals >= totals[:, :1] - _MARGIN
        totals[~has_hope] = -np.inf
        kept, width = np.flatnonzero(has_hope.any(axis=1)), min(beam_size, has_hope.sum(1).max())
        if len(kept) < batch:
            origins, limits, best_scores = origins[kept], limits[kept], best_scores[kept]
            sources = {name: array[kept] for name, array in sources.items()}

        # 5. The likeliest of the hopeful are the next beam. Each takes its parent's state.
        beam = kept[:, None], np.argsort(-totals[kept], kind="stable")[:, :width]
        is_live = has_hope[beam].ravel()
        places = np.flatnonzero(is_live | (is_live.sum() > _DENSE_SHARE * len(is_live)))
        totals = totals[beam].ravel()[places]
        parents, tokens = parents[beam].ravel()[places], tokens[beam].ravel()[places]
        prefixes = np.hstack([prefixes[parents], tokens[:, None]], dtype=np.int32)
        forms = bans.after(forms, parents, tokens)
        states = {name: array[parents] for name, array in states.items()}
    return [sorted(outputs, key=lambda output: -output.score)[:n_best] for outputs in ended]


def best_extensions(
    scores: np.ndarray, rows: np.ndarray, bases: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each source, the `count` highest of `base + score`, falling, with their rows and columns.

    `rows` and `bases` are `[batch, width]`: each source's rows of `scores`, and their addends.
    A row's columns are dealt into groups. The best lie in the groups with the highest maxima, which
    are much cheaper to find than a sorted order is.
    """
    size, sources = scores.shape[1], np.arange(len(rows))[:, None]
    depth = min(32, math.isqrt(size))
    groups, rest = divmod(size, depth)  # Group g has the columns g, g + groups, g + 2·groups, …
    maxima = scores[:, : depth * groups].reshape(-1, depth, groups).max(axis=1)
    maxima[:, :rest] = np.maximum(maxima[:, :rest], scores[:, size - rest :])
    place, group = np.divmod(_highest(maxima[rows] + bases[:, :, None], count), groups)

    rows, bases = rows[sources, place], bases[sources, place]  # [batch, count]
    columns = group[:, :, None] + groups * np.arange(depth + 1)  # [batch, count, depth + 1]
    totals = scores.take(size * rows[:, :, None] + columns, mode="clip") + bases[:, :, None]
    totals[columns >= size] = -np.inf
    at = sources, *np.divmod(_highest(totals, count), depth + 1)
    return totals[at], rows[at[:2]], np.minimum(columns[at], size - 1)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """The flat places of the `count` highest of each `values[i]`, falling; or of all, if fewer."""
    values = -values.reshape(len(values), -1)
    places = np.argpartition(values, min(count, values.shape[1]) - 1)[:, :count]
    each = np.arange(len(values))[:, None]
    return places[each, np.argsort(values[each, places], kind="stable")]
