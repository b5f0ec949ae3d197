"""A joint n-gram model: P(word, pronunciation), from n-grams of the pair's `graphones`.

A network generalises well but forgets single words, whereas n-grams remember where one stem has
its stress. The two make different mistakes, so this model is a good ranker of the beam.

It is smoothed by interpolated Kneser-Ney. For a graphone g after the history h, with h′ being h
without its first graphone, and γ(h) the probability that the discounts D set free:

    P(g | h) = max(0, count(hg) − D) / count(h)  +  γ(h) · P(g | h′)

In logarithms, that is one sum over a word's known n-grams. Each h adds log γ(h), which is right if
hg is unknown. If hg is known, it adds what is missing. So the model is a weight for each n-gram.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kseq2seq.translator.graphones import MOST_PHONES, Graphones, IdPair, look_up

_ORDER, _DISCOUNT = 8, 0.7
_START, _END, _UNKNOWN, _FIRST_GRAPHONE = range(4)
_TOKEN_BITS = 24


class JointNgrams(NamedTuple):
    """The graphones, the sorted keys of the n-grams, and each n-gram's weight.

    A key is the place of the n-gram's history, then its last token. The empty n-gram comes first.
    """

    graphones: Graphones
    keys: np.ndarray
    weights: np.ndarray

    @classmethod
    def counted(cls, pairs: Sequence[IdPair]) -> "JointNgrams":
        """The model of these pairs, which must all be `alignable`."""
        graphones = Graphones.learned(pairs)
        tokens, _ = _tokens(graphones, pairs)
        levels = [np.array([[-1], [0], [0]])]  # For each order: keys, counts and the places of h′g.
        at, edges = np.arange(len(tokens)), [1]
        histories, longest = np.zeros([2, len(tokens)], np.int64)
        for _ in range(_ORDER):  # An n-gram ends `at` each of these tokens.
            wanted = histories << _TOKEN_BITS | tokens[at]
            keys, first, inverse, counts = np.unique(wanted, True, True, True)
            levels.append(np.array([keys, counts, longest[at[first]]]))
            longest[at] = edges[-1] + inverse
            edges.append(edges[-1] + len(keys))
            at = at[tokens[at] != _END]
            histories, at = longest[at], at + 1
        keys, counts, shorter = np.concatenate(levels, axis=1)

        # A shorter n-gram counts the different tokens that precede it, if any can.
        preceding = np.bincount(shorter, minlength=len(keys))
        counts = np.where(preceding > 0, preceding, counts)
        counts[:2] = 0  # Neither the empty n-gram nor the start of a word is ever predicted.
        history, discounts = np.maximum(keys, 0) >> _TOKEN_BITS, np.minimum(counts, _DISCOUNT)
        totals = np.bincount(history, counts, len(keys))
        freed = np.bincount(history, discounts, len(keys))
        freed = np.divide(freed, totals, out=np.ones(len(keys)), where=totals > 0)
        discounted = (counts - discounts) / totals[history]
        p = np.full(len(keys), 1 / (len(graphones.codes) + 2))  # The two are the end and unknown.
        for order in (slice(*ends) for ends in pairwise(edges)):
            p[order] = discounted[order] + freed[history[order]] * p[shorter[order]]
        weights = np.log(freed * p / (freed[history] * p[shorter]))
        weights[0] = np.log(freed[0] * p[0])
        return cls(graphones, keys.copy(), weights.astype(np.float32))

    def log_probs(self, pairs: Sequence[IdPair]) -> np.ndarray:
        """log P(source, target) of each pair, along its likeliest alignment."""
        tokens, rows = _tokens(self.graphones, pairs)
        sums = np.where(tokens == _START, 0.0, self.weights[0])
        at, histories = np.arange(len(tokens)), np.zeros(len(tokens), np.int64)
        while len(at):
            places, is_known = look_up(self.keys, histories << _TOKEN_BITS | tokens[at])
            sums[at[is_known]] += self.weights[places[is_known]]
            goes_on = is_known & (tokens[at] != _END)
            histories, at = places[goes_on], at[goes_on] + 1
        return np.where([*map(alignable, pairs)], np.bincount(rows, sums), -1e4)


def alignable(pair: IdPair) -> bool:
    """Whether the letters can take all the phones. Those of an abbreviation may not."""
    return len(pair[1]) <= MOST_PHONES * len(pair[0])


def _tokens(graphones: Graphones, pairs: Sequence[IdPair]) -> tuple[np.ndarray, np.ndarray]:
    """Each pair as a start, its graphones and an end, all in one row; and each token's pair."""
    tokens, rows = [], []
    for some_rows, path in graphones.alignments(pairs):
        places, is_known = look_up(graphones.codes, path)
        marked = np.full([len(path), path.shape[1] + 2], _START)
        marked[:, 1:-1], marked[:, -1] = (
            np.where(is_known, _FIRST_GRAPHONE + places, _UNKNOWN),
            _END,
        )
        tokens.append(marked)
        rows.append(np.repeat(some_rows, marked.shape[1]))
    return np.concatenate(tokens, axis=None), np.concatenate(rows)
