"""The letter model equals its textbook definition, and the list's weights follow the evidence."""

import math
import random

import pytest
from toys import NOUNS

from kseq2seq.tool.runs.listing import letter_model, weighted_list

WORDS = [*NOUNS[::3], *(f"{noun}{noun}" for noun in NOUNS[::7]), "banana", "bandana"]
MARKED = [f"\t{word}\n" for word in WORDS]
LETTERS = sorted(set("".join(MARKED)) - {"\t"})


def probability(letter, history):
    """Interpolated absolute discounting, by counting anew each time."""
    if history is None:
        return 1 / (len(LETTERS) + 1)
    counts = {
        next_one: sum(w.startswith(history + next_one, at) for w in MARKED for at in range(len(w)))
        for next_one in LETTERS
    }
    kept = {c: (count - 0.75) / sum(counts.values()) for c, count in counts.items() if count > 1}
    shorter = history[1:] if history else None
    return kept.get(letter, 0) + (1 - sum(kept.values())) * probability(letter, shorter)


def test_the_sum_over_ngrams_is_the_words_log_probability():
    model = letter_model(WORDS)
    assert sum(probability(letter, "\tba") for letter in [*LETTERS, "?"]) == pytest.approx(1)
    for word in ("bana", "banabana", "xq", "", "dorado"):
        marked = f"\t{word}\n"
        steps = (probability(marked[at], marked[:at][-5:]) for at in range(1, len(marked)))
        # The word's end is one more letter, which `bonus` does not count.
        assert model.bonus(word) + model.per_letter == pytest.approx(sum(map(math.log, steps)))


@pytest.mark.parametrize("is_telling", [True, False])
def test_the_list_counts_as_far_as_it_tells_right_from_wrong(is_telling):
    draw, others = random.Random(0), NOUNS[1::3]

    def candidates():
        # The model slightly prefers the unlisted word.
        is_listed_right = draw.random() < (0.9 if is_telling else 0.4)
        listed, other = draw.choice(NOUNS[::3]), draw.choice(others)
        return [(other, -0.6, not is_listed_right), (listed, -1.0, is_listed_right)]

    words = weighted_list(WORDS, [candidates() for _ in range(1000)])
    lead = sum(map(words.bonus, NOUNS[::3])) / 200 - sum(map(words.bonus, others)) / 200
    assert (lead > 0.4) is is_telling
    assert math.isfinite(words.bonus("unlisted"))
