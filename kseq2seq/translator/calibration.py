"""For a model of words: the chance that an output is right.

A model's own probability is too sure of its mistakes. But a wrong output usually has a close rival,
so the best output's chance is a logistic function of its log probability ℓ, of its lead over the
second output, and of its n tokens:

    chance = σ( w₀ + w₁·ℓ + w₂·lead + w₃·n )

Each further output gets the share w₄ of the chance that those before it leave, but no more than
the chance of the one before it.

`train` fits w on the validation words. The web page has the same in browser/translate.js.
"""

from collections.abc import Sequence

import numpy as np

_LEADS = 2.0, 8.0
"""Below the first any lead is a toss-up, and above the second none is any safer."""


def features(scores: Sequence[float], lengths: Sequence[int], length_penalty: float) -> list[float]:
    """1, ℓ, the lead and n, from a source's outputs, best first, as the rankers score them."""
    best, second, *_ = *np.multiply(scores, np.power(lengths, float(length_penalty))), -np.inf
    return [1.0, best, np.clip(best - second, *_LEADS), lengths[0]]


def chances(weights: Sequence[float], row: Sequence[float], count: int) -> list[float]:
    """The chances of a source's first `count` outputs, given its `features`."""
    *logistic, share = weights
    found = [float(np.exp(-np.logaddexp(0, -np.dot(row, logistic))))]
    while len(found) < count:
        found.append(min(found[-1], share * (1 - sum(found))))
    return found
