"""Weights that are fitted on the validation words, all by one softmax regression."""

from collections.abc import Iterator, Sequence

import numpy as np

from kseq2seq.metrics import Metric
from kseq2seq.translator.batching import in_batches
from kseq2seq.translator.ranking import Found
from kseq2seq.translator.translator import Translator

Choice = tuple[np.ndarray, np.ndarray]
"""The features of some alternatives, `[alternatives, d]`, and which alternatives are right."""

_USUAL_CALIBRATION = np.array([-0.68, 2.2, 0.51, 0.25])
"""From the validation words of five inflection tasks and two of pronunciation."""

_CALIBRATION_L2 = np.array([1.0, 1.3, 15.0, 100.0])

_USUAL_RANKING = {"n-grams": 0.4, "length": 0.0}
"""About the mean of the weights that dictionaries of Bulgarian, English and French get.

The forward models and any other ranker usually weigh 0.5.
"""

_RANKING_L2 = 3.0


def ranker_weights(
    translator: Translator, sources: list[str], references: list[list[str]], errors: Metric
) -> dict[str, float]:
    """The weights of the forward models and of all the translator's rankers, fitted together.

    The translator's length penalty must be 0, so that a score is a log probability.
    """
    batch = translator.search_batch(sources, {"n_best": translator.options({}).beam_size})
    rows, names = np.flatnonzero(batch.sources.lengths), ["forward", *translator.rankers]

    def choices(some: np.ndarray) -> Iterator[Choice]:
        ids, options, constraints = batch.inputs(rows[some])
        found = Found(ids, translator.engine.search(ids, options, constraints, False))
        judged = [ranker(found) for ranker in translator.rankers.values()]
        for row, beam, *values in zip(rows[some], found.outputs, *judged, strict=True):
            segment, right = batch.sources.segments[row], references[batch.sources.owners[row]]
            texts = translator.target_tokenizer.to_texts(output.ids for output in beam)
            texts = [batch.pipeline.restore(segment, text) for text in texts]
            are_right = np.equal(errors(texts, [right] * len(texts)).each, 0)
            yield np.transpose([[output.score for output in beam], *values]), are_right

    beams = in_batches(choices, batch.sources.lengths[rows], 64, threads=1, verbose=False)
    usual = np.array([_USUAL_RANKING.get(name, 0.5) for name in names])
    weights = fitted_softmax(beams, usual, _RANKING_L2)
    return dict(zip(names, weights.round(3).tolist(), strict=True))


def calibration_weights(
    rows: np.ndarray, is_first: np.ndarray, is_second: np.ndarray
) -> list[float]:
    """From each source's `calibration.features`, and which of its two best outputs is right."""
    # A logistic regression is a softmax over "right", with the features, and "wrong", with zeros.
    choices = [
        (np.array([row, 0 * row]), np.array([is_right, not is_right]))
        for row, is_right in zip(rows, is_first, strict=True)
    ]
    weights = fitted_softmax(choices, _USUAL_CALIBRATION, _CALIBRATION_L2)
    # Where the first is wrong, the second is right in about a third of the cases.
    share = (np.sum(is_second & ~is_first) + 1) / (np.sum(~is_first) + 3)
    return np.round([*weights, share], 4).tolist()


def fitted_softmax(
    choices: Sequence[Choice], usual_weights: np.ndarray, l2_strength: float | np.ndarray
) -> np.ndarray:
    """The w under which P(alternative) = softmax(features · w) gives the right ones the most.

    A hundred validation words alone give noisy weights, so an L2 penalty pulls w to the usual ones.
    """
    choices = [(features, are_right) for features, are_right in choices if are_right.any()]
    if not choices:
        return usual_weights
    x, are_right = map(np.concatenate, zip(*choices, strict=True))  # The alternatives of all.
    sizes = [len(features) for features, _ in choices]
    starts, choice_of = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)

    def softmax(scores: np.ndarray) -> np.ndarray:
        return np.exp(scores - np.logaddexp.reduceat(scores, starts)[choice_of])

    weights, pull = usual_weights.astype(float), l2_strength * np.eye(len(usual_weights))
    for _ in range(30):  # Newton's method
        p, p_if_right = softmax(x @ weights), softmax(np.where(are_right, x @ weights, -np.inf))
        deviations = x - np.add.reduceat(p[:, None] * x, starts)[choice_of]
        gradient = p_if_right @ deviations + pull @ (usual_weights - weights)
        step = np.linalg.solve(deviations.T @ (p[:, None] * deviations) + pull, gradient)
        weights += step / max(1, 2 * np.abs(deviations @ step).mean())  # A long one may overshoot.
    return weights
