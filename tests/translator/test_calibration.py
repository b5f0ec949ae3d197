"""For a model of words from `train`, the confidence is the chance of being right."""

import numpy as np
import pytest
from toys import verbs

from kseq2seq.tool.runs.weighing import calibration_weights


def test_the_fit_finds_the_chances_that_made_the_data():
    draw, size = np.random.default_rng(0), 20_000
    columns = np.ones(size), -draw.exponential(2, size), draw.uniform(0, 3, size)
    rows = np.column_stack([*columns, draw.integers(3, 15, size)])
    true = 1 / (1 + np.exp(-rows @ [0.7, 0.8, 0.9, -0.1]))
    are_right = draw.random(size) < true, draw.random(size) < 0.6
    *weights, share = calibration_weights(rows, *are_right)
    assert share == pytest.approx(0.6, abs=0.02)
    assert np.abs(1 / (1 + np.exp(-rows @ weights)) - true).mean() < 0.01


def test_a_chance_does_not_depend_on_how_many_outputs_are_asked_for(inflector):
    sources = verbs(20, seed=5).sources
    alone = [best.confidence for [best] in inflector.search(sources)]
    several = [[each.confidence for each in own] for own in inflector.search(sources, n_best=4)]
    assert [own[0] for own in several] == pytest.approx(alone, abs=1e-4)
    assert all(0 < sum(own) <= 1 + 1e-9 for own in several)
    assert inflector.search("\n".join(sources[:2]))[0].confidence == pytest.approx(
        alone[0] * alone[1], abs=1e-4
    )
    [greedy] = inflector.search(sources[0], beam_size=1)
    assert greedy.confidence == pytest.approx(np.exp(np.mean(greedy.token_log_probs)))
    assert inflector.search(inflector.training_pairs.sources[0])[0].confidence == 1
