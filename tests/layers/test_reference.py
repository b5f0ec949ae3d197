"""The guide's plain NumPy version of the method gives the library's numbers."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from toys import ROOT, tiny_model

from kseq2seq.search.beam import BeamSearch
from kseq2seq.search.options import SearchOptions
from kseq2seq.search.watching import watch

FILE = ROOT / "examples" / "reference.py"
plain = SimpleNamespace(**runpy.run_path(str(FILE)))
SOURCE, TARGET = [5, 9, 6, 3], [7, 7, 12, 3]


@pytest.mark.parametrize(
    ("attention", "step"), [("bahdanau", plain.bahdanau_step), ("general", plain.luong_step)]
)
def test_the_reference_equals_the_library(attention, step):
    decoder = {"units": 6, "cell": "gru", "attention": attention}
    model = tiny_model(encoder={"units": 5, "cell": "gru"}, decoder=decoder, tie_embeddings=False)
    random = np.random.default_rng(0)  # No bias stays zero, and the outputs are far from uniform.
    model.core.set_weights([random.normal(0, 0.7, w.shape) for w in model.core.weights])
    weights = plain.weights_of(model)

    logits = model((tf.constant([SOURCE]), tf.constant([[2, *TARGET[:-1]]])))
    expected = tf.nn.log_softmax(logits)[0].numpy()[range(4), TARGET]
    assert plain.teacher_forcing(weights, step, SOURCE, TARGET) == pytest.approx(expected, abs=1e-4)

    stepper, state, source = model.core.start(tf.constant([SOURCE]))
    options = SearchOptions(beam_size=3, length_penalty=1.0)
    search = BeamSearch(lambda *x: stepper(*x)[:2], source, 2, 3, tf.constant([4]), options)
    steps = list(watch(search, state, np.ndarray.tolist))
    best = max((prefix for step in steps for prefix in step.ended), key=lambda prefix: prefix.score)
    score, ids = plain.beam_search(weights, step, SOURCE, k=3, max_length=4)
    assert (best.tokens, best.score) == (ids, pytest.approx(score, abs=1e-4))
    # Each step weighs six candidates, and those that it drops have their true probabilities.
    assert {len([*step.live, *step.ended, *step.dropped]) for step in steps} == {6}
    for tokens, log_prob, _ in steps[1].dropped:
        forced = plain.teacher_forcing(weights, step, SOURCE, tokens)
        assert log_prob == pytest.approx(sum(forced), abs=1e-4)
        assert tokens[-1] == 3 or log_prob <= steps[1].live[-1].log_prob
