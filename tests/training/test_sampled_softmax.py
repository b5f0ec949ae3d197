import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import FEW, PLAINEST, assert_same_weights, stop_after, tiny_model

import kseq2seq as ks
from kseq2seq.training.sampled_softmax import CandidateSampler

WORDS = [*"0123456789", *(f"w{number}" for number in range(90))]


def sampling(rows, optimizer=None, **options):
    keras.utils.set_random_seed(0)
    model = tiny_model(tokenizer=ks.WordTokenizer(WORDS), **PLAINEST)
    model.compile(optimizer or keras.optimizers.SGD(0.5), sampled_softmax=rows, **options)
    return model


def test_sampling_the_whole_vocabulary_equals_the_plain_loss_and_its_gradients():
    models = sampling(104), sampling(None)
    losses = [model.fit(FEW, epochs=2, batch_size=8, verbose=0).history["loss"] for model in models]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    assert_same_weights(*models, 1e-5)


def test_the_sample_stands_for_the_whole_denominator_on_average():
    random, sampler = np.random.default_rng(0), CandidateSampler(40, 300)
    sampler.count(random.zipf(1.5, 5000) % 300)
    terms, labels = random.random(300), tf.constant([[7, 250, 0]])
    draw, estimates = tf.function(sampler.draw), []
    for step in range(1500):
        ids, log_counts = drawn = draw(
            labels, tf.constant([1, step]), rivals=tf.constant([[299, 300]])
        )
        estimates.append(terms[ids] @ np.exp(log_counts))
    assert len(ids) == 40
    assert 299 in ids
    assert ids.numpy()[drawn.places_of(labels)].tolist() == [[7, 250, 0]]
    assert np.mean(estimates) == pytest.approx(terms.sum(), rel=0.02)


def test_labels_that_outnumber_the_rows_are_all_kept():
    labels = tf.range(0, 900, 3)[None]
    drawn = CandidateSampler(50, 1000).draw(labels, tf.constant([0, 0]))
    assert np.array_equal(drawn.ids.numpy()[drawn.places_of(labels)], labels)
    assert 300 < len(drawn.ids) < 1000


def test_validation_keeps_the_full_softmax_and_a_stopped_run_draws_the_same_rows(tmp_path):
    def fit(model, folder, *callbacks):
        callbacks = [*callbacks, ks.Checkpoint(tmp_path / folder)]
        model.fit(FEW, epochs=2, batch_size=8, callbacks=callbacks, verbose=0)
        return model

    alone = fit(sampling(30), "alone")
    fit(sampling(30), "stopped", stop_after(2))
    assert_same_weights(fit(sampling(30), "stopped"), alone)
    log_probs = [p for s in alone.score(FEW.sources, FEW.targets) for p in s.token_log_probs]
    assert_allclose(alone.evaluate(FEW, verbose=0)[1], np.exp(-np.mean(log_probs)), rtol=1e-4)
    assert ks.load(tmp_path / "alone").candidate_sampler.rows == 30


def test_it_trains_in_bfloat16_under_xla():
    models = sampling(30, precision="mixed_bfloat16", jit_compile=True), sampling(30)
    losses = [model.fit(FEW, epochs=3, verbose=0).history["loss"] for model in models]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_a_model_that_copies_refuses_it():
    with pytest.raises(ValueError, match="`sampled_softmax` does not apply: a model that copies"):
        tiny_model(copy=True).compile(sampled_softmax=8)
