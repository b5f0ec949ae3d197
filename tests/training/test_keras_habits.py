"""What a Keras user types, and how Keras's own features go together with a run."""

import contextlib

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from released import FORMAT_1
from toys import FEW, PLAINEST, assert_same_weights, compiled, digits, tiny_model

import kseq2seq as ks


@pytest.fixture(scope="module")
def still():
    """A model that training does not move."""
    return compiled(keras.optimizers.SGD(0.0))


@pytest.mark.parametrize("kind", [list, np.array, lambda x: pd.Series(x, index=range(99, 75, -1))])
def test_columns_of_text_are_the_same_as_a_corpus(still, trained, kind):
    x, y = kind(FEW.sources), kind(FEW.targets)
    expected = still.fit(FEW, validation_data=FEW, batch_size=5, verbose=0).history
    assert still.fit(x, y, 5, validation_data=(x, y), verbose=0).history == expected
    assert still.evaluate(x, y, verbose=0) == still.evaluate(FEW, verbose=0)
    outputs = trained.predict(x)
    assert isinstance(outputs, np.ndarray)
    assert outputs.tolist() == trained.translate(FEW.sources)


def test_predict_takes_other_holders_of_text_and_still_gives_logits_for_ids(trained):
    texts = tf.constant(["1 2", "3"])
    for x in (
        texts,
        tf.data.Dataset.from_tensor_slices(texts).batch(2),
        ks.Corpus(["1 2", "3"], ["", ""]),
    ):
        assert trained.predict(x).tolist() == ["2 1", "3"]
    ids = np.array([[5, 3]]), np.array([[2, 5]])
    assert_allclose(trained.predict(ids, verbose=0), trained(ids), atol=1e-4)


def test_one_text_gives_one_result(trained):
    assert trained.translate("1 2", n_best=1) == "2 1"
    assert trained.search("1 2") == trained.search(["1 2"])[0]


def test_an_unzipped_model_opens(still, tmp_path):
    still.save(tmp_path / "unzipped", zipped=False)
    assert_same_weights(ks.load(tmp_path / "unzipped"), still)


@pytest.mark.parametrize("name", ["model.keras", "model.weights.h5"])
def test_weights_whose_ids_mean_other_tokens_are_refused(still, tmp_path, name):
    (still.save if name.endswith("keras") else still.save_weights)(tmp_path / name)
    shuffled = ks.WordTokenizer(list("1234567890"))
    for sides in ({"tokenizer": shuffled}, {"target_tokenizer": shuffled}):
        other = tiny_model(**PLAINEST, **sides)
        before = other.get_weights()
        with pytest.raises(ValueError, match="ids mean other tokens"):
            other.load_weights(tmp_path / name)
        assert all(map(np.array_equal, other.get_weights(), before))
    same = tiny_model(**PLAINEST)
    same.load_weights(tmp_path / name)
    assert_same_weights(same, still)


def test_weights_from_before_vocabularies_were_recorded_still_load():
    saved = ks.load(FORMAT_1 / "subwords.keras")
    fresh = ks.Seq2Seq.from_config(saved.get_config())
    fresh.load_weights(FORMAT_1 / "subwords.keras")
    assert_same_weights(fresh, saved)


def test_a_tensorflow_checkpoint_restores_a_layer_that_is_built_later(tmp_path):
    saved, later, inputs = ks.Encoder(4), ks.Encoder(4), tf.ones([1, 2, 3])
    expected = saved(inputs).state
    path = tf.train.Checkpoint(encoder=saved).save(tmp_path / "step")
    tf.train.Checkpoint(encoder=later).restore(path)
    assert np.array_equal(later(inputs).state, expected)


def test_the_parts_of_one_model_are_refused_in_another(trained):
    for encoder, decoder, name in [
        (trained.encoder, ks.Decoder(4), "Encoder"),
        (ks.Encoder(4), trained.decoder, "Decoder"),
        (ks.Encoder(4), ks.Decoder(32, attention=trained.decoder.attention), "MultiHeadAttention"),
    ]:
        with pytest.raises(ValueError, match=f"This {name} belongs to another model"):
            ks.Seq2Seq(encoder, decoder, digits())


def rates_of(model, data, calls, stop_at=None):
    """The learning rate of each step, as a share of the peak, over `(initial_epoch, epochs)`."""
    rates, peak = [], float(model.optimizer.learning_rate)
    note = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: rates.append(
            float(model.optimizer.learning_rate) / peak
        ),
        on_epoch_end=lambda epoch, logs: setattr(model, "stop_training", epoch + 1 == stop_at),
    )
    for first, last in calls:
        model.fit(data, initial_epoch=first, epochs=last, callbacks=[note], verbose=0)
    return rates


def test_the_learning_rate_is_as_high_however_training_is_divided_into_calls(tmp_path):
    model, pairs = compiled(), ks.Corpus(["1 2"] * 640, ["2 1"] * 640)
    whole = rates_of(model, pairs, [(0, 6)])
    for calls in ([(e, e + 1) for e in range(6)], [(0, 1)] * 6, [(0, 2), (2, 6)]):
        rates = rates_of(model, pairs, calls)
        assert sum(rates) == pytest.approx(sum(whole), rel=0.2)
        assert rates[-1] < 0.05
    # A call that was cut short is taken up where it stopped, also by a model that was saved.
    begun = rates_of(model, pairs, [(0, 6)], stop_at=4)
    model.save(tmp_path / "model.keras")
    assert begun + rates_of(ks.load(tmp_path), pairs, [(4, 6)]) == pytest.approx(whole)


def test_short_calls_on_a_dataset_of_unknown_length_get_past_the_warm_up():
    model = compiled(ks.CosineAdamW(warmup_steps=4), eager=True)
    pair = tf.data.Dataset.from_tensors((["1"], ["2"])).filter(lambda *_: True)
    assert rates_of(model, pair, [(0, 1), (1, 2), (2, 3)]) == pytest.approx([0.25, 0.5, 0.75])


class Penalized(ks.LuongAttention):
    def build(self, query_shape, memory_shape):
        super().build(query_shape, memory_shape)
        self.idle = self.add_weight(
            shape=(2,), initializer="ones", regularizer=keras.regularizers.L2(0.5)
        )

    def call(self, query, keys, state=()):
        self.add_loss(3 * self.idle[0])
        return super().call(query, keys, state)


class Noisy(ks.LuongAttention):
    def __init__(self, dropout):
        super().__init__()
        self.dropout = dropout

    def score(self, query, keys):
        return super().score(self.dropout(query), keys)


def test_regularizers_and_added_losses_count_in_the_loss_and_the_gradient():
    attention = Penalized()
    decoder = {"cell": "rnn", "attention": attention, "input_feeding": False}
    model = compiled(keras.optimizers.SGD(0.1), decoder=decoder, label_smoothing=0.0)
    loss, perplexity = model.evaluate(FEW, verbose=0)
    assert loss == pytest.approx(np.log(perplexity) + 0.5 * 2 + 3, abs=1e-4)
    assert model.fit(FEW, verbose=0).history["loss"] == pytest.approx([loss], abs=1e-4)
    assert_allclose(attention.idle, [1 - 0.1 * (1 + 3), 1 - 0.1], atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Penalized, "add_loss"),
        (lambda: Noisy(keras.layers.Dropout(0.5)), "random numbers"),
        (lambda: Noisy(lambda x: tf.nn.dropout(x, 0.5)), "random numbers"),
    ],
)
def test_what_the_loop_cannot_train_is_refused(make, message):
    with pytest.raises(ValueError, match=f"inside the recurrent loop.*{message}"):
        compiled(decoder={"attention": make()}).fit(FEW, verbose=0)


def test_one_misaligned_pair_does_not_set_the_length_limit():
    model = compiled()
    model.fit(["1 2 3"] * 599 + ["1"], ["3 2 1 0 0"] * 599 + ["1 " * 248], epochs=0)
    assert float(model.length_ratio) == 6 / 4


def test_a_few_validation_steps_score_short_and_long_pairs_alike(still):
    corpus = ks.Corpus(["1"] * 300 + ["2 " * 30] * 300, ["3"] * 300 + ["4 " * 30] * 300)
    options = {"batch_size": 20, "verbose": 0}
    [some, again] = (still.evaluate(corpus, steps=4, **options)[0] for _ in range(2))
    whole, short = (still.evaluate(part, **options)[0] for part in (corpus, corpus[:300]))
    assert some == again
    assert abs(some - whole) < 0.1 * abs(short - whole)
    logs = still.fit(FEW, validation_data=corpus, validation_steps=4, **options).history
    assert logs["val_loss"] == [some]


def test_backup_and_restore_goes_on_with_the_right_batches(tmp_path):
    def fit(model, *callbacks):
        model.fit(FEW, batch_size=6, epochs=3, callbacks=list(callbacks), verbose=0)

    def interrupt(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    alone, model = compiled("sgd"), compiled("sgd")
    fit(alone)
    with contextlib.suppress(KeyboardInterrupt):
        stop = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
        fit(model, keras.callbacks.BackupAndRestore(tmp_path), stop)
    fit(model, keras.callbacks.BackupAndRestore(tmp_path))
    assert_same_weights(model, alone)
    with pytest.raises(ValueError, match="`use_ema`.*kseq2seq.Checkpoint"):
        fit(compiled(ks.CosineAdamW(use_ema=True)), keras.callbacks.BackupAndRestore(tmp_path))


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="an older Keras")
def test_a_multi_optimizer_keeps_the_schedule_and_the_average_of_its_parts(tmp_path):
    def make():
        return ks.CosineAdamW(0.02, global_clipnorm=None, use_ema=True, ema_momentum=0.5)

    parts = make(), make()
    multi = keras.optimizers.MultiOptimizer(lambda variable: parts["encoder" in variable.path])
    models = compiled(multi), compiled(make())
    logs = [m.fit(FEW, validation_data=FEW, batch_size=6, epochs=2, verbose=0) for m in models]
    assert logs[0].history["val_loss"] == pytest.approx(logs[1].history["val_loss"], rel=1e-5)
    assert_same_weights(*models, 1e-5)
    with pytest.raises(ValueError, match="cannot resume a MultiOptimizer"):
        models[0].fit(FEW, callbacks=[ks.Checkpoint(tmp_path)])


def test_stock_callbacks_learn_the_direction_of_our_metrics(still, tmp_path):
    scores = iter([10, 30, 20])
    callbacks = [
        ks.MetricCallback((FEW.sources, FEW.targets), lambda *_: next(scores), name="bleu"),
        best := keras.callbacks.ModelCheckpoint(
            tmp_path / "m.keras", "val_bleu", save_best_only=True
        ),
        keras.callbacks.EarlyStopping("val_perplexity", patience=2),
    ]
    history = still.fit(FEW, validation_data=FEW, epochs=9, callbacks=callbacks, verbose=0).history
    assert (len(history["loss"]), best.best) == (3, 30)
    before = int(still.optimizer.iterations)
    with pytest.raises(ValueError, match="high or a low val_mine"):
        still.fit(FEW, callbacks=[keras.callbacks.EarlyStopping("val_mine")])
    assert int(still.optimizer.iterations) == before


def test_redirected_progress_has_no_escape_codes(still, capsys):
    still.fit(FEW, validation_data=FEW)
    still.evaluate(FEW)
    printed = capsys.readouterr().out
    assert "val_loss" in printed
    assert not {"\x1b", "\r", "\b"} & set(printed)


def test_a_frozen_shared_table_stays_frozen(write):
    model, path = tiny_model(embedding_dim=2, **PLAINEST), write("vectors.txt", "1 1 2\n")
    model.load_embeddings(path, freeze=True)
    model.load_embeddings(path, side="target")
    assert not model.source_embedding.trainable_weights


def test_one_batch_at_a_time(still):
    [batch] = still.dataset(FEW)
    np.testing.assert_allclose(still.train_on_batch(*batch), still.test_on_batch(*batch), rtol=1e-5)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m: m.quantize("int8"), "LiteRT"),
        (lambda m: m.save("model.h5"), "HDF5.*\\.keras"),
        (lambda m: m.train_on_batch(([[3]], [[2]]), [[3]], sample_weight=[1]), "`sample_weight`"),
        (lambda m: m.test_on_batch(([[3]], [[2]]), [[3]], sample_weight=[1]), "`sample_weight`"),
        (lambda m: m.fit(FEW, FEW.targets), r"`y` was given with a Corpus"),
    ],
)
def test_what_cannot_work_is_refused_by_name(still, action, message):
    with pytest.raises(ValueError, match=message):
        action(still)
