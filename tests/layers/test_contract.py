"""What holds for every cell and every attention."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import PLAINEST, tiny_model

import kseq2seq as ks
from kseq2seq.layers.attention import ATTENTIONS
from kseq2seq.layers.cells import CELLS


@keras.saving.register_keras_serializable("tests")
class ScoreOnly(ks.Attention):
    def score(self, query, keys):
        return -tf.reduce_sum(tf.square(query[:, :, None] - keys[:, None]), axis=-1)


@keras.saving.register_keras_serializable("tests")
class Stateful(ScoreOnly):
    """Avoids what it has attended to."""

    def initial_state(self, mask):
        return tf.zeros_like(mask, tf.float32)

    def call(self, query, keys, state=()):
        scores = tf.where(keys.mask[:, None], self.score(query, keys.keys) - state, -1e9)
        weights = tf.nn.softmax(scores)
        return tf.matmul(weights, keys.values), weights, state + weights


KINDS = {**ATTENTIONS, "none": lambda: None, "custom": ScoreOnly, "stateful": Stateful}
CASES = [(cell, kind) for kind in KINDS for cell in CELLS]
EACH_ONCE = list(zip(itertools.cycle(CELLS), KINDS))
SOURCES = tf.constant([[5, 6, 3, 0, 0], [7, 8, 9, 10, 3]])
FED = tf.constant([[2, 5, 6, 7], [2, 9, 0, 0]])


def build(cell, kind):
    """The cells also take turns with the other switches."""
    keras.utils.set_random_seed(0)
    return tiny_model(
        encoder={
            "units": 5,
            "cell": cell,
            "num_layers": 1 + (cell == "gru"),
            "bidirectional": cell != "rnn",
        },
        decoder={
            "units": 6,
            "cell": cell,
            "num_layers": 1 + (cell == "gru"),
            "attention": KINDS[kind](),
        },
        reverse_source=cell == "rnn",
        tie_embeddings=cell != "gru",
        copy=cell == "gru" and kind != "none",
    )


@pytest.fixture(
    scope="module",
    params=[c if c in EACH_ONCE else pytest.param(c, marks=pytest.mark.slow) for c in CASES],
    ids="-".join,
)
def model(request):
    """Each cell and each attention once; every combination among the slow tests."""
    return build(*request.param)


def test_stepping_equals_teacher_forcing(model):
    expected = tf.nn.log_softmax(model((SOURCES, FED)))
    step, state, source = model.core.start(SOURCES)
    for time in range(4):
        log_probs, state, _ = step(FED[:, time], state, source)
        assert_allclose(log_probs, expected[:, time], atol=1e-4)


def test_padding_and_neighbours_change_nothing(model):
    logits, attention = model.core(SOURCES, FED)
    assert_allclose(model((SOURCES[:1, :3], FED[:1, :2])), logits[:1, :2], atol=1e-4)
    states = [model.core.encode(ids).encoder_state[0] for ids in (SOURCES, SOURCES[:1, :3])]
    assert_allclose(*states, atol=1e-5)
    if attention is not None:
        assert not attention[0, :, 3:].numpy().any()


def test_the_fast_gradient_equals_tensorflows(model):
    def gradients(training):
        with tf.GradientTape() as tape:
            loss = ks.masked_loss(FED, model((SOURCES, FED), training=training))
        return map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))

    for fast, plain in zip(gradients(True), gradients(False), strict=True):
        assert_allclose(fast, plain, atol=1e-4)


def test_it_computes_nearly_the_same_in_bfloat16(model):
    if isinstance(model.decoder.attention, Stateful):
        pytest.skip("This toy is written for float32.")
    with model.core.computing_in("mixed_bfloat16"):
        rounded = tf.nn.softmax(model((SOURCES, FED)))
    assert_allclose(rounded, tf.nn.softmax(model((SOURCES, FED))), atol=0.05)


def test_it_saves_and_reloads(model, tmp_path):
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    assert np.array_equal(reloaded((SOURCES, FED)), model((SOURCES, FED)))


def test_a_tensorflow_checkpoint_restores_every_weight(model, tmp_path):
    path, saved = tf.train.Checkpoint(model=model).save(tmp_path / "step"), model.get_weights()
    model.set_weights([weight + 1 for weight in saved])
    tf.train.Checkpoint(model=model).restore(path).assert_consumed()
    assert all(map(np.array_equal, model.get_weights(), saved))


def assert_exports(model, folder):
    texts = ["1 2 3 4", "", "5"]
    model.export(folder, beam_size=3)
    served = tf.saved_model.load(folder)
    found = served.signatures["serving_default"](text=tf.constant(texts))
    expected = [best for [best] in model.search(texts, beam_size=3)]
    assert [text.decode() for text in found["text"].numpy()] == [best.text for best in expected]
    assert_allclose(found["score"], [best.score for best in expected], atol=1e-4)


@pytest.mark.slow
def test_the_attentions_that_run_inside_the_loop_export_in_one_ensemble(tmp_path):
    """One export for all, since most of an export's time goes to tracing the search."""
    models = [
        tiny_model(encoder=PLAINEST["encoder"], decoder={"cell": cell, "attention": KINDS[kind]()})
        for cell, kind in zip(CELLS, ("bahdanau", "local-p", "stateful"), strict=False)
    ]
    assert_exports(ks.Ensemble(models), tmp_path)


@pytest.mark.slow
def test_it_exports(model, tmp_path):
    assert_exports(model, tmp_path)
