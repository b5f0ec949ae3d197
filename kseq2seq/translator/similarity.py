"""Finds the training sources that are most like a new one, and lets them propose an answer."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from operator import add

import numpy as np

from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.common.hypotheses import Score
from kseq2seq.text.pipeline import Answers

_MOST_HOLDERS = 10_000

# These were chosen on the validation pairs of a Korean chatbot.
_PROPOSALS = 10
_LEAST_COSINE = 0.25
_WEIGHT_OF_THE_MODEL = 0.1


class SimilarTexts:
    """Compares texts by the cosine over their character 1- to 3-grams.

    An n-gram weighs 1 + log(texts / texts that hold it), its inverse document frequency.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts, holders = list(texts), defaultdict(list)
        for row, text in enumerate(self.texts):
            for ngram in _ngrams(text):
                holders[ngram].append(row)
        self._seen = set(holders)
        # The commonest n-grams would take most of the time, and they weigh least.
        self._index = {
            k: np.array(rows) for k, rows in holders.items() if len(rows) <= _MOST_HOLDERS
        }
        self._lengths = np.sqrt(self._products(self._index)).clip(1e-9)

    def nearest(self, query: str, count: int) -> list[tuple[str, float]]:
        """The `count` most similar texts, each with its cosine. Of equals, the earlier is first."""
        shared = self._index.keys() & _ngrams(query)
        # An n-gram that no text has weighs as much as the rarest do.
        unseen = len(_ngrams(query) - self._seen) * (1 + math.log(len(self.texts) or 1)) ** 2
        own_length = math.sqrt(sum(map(self._squared_weight, shared)) + unseen) or 1
        cosines = self._products(shared) / self._lengths / own_length
        least = np.partition(cosines, -count)[-count] if count < len(cosines) else 0
        rows = np.flatnonzero(cosines >= least)
        best = rows[np.argsort(-cosines[rows], kind="stable")[:count]]
        return [(self.texts[row], float(cosines[row])) for row in best]

    def _products(self, ngrams: Iterable[str]) -> np.ndarray:
        """For each text, the dot product of its vector with that of these n-grams."""
        sums = np.zeros(len(self.texts))
        for ngram in sorted(ngrams):
            np.add.at(sums, self._index[ngram], self._squared_weight(ngram))
        return sums

    def _squared_weight(self, ngram: str) -> float:
        return (1 + math.log(len(self.texts) / len(self._index[ngram]))) ** 2


def proposed_answers(
    sources: list[str],
    known: SimilarTexts,
    memory: Mapping[str, Answers],
    score: Callable[[list[str], list[str]], list[Score]],
) -> list[str]:
    """For each source the target of a similar one; or a blank, if none is similar enough.

    Of the proposals, the one wins that has the highest

        cosine(source, similar source)  +  0.1 · mean log P(token of its target | source)
    """

    def proposals(source: str) -> list[tuple[str, float]]:
        nearest = known.nearest(source, _PROPOSALS)
        if not (nearest and nearest[0][1] >= _LEAST_COSINE and _can_be_scored(source)):
            return []
        targets = [(memory[text][0][0], cosine) for text, cosine in nearest]
        return [(target, cosine) for target, cosine in targets if _can_be_scored(target)]

    by_source = [*map(proposals, sources)]
    repeated = [source for source, own in zip(sources, by_source, strict=True) for _ in own]
    scores = iter(score(repeated, [target for own in by_source for target, _ in own]))
    answers = []
    for own in by_source:
        means = np.array([np.mean(each.token_log_probs) for each in islice(scores, len(own))])
        totals = np.array([cosine for _, cosine in own]) + _WEIGHT_OF_THE_MODEL * means
        answers.append(own[totals.argmax()][0] if own else "")
    return answers


def _can_be_scored(text: str) -> bool:
    """No tokenizer makes more tokens of a text than it has bytes, and one."""
    return len(text.encode()) < MAX_LENGTH


def _ngrams(text: str) -> set[str]:
    bigrams = [*map(add, text, text[1:])]
    return {*text, *bigrams, *map(add, bigrams, text[2:])}
