"""The joint n-gram model equals its textbook definition, and remembers what belongs to a word."""

import itertools
import math
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from kseq2seq.translator.graphones import Graphones
from kseq2seq.translator.ngrams import JointNgrams

SOUNDS = {"a": ["A", "E"], "b": ["B"], "h": [""], "x": ["KS"], "o": ["O", "U"], "t": ["T"]}


def ids(text):
    return np.array([*map(ord, text)], np.int32)


def made_up(count, seed):
    """Each word is a list of letters with their phones."""
    draw = random.Random(seed)
    words = (draw.choices([*SOUNDS], k=draw.randint(1, 9)) for _ in range(count))
    return [[(letter, draw.choice(SOUNDS[letter])) for letter in word] for word in words]


def as_pair(word):
    return tuple(ids("".join(side)) for side in zip(*word, strict=True))


def code(letter, phones):
    return (ord(letter) << 45) + sum(ord(phone) << 15 * k for k, phone in enumerate(phones))


WORDS = made_up(300, seed=0)
MODEL = JointNgrams.counted([*map(as_pair, WORDS)])


def test_each_letter_gets_its_own_phones():
    true = {code(letter, phones) for letter in SOUNDS for phones in SOUNDS[letter]}
    assert set(MODEL.graphones.codes) == true


def test_the_alignment_is_the_cheapest_of_all():
    draw = np.random.default_rng(0)
    runs = ["".join(run) for size in range(4) for run in itertools.product("AB", repeat=size)]
    codes = sorted(code(letter, run) for letter in "ab" for run in runs)
    cost = dict(zip(codes, draw.integers(1, 1000, len(codes)), strict=True))
    graphones = Graphones(np.array(codes), np.array([*cost.values()], float))
    texts = [
        ("".join(draw.choice([*"ab"], letters)), "".join(draw.choice([*"AB"], phones)))
        for letters in (1, 2, 3, 3)
        for phones in range(3 * letters + 1)
    ]
    found = graphones.alignments([(ids(word), ids(sounds)) for word, sounds in texts])
    paths = {row: path for rows, paths in found for row, path in zip(rows, paths, strict=True)}
    for row, (word, sounds) in enumerate(texts):
        splits = (x for x in itertools.product(runs, repeat=len(word)) if "".join(x) == sounds)
        every = [[*map(code, word, split)] for split in splits]
        assert paths[row].tolist() in every
        assert sum(map(cost.get, paths[row])) == min(sum(map(cost.get, path)) for path in every)


def test_the_sum_over_ngrams_is_kneser_neys_log_probability():
    marked = [("start", *word, "end") for word in WORDS]
    seen = Counter(x[a:b] for x in marked for a, b in itertools.combinations(range(len(x) + 1), 2))
    tokens = [*{token for word in marked for token in word[1:]}, ("b", "T")]  # One is unknown.

    @cache
    def probability(token, history):
        def count(ngram):
            if len(ngram) == 8 or ngram[0] == "start":
                return seen[ngram]
            return sum((before, *ngram) in seen for before in ["start", *tokens])

        counts = {each: count((*history, each)) for each in tokens}
        shorter = probability(token, history[1:]) if history else 1 / len(tokens)
        if not (total := sum(counts.values())):
            return shorter
        freed = 0.7 * sum(map(bool, counts.values()))
        return (max(0, counts[token] - 0.7) + freed * shorter) / total

    assert sum(probability(token, marked[0][:2]) for token in tokens) == pytest.approx(1)
    words = [*WORDS[:20], *made_up(20, seed=1), [("a", "A"), ("b", "T")]]
    for word, found in zip(words, MODEL.log_probs([*map(as_pair, words)]), strict=True):
        x = ("start", *word, "end")
        steps = (probability(x[at], x[:at][-7:]) for at in range(1, len(x)))
        assert found == pytest.approx(sum(map(math.log, steps)), abs=1e-4)


def test_any_output_has_a_finite_score_and_one_too_long_for_its_word_the_lowest():
    texts = [("ab", "AB"), ("ab", ""), ("q", "Q"), ("", ""), ("", "A"), ("b", "BBBB")]
    found = MODEL.log_probs([(ids(word), ids(sounds)) for word, sounds in texts])
    assert np.isfinite(found).all()
    assert found[0] > max(found[1:3]) > max(found[4:])
