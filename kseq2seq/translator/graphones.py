"""Which phones belong to which letter of a word.

Each letter takes 0 to 3 phones. A letter with its phones is a *graphone*, so "axe" has the three
graphones a:æ, x:ks and e:∅. Here "letters" and "phones" are any source ids and any target ids.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

IdPair = tuple[np.ndarray, np.ndarray]

MOST_PHONES = 3
_BITS = 15  # A graphone's code is one integer, with so many bits for each of its phones.
_SIZES = np.arange(MOST_PHONES + 1)[:, None]
_SAMPLE, _ROUNDS = 3_000, 6


class Graphones(NamedTuple):
    """The sorted codes of the known graphones, and the cost of each: −100 · log P, rounded.

    Whole costs add up exactly, so the tie between l:l l:∅ and l:∅ l:l always ends the same way.
    """

    codes: np.ndarray
    costs: np.ndarray

    @classmethod
    def learned(cls, pairs: Sequence[IdPair]) -> "Graphones":
        """By expectation maximisation on a sample. Then all the pairs are aligned and counted."""
        lattices = [lattice for _, lattice in _lattices(pairs[:: 1 + len(pairs) // _SAMPLE])]
        codes, all_places = np.unique(np.concatenate(lattices, axis=None), return_inverse=True)
        places = [np.searchsorted(codes, lattice) for lattice in lattices]
        preference = np.where(_SIZES == 1, 1, 0.2)[:, None]  # Most letters take one phone.
        counts: np.ndarray = np.ones(len(codes))
        for _ in range(_ROUNDS):
            p = counts / counts.sum()
            uses = [_expected_uses(p[lattice] * preference) for lattice in places]
            counts = np.bincount(all_places, np.concatenate(uses, axis=None))
        sampled = cls._with_counts(codes[counts > 0.01], counts[counts > 0.01])
        paths = np.concatenate([path for _, path in sampled.alignments(pairs)], axis=None)
        return cls._with_counts(*np.unique(paths, return_counts=True))

    @classmethod
    def _with_counts(cls, codes: np.ndarray, counts: np.ndarray) -> "Graphones":
        return cls(codes, np.round(-100 * np.log(counts / counts.sum())))

    def alignments(self, pairs: Sequence[IdPair]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Viterbi: the positions of some pairs, and their cheapest codes, `[pairs, letters]`."""
        unknown = 3_000 * np.maximum(1, _SIZES)[:, None]
        for rows, lattice in _lattices(pairs):
            places, is_known = look_up(self.codes, lattice)
            cost = np.where(is_known, self.costs[places], unknown)
            letters, _, starts, words = cost.shape
            rest = np.full([starts + MOST_PHONES, words], np.inf)  # From each phone to the end.
            rest[starts - 1], ends = 0, _SIZES + np.arange(starts)
            for i in reversed(range(letters)):
                cost[i] += rest[ends]
                rest[:starts] = cost[i].min(axis=0)
            path, start, each = np.zeros([words, letters], np.int64), 0, np.arange(words)
            for i in range(letters):
                size = cost[i, :, start, each].argmin(axis=1)
                path[:, i], start = lattice[i, size, start, each], start + size
            yield rows, path


def look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of each wanted value among the sorted keys, and whether it is really there."""
    places = np.searchsorted(keys[:-1], wanted)
    return places, keys[places] == wanted


def _lattices(pairs: Sequence[IdPair]) -> Iterator[tuple[list[int], np.ndarray]]:
    """The positions of the pairs that have equal lengths, and all the graphones that they may hold.

    `lattice[i, k, j, word]` is the code of letter i with the k phones from phone j on.
    """
    by_lengths = defaultdict(list)
    for row, (source, target) in enumerate(pairs):
        by_lengths[len(source), len(target)].append(row)
    for (_, length), rows in by_lengths.items():
        letters, phones = (np.array([pairs[row][x] for row in rows], np.int64).T for x in (0, 1))
        runs = np.zeros([MOST_PHONES + 1, length + 1, len(rows)], np.int64)
        for k in range(min(MOST_PHONES, length)):
            runs[k + 1 :, : length - k] += phones[k:] << _BITS * k
        yield rows, (letters << _BITS * MOST_PHONES)[:, None, None] + runs


def _expected_uses(p: np.ndarray) -> np.ndarray:
    """Forward-backward: turns a lattice's probabilities into the chance that each one is used."""
    letters, sizes, starts, words = p.shape
    rest, reached = np.zeros([2, starts + MOST_PHONES, words])
    rest[starts - 1] = reached[0] = 1
    for i in reversed(range(letters)):  # The chance of taking k phones, once at letter i, phone j.
        p[i] *= rest[_SIZES + np.arange(starts)]
        rest[:starts] = p[i].sum(axis=0)
        p[i] /= np.maximum(rest[:starts], 1e-300)
    for i in range(letters):  # Times the chance of getting there.
        p[i] *= reached[:starts]
        reached[:] = 0
        for k in range(sizes):
            reached[k : k + starts] += p[i, k]
    return p
