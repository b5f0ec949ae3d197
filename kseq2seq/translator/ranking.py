"""A second look at the beam's outputs, by rankers that need an output whole.

A backward model reads and writes from the last token to the first, so it cannot help the search.
But it makes other mistakes than a forward model does, which makes it a good judge. A word list is
another. With F forward models and B backward ones, an output y is ranked by

    ( (F·log P_forward(y) + Σ_b log P_b(y)) / (F + B)  +  bonus(y) ) / length^α

To add a ranker, write a `Ranker` here and list it in `rankers_for`. Every engine then has it, and
so do the commands, the server and the `translate.py` of an export.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kseq2seq.text.word_list import WordList
from kseq2seq.translator.card import Card
from kseq2seq.translator.engine import Engine, Output, SourceIds


class Found(NamedTuple):
    """A batch of sources, and the whole beam of each."""

    sources: SourceIds
    outputs: list[list[Output]]


Ranker = Callable[[Found], Sequence[Sequence[float]]]
"""For each source, what it adds to the log probability of each output."""


def rankers_for(card: Card, engine: Engine, word_list: WordList | None) -> list[Ranker]:
    """The rankers of a translator that has these parts."""
    rankers: list[Ranker] = []
    if card.backward_models:
        rankers.append(partial(_backward_log_probs, engine, card.backward_models / card.models))
    if word_list:
        rankers.append(partial(_word_bonuses, word_list, card))
    return rankers


def ranked_again(
    found: Found, rankers: Sequence[Ranker], forward_share: float, length_penalty: float
) -> list[list[Output]]:
    """Each source's outputs, best first, with the scores of the formula above."""
    ranked = []
    for outputs, *values in zip(found.outputs, *(ranker(found) for ranker in rankers), strict=True):
        rescored = [
            Output(ids, forward_share * score + sum(added) / len(ids) ** length_penalty)
            for (ids, score, _), *added in zip(outputs, *values, strict=False)
        ]
        ranked.append(sorted(rescored, key=lambda output: -output.score))
    return ranked


def _backward_log_probs(engine: Engine, share: float, found: Found) -> list[list[float]]:
    longest = max((len(output.ids) for beam in found.outputs for output in beam), default=1)
    ids = np.zeros([len(found.outputs), max(1, *map(len, found.outputs)), longest], np.int32)
    for rows, beam in zip(ids, found.outputs, strict=True):
        for row, output in zip(rows, beam, strict=False):
            row[: len(output.ids)] = output.ids
    return (share * engine.score_backward(found.sources, ids)).tolist()


def _word_bonuses(word_list: WordList, card: Card, found: Found) -> list[list[float]]:
    spelled = (card.target_tokenizer.to_texts(x.ids for x in beam) for beam in found.outputs)
    return [[*map(word_list.bonus, texts)] for texts in spelled]
