"""For a model of words: the chance that an output is right.

A model's own probability is too sure of its mistakes. But a wrong output usually has a close rival,
so the best output's chance is a logistic function of its log probability ℓ, of its lead over the
second output, and of its n tokens:

    chance = σ( w₀ + w₁·ℓ + w₂·lead + w₃·n )

Each further output gets the share w₄ of the chance that those before it leave.

`train` fits w on the validation words. The web page has the same in browser/translate.js.
"""

from collections.abc import Sequence

import numpy as np

_LEADS = 2.0, 8.0
"""Below the first any lead is a toss-up, and above the second none is any safer."""

_USUAL_WEIGHTS = np.array([-0.68, 2.2, 0.51, 0.25])
"""From the validation words of five inflection tasks and two of pronunciation."""

_CAUTION = np.array([1.0, 1.3, 15.0, 100.0])
"""The strength of an L2 pull towards those. A hundred words alone give noisy weights."""


def features(scores: Sequence[float], lengths: Sequence[int], length_penalty: float) -> list[float]:
    """1, ℓ, the lead and n, from a source's outputs, best first, as the rankers score them."""
    best, second, *_ = *np.multiply(scores, np.power(lengths, float(length_penalty))), -np.inf
    return [1.0, best, np.clip(best - second, *_LEADS), lengths[0]]


def chances(weights: Sequence[float], row: Sequence[float], count: int) -> list[float]:
    """Those of a source's first `count` outputs, given its `features`."""
    *logistic, share = weights
    found = [float(_sigmoid(np.dot(row, logistic)))]
    while len(found) < count:
        found.append(share * (1 - sum(found)))
    return found


def fitted_weights(rows: np.ndarray, is_first: np.ndarray, is_second: np.ndarray) -> list[float]:
    """From each source's `features`, and whether its first output is right, or else its second."""
    weights = _USUAL_WEIGHTS.copy()
    for _ in range(30):  # Logistic regression, by Newton's method.
        p = _sigmoid(rows @ weights)
        gradient = rows.T @ (is_first - p) + _CAUTION * (_USUAL_WEIGHTS - weights)
        curvature = rows.T @ (rows * (p * (1 - p))[:, None]) + np.diag(_CAUTION)
        step = np.linalg.solve(curvature, gradient)
        weights += step / max(1, np.abs(rows @ step).sum() / max(1, len(rows)))  # Not too far.
    # Where the first is wrong, the second is right in about a third of the cases.
    share = (np.sum(is_second & ~is_first) + 1) / (np.sum(~is_first) + 3)
    return np.round([*weights, share], 4).tolist()


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
