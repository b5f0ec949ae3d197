"""A subclass's own losses: trained on, logged, saved and resumed."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from toys import FEW, Focused, assert_same_weights, compiled, stop_after

import kseq2seq as ks

ATTENTIVE = {"decoder": {"cell": "rnn", "attention": "dot", "input_feeding": False}}


@pytest.mark.parametrize("options", [{}, {"jit_compile": True, "sampled_softmax": 14}], ids=str)
def test_the_sum_is_trained_on_and_each_loss_is_logged(options):
    """The sample of 14 is the whole vocabulary. Batches of 24 hold all the pairs."""
    model, twin = (compiled(keras.optimizers.SGD(0.5), kind=Focused, **ATTENTIVE) for _ in range(2))
    model.compile(keras.optimizers.SGD(0.5), **{"jit_compile": False} | options)
    [(inputs, labels)] = twin.dataset(FEW)
    with tf.GradientTape() as tape:
        logits, attention = twin.core(*inputs)
        spread = tf.reduce_mean((1 - tf.reduce_sum(attention**2, -1))[labels > 0])
        cross_entropy = ks.masked_loss(labels, logits, 0.1)
        loss = cross_entropy + spread
    gradients = map(tf.convert_to_tensor, tape.gradient(loss, twin.trainable_weights))
    twin.optimizer.apply(list(gradients), twin.trainable_weights)

    logs = model.fit(FEW, verbose=0).history
    for name, value in {"loss": loss, "cross_entropy": cross_entropy, "spread": spread}.items():
        assert logs[name] == pytest.approx([float(value)], rel=1e-4)
    model.length_ratio.assign(twin.length_ratio)
    assert_same_weights(model, twin, 1e-5)


def test_a_run_with_its_own_loss_resumes_inside_an_epoch_and_loads(tmp_path):
    def fit(folder, *callbacks, kind=Focused):
        model = compiled(kind=kind, **ATTENTIVE)
        callbacks = [*callbacks, ks.Checkpoint(tmp_path / folder, monitor="val_spread", mode="min")]
        options = {"batch_size": 8, "callbacks": callbacks, "verbose": 0}
        return model.fit(FEW, validation_data=FEW, **options).history

    alone = fit("alone")
    fit("stopped", stop_after(2))
    with pytest.raises(ValueError, match="class_name was Focused and is now Seq2Seq"):
        fit("stopped", kind=ks.Seq2Seq)
    assert fit("stopped") == alone
    assert alone["val_loss"][0] == pytest.approx(
        alone["val_cross_entropy"][0] + alone["val_spread"][0]
    )
    loaded = ks.load(tmp_path / "alone")
    assert loaded.evaluate(FEW, verbose=0)[:2] == pytest.approx(
        alone["val_loss"] + alone["val_perplexity"]
    )


def evaluated(objective, call=ks.Seq2Seq.call):
    model = compiled(
        kind=type("Own", (ks.Seq2Seq,), {"objective": objective, "call": call}), **ATTENTIVE
    )
    model.run_eagerly = True
    return model.evaluate(FEW, batch_size=5, return_dict=True, verbose=0)


def test_padding_counts_in_no_shape_of_loss_and_an_overridden_call_is_used():
    def call(self, inputs, training=False):
        return 0 * ks.Seq2Seq.call(self, inputs, training)

    def objective(self, batch, prediction):
        return {
            "token": tf.reduce_sum(prediction.attention, -1),
            "pair": tf.ones(len(batch.source_ids)),
            "mean": 3.0,
        }

    per_pair = len(FEW) / sum(len(target.split()) + 1 for target in FEW.targets)
    expected = {"loss": 4 + per_pair, "perplexity": 14, "token": 1, "pair": per_pair, "mean": 3}
    assert evaluated(objective, call) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        ({"loss": 1.0}, "names a loss 'loss'"),
        ({"mine": np.ones([1, 1, 1])}, "'mine' of `objective` has the shape"),
        (1.0, "must be of type dict"),
    ],
)
def test_losses_that_cannot_be_logged_are_refused(losses, message):
    with pytest.raises(ValueError, match=message):
        evaluated(lambda *_: losses)
