import numpy as np
import pytest
import tensorflow as tf
from toys import FEW, assert_same_weights, compiled, tiny_model

import kseq2seq as ks


def test_at_probability_zero_it_is_teacher_forcing():
    plain, sampled = compiled(dropout=0.2), compiled(dropout=0.2)
    plain.fit(FEW, epochs=2, batch_size=8, verbose=0)
    sampled.fit(FEW, epochs=2, batch_size=8, callbacks=[ks.ScheduledSampling(0.0)], verbose=0)
    assert_same_weights(plain, sampled)


def test_own_predictions_are_those_of_greedy_decoding():
    model, sources = tiny_model(), tf.constant([[5, 6, 3], [7, 3, 0]])
    true = tf.constant([[2, 4, 4, 4], [2, 4, 4, 4]])
    own = tf.constant([[True] * 4, [False, False, True, False]])
    fed = model.core.sample_inputs(sources, true, own).numpy()
    predicted = np.argmax(model((sources, fed))[:, :-1, 1:], -1) + 1
    assert fed.tolist() == [[2, *predicted[0]], [2, 4, predicted[1, 1], 4]]


@pytest.mark.parametrize("xla", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_starts_late_and_never_retraces(trained_file, xla):
    model, traces = ks.load(trained_file), []
    model.compile(ks.CosineAdamW(1e-9), jit_compile=xla)
    step = model.train_step
    model.train_step = lambda data: traces.append(1) or step(data)
    wrong = ks.Corpus(FEW.sources, FEW.sources)  # So that predictions differ from the labels.
    callback = ks.ScheduledSampling("linear", probability=1, start_epoch=2)
    logs = model.fit(wrong, epochs=4, callbacks=[callback], verbose=0).history
    assert logs["sampling_probability"] == [0, 0, 0.5, 1]
    assert logs["loss"][0] == pytest.approx(logs["loss"][1]) != logs["loss"][3]
    assert len(traces) == 1
    assert model.fit(wrong, verbose=0).history["loss"][0] == pytest.approx(
        logs["loss"][0], rel=1e-4
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("constant", [1, 1]),
        ("linear", [0.5, 1]),
        ("exponential", [0.9 / 0.99, 1]),
        ("inverse_sigmoid", [0.5 * (1 + np.exp(-5)), 1]),
    ],
)
def test_schedules(name, expected):
    schedule = ks.ScheduledSampling(name, probability=1, start_epoch=1)
    assert [schedule.probability_at(epoch, 3) for epoch in range(3)] == pytest.approx(
        [0, *expected]
    )


@pytest.mark.parametrize("schedule", ["cubic", 1.5])
def test_a_wrong_schedule(schedule):
    with pytest.raises(ValueError, match="`schedule`"):
        ks.ScheduledSampling(schedule)
