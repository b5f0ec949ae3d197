"""For a model of words: the chance that an output is right.

A model's own probability is too sure of its mistakes. But a wrong output usually has a close rival,
so the chance is a logistic function of the output's log probability ℓ, of its lead over the best
other output, and of its n tokens:

    chance = σ( w₀ + w₁·ℓ + w₂·log(1 + lead) + w₃·n )

`train` fits w on the validation words. The web page has the same in browser/translate.js.
"""

from collections.abc import Sequence

import numpy as np

_LARGEST_LEAD = 20.0

_USUAL_WEIGHTS = np.array([-0.5, 0.3, 1.5, 0.0])
"""From the validation words of five inflection tasks and two of pronunciation."""

_CAUTION = np.array([1.0, 10.0, 5.0, 500.0])
"""The strength of an L2 pull towards those. A hundred words alone give noisy weights."""


def features(scores: Sequence[float], lengths: Sequence[int], length_penalty: float) -> np.ndarray:
    """`[outputs, 4]`, for a source's outputs, best first. The scores include the rankers'."""
    log_probs = np.multiply(scores, np.power(lengths, float(length_penalty)))
    second = log_probs[1] if len(scores) > 1 else -np.inf
    leads = np.subtract(log_probs, [second] + [log_probs[0]] * (len(log_probs) - 1))
    leads = np.sign(leads) * np.log1p(np.minimum(np.abs(leads), _LARGEST_LEAD))
    return np.column_stack([np.ones(len(leads)), log_probs, leads, lengths])


def chances(weights: Sequence[float], rows: np.ndarray) -> list[float]:
    """Those of a source's outputs. No other output gets more than the best one leaves."""
    best, *others = _sigmoid(rows @ weights).tolist()
    return [best, *(min(chance, 1 - best) for chance in others)]


def fitted_weights(rows: np.ndarray, are_right: np.ndarray) -> list[float]:
    """Logistic regression by Newton's method, on the features of each source's best output."""
    weights = _USUAL_WEIGHTS.copy()
    for _ in range(30):
        p = _sigmoid(rows @ weights)
        gradient = rows.T @ (are_right - p) + _CAUTION * (_USUAL_WEIGHTS - weights)
        curvature = rows.T @ (rows * (p * (1 - p))[:, None]) + np.diag(_CAUTION)
        step = np.linalg.solve(curvature, gradient)
        weights += step / max(1, np.abs(rows @ step).mean())  # A long step could overshoot.
    return weights.round(4).tolist()


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
