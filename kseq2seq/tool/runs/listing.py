"""Learns a `WordList`: a language model of its letters, and how far to trust the list."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from kseq2seq.text.word_list import WORD_END, WORD_START, WordList, ngrams_of
from kseq2seq.tool.runs.weighing import fitted_softmax

_MOST_COUNTED_WORDS = 200_000
_DISCOUNT = 0.75

_USUAL_WEIGHTS = np.array([0.8, 2.5, 0.25, 1.0])
"""Of the model, of being listed, of the letter model and of each letter, from old Slovene."""

_L2_STRENGTH = 10.0

ScoredOutputs = Sequence[tuple[str, float, bool]]
"""A source's best outputs, each with its log probability and whether it is right."""


def letter_model(words: Sequence[str], may_ship: Callable[[str], bool] = bool) -> WordList:
    """An n-gram model of letters, whose `bonus` is a word's log probability, up to a constant.

    It is smoothed by absolute discounting. For a letter c after the letters h, with h′ being h
    without its first letter:

        P(c | h) = (count(hc) − D) / count(h)  +  γ(h) · P(c | h′)

    γ(h) is the probability that the discounts set free. An n-gram that occurs once, or that may not
    be shipped, is left out, and sets all of its probability free.

    In logarithms, that can be written as one sum over a word's n-grams. Each h adds log γ(h), which
    is right if the model lacks hc. If it has hc, then hc adds what is missing.
    """
    counts = Counter[str]()
    for word in words[:: 1 + len(words) // _MOST_COUNTED_WORDS]:
        counts.update(ngrams_of(word))
    letters = [ngram for ngram in counts if len(ngram) == 1 and ngram != WORD_START]
    counts[""] = sum(counts[letter] for letter in letters)
    discounted = {
        ngram: (count - _DISCOUNT) / counts[ngram[:-1]]
        for ngram, count in counts.items()
        if count > 1 and ngram not in ("", WORD_START) and may_ship(ngram)
    }
    freed: dict[str, float] = defaultdict(lambda: 1.0)
    for ngram, share in discounted.items():
        freed[ngram[:-1]] -= share

    probability = {"": 1 / (len(letters) + 1)}  # The one more is for any other letter.
    weights = {history: math.log(share) for history, share in freed.items()}
    for ngram in sorted(discounted, key=len):
        backed_off = freed[ngram[:-1]] * probability[ngram[1:]]
        probability[ngram] = discounted[ngram] + backed_off
        weights[ngram] = weights.get(ngram, 0.0) + math.log(probability[ngram] / backed_off)
    per_letter = weights.pop("", 0.0) + math.log(probability[""])
    return WordList({}, weights, per_letter)


def weighted_list(
    words: Sequence[str], found: Sequence[ScoredOutputs], may_ship: Callable[[str], bool] = bool
) -> WordList:
    """The list, with the weights under which the validation pairs' right outputs are likeliest.

    An export holds the list. So it has only the n-grams that `may_ship`, and the words that may
    between `WORD_START` and `WORD_END`.
    """
    different = [*dict.fromkeys(word.lower() for word in words)]
    listed = dict.fromkeys(word for word in different if may_ship(WORD_START + word + WORD_END))
    spelling = letter_model(different, may_ship)
    features = [
        np.array([[p, text.lower() in listed, spelling.bonus(text), len(text)] for text, p, _ in c])
        for c in found
    ]
    are_right = [np.array([is_right for _, _, is_right in candidates]) for candidates in found]
    choices = [*zip(features, are_right, strict=True)]
    of_model, *others = fitted_softmax(choices, _USUAL_WEIGHTS, _L2_STRENGTH)
    of_listing, of_spelling, of_length = (float(weight / max(of_model, 0.1)) for weight in others)
    return WordList(
        words=dict.fromkeys(listed, round(of_listing, 2)),
        ngrams={ngram: round(of_spelling * x, 3) for ngram, x in spelling.ngrams.items()},
        per_letter=round(of_spelling * spelling.per_letter + of_length, 3),
    )
