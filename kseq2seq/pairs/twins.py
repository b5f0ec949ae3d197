"""Validation pairs that tell the truth: none has a twin among the training pairs.

Two pairs are twins if their sources differ only in case, spacing or final punctuation. Sentences
are also twins if their targets do, since a model that has learned a target by heart will write it
for a paraphrase of its source too.
"""

import random
from collections.abc import Hashable
from statistics import median

from kseq2seq.pairs.corpus import Corpus, take_groups
from kseq2seq.text.twins import twin_key

_LARGEST_GROUP = 4
"""A larger group of twins stays in training. It is a frequent word, which the model must learn."""


def draw_validation(corpus: Corpus, size: int, seed: int, *, by_target: bool) -> Corpus:
    """About `size` pairs, in whole groups of twins, drawn at random from the small groups.

    Where few groups are small, as when the targets are a few labels, only sources make twins.
    """
    groups = [g for g in _groups_of_twins(corpus, by_target) if len(g) <= _LARGEST_GROUP]
    if sum(map(len, groups)) < 2 * size:
        groups = _groups_of_twins(corpus, by_target=False)
        largest = max(_LARGEST_GROUP, median(map(len, groups)))
        groups = [group for group in groups if len(group) <= largest]
    random.Random(seed).shuffle(groups)
    taken, _ = take_groups(groups, size)
    return corpus.select(sorted(index for group in taken for index in group))


def draw_folds(corpus: Corpus, count: int, seed: int, *, by_target: bool) -> list[list[int]]:
    """The positions of the pairs, dealt at random into equal parts that keep twins together."""
    groups = _groups_of_twins(corpus, by_target)
    if count * max(map(len, groups)) > len(corpus):  # The targets are a few labels.
        groups = _groups_of_twins(corpus, by_target=False)
    random.Random(seed).shuffle(groups)
    folds: list[list[int]] = [[] for _ in range(count)]
    for group in sorted(groups, key=len, reverse=True):
        min(folds, key=len).extend(group)
    return [*map(sorted, folds)]


def have_twins(corpus: Corpus, training: Corpus, *, by_target: bool) -> list[bool]:
    """For each pair of the corpus, whether one of the training pairs is its twin."""
    trained = {key for pair in training for key in _keys(pair, by_target)}
    return [not trained.isdisjoint(_keys(pair, by_target)) for pair in corpus]


def _keys(pair: tuple[str, str], by_target: bool) -> list[Hashable]:
    """A key for the source, and perhaps one for the target. Twins share a key."""
    return [*enumerate(map(twin_key, pair if by_target else pair[:1]))]


def _groups_of_twins(corpus: Corpus, by_target: bool) -> list[list[int]]:
    """The positions of the pairs, by union-find, so that the twin of a twin is in its group too."""
    parents = list(range(len(corpus)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with_key: dict[Hashable, int] = {}
    for index, pair in enumerate(corpus):
        for key in _keys(pair, by_target):
            parents[root(index)] = root(first_with_key.setdefault(key, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(corpus)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())
