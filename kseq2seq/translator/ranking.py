"""A second look at the beam's outputs, by rankers that need an output whole.

A backward model reads and writes from the last token to the first, so it cannot help the search.
But it makes other mistakes than a forward model does, which makes it a good judge. A word list is
another. With F forward models and B backward ones, an output y is ranked by

    ( (F·log P_forward(y) + Σ_b log P_b(y)) / (F + B)  +  bonus(y) ) / length^α

A third is the joint n-gram model of `ngrams.py`. With it, each term has a weight that `train` fits.

To add a ranker, write a `Ranker` here and list it in `rankers_for`. Every engine then has it, and
so do the commands, the server and the `translate.py` of an export. Any data that it needs is a
field of `Translator`, which `tool/runs/additions.py` reads from a training folder. A SavedModel and
the page cannot run Python, and rank in `export/graph_ranking.py` and `export/browser/`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kseq2seq.text.tokenizer import EOS, PAD
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.card import Card
from kseq2seq.translator.engine import Engine, Output, SourceIds
from kseq2seq.translator.ngrams import JointNgrams

_LEAST_LOG_PROB = -20.0
"""The n-grams cannot veto an output, since the network may know better."""


class Found(NamedTuple):
    """A batch of sources, and the whole beam of each."""

    sources: SourceIds
    outputs: list[list[Output]]


Ranker = Callable[[Found], Sequence[Sequence[float]]]
"""For each source, what it adds to the log probability of each output."""


def rankers_for(
    card: Card, engine: Engine, word_list: WordList | None, ngrams: JointNgrams | None
) -> dict[str, Ranker]:
    """The rankers of a translator that has these parts, by name."""
    rankers: dict[str, Ranker] = {}
    if share := card.backward_models / card.models:
        rankers["backward"] = partial(_backward_log_probs, engine, share)
    if word_list:
        rankers["word list"] = partial(_word_bonuses, word_list, card)
    if ngrams:
        rankers |= {"n-grams": partial(_ngram_log_probs, ngrams), "length": _added_lengths}
    return rankers


def ranked_again(
    found: Found, rankers: Mapping[str, Ranker], weights: Mapping[str, float], length_penalty: float
) -> list[list[Output]]:
    """Each source's outputs, best first, with the scores of the formula above.

    `weights` has one for each ranker, and one for the `"forward"` models.
    """
    ranked, factors = [], [weights[name] for name in rankers]
    judged = [ranker(found) for ranker in rankers.values()]
    for outputs, *values in zip(found.outputs, *judged, strict=True):
        added = np.dot(factors, values).tolist()
        rescored = [
            Output(ids, weights["forward"] * score + more / len(ids) ** length_penalty)
            for (ids, score, _), more in zip(outputs, added, strict=True)
        ]
        ranked.append(sorted(rescored, key=lambda output: -output.score))
    return ranked


def _backward_log_probs(engine: Engine, share: float, found: Found) -> list[list[float]]:
    longest = max((len(output.ids) for beam in found.outputs for output in beam), default=1)
    ids = np.zeros([len(found.outputs), max(1, *map(len, found.outputs)), longest], np.int32)
    for rows, beam in zip(ids, found.outputs, strict=True):
        for row, output in zip(rows, beam, strict=False):
            row[: len(output.ids)] = output.ids
    scored = zip(share * engine.score_backward(found.sources, ids), found.outputs, strict=True)
    return [log_probs[: len(beam)].tolist() for log_probs, beam in scored]


def _word_bonuses(word_list: WordList, card: Card, found: Found) -> list[list[float]]:
    spelled = (card.target_tokenizer.to_texts(x.ids for x in beam) for beam in found.outputs)
    return [[*map(word_list.bonus, texts)] for texts in spelled]


def _ngram_log_probs(model: JointNgrams, found: Found) -> list[list[float]]:
    """log P(y | x): an output's share of the P(x, y) of its whole beam."""
    sources = [ids[(ids != PAD) & (ids != EOS)] for ids in found.sources[0]]
    beams = [*zip(sources, found.outputs, strict=True)]
    pairs = [(source, y.ids[y.ids != EOS]) for source, beam in beams for y in beam]
    ends = np.cumsum([*map(len, found.outputs)])
    joint = np.split(model.log_probs(pairs) if pairs else np.zeros(0), ends[:-1])
    return [np.maximum(x - np.logaddexp.reduce(x), _LEAST_LOG_PROB).tolist() for x in joint]


def _added_lengths(found: Found) -> list[list[int]]:
    """Tokens beyond the first output's. Both kinds of model may lean towards some length."""
    return [[len(output.ids) - len(beam[0].ids) for output in beam] for beam in found.outputs]
