import csv
import math

import keras
import numpy as np
import pytest
import sacrebleu
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import (
    FEW,
    PLAINEST,
    assert_same_weights,
    built_search,
    compiled,
    favour,
    numbers,
    tiny_model,
)

import kseq2seq as ks
from kseq2seq.search.shrinking import run_shrinking


def test_xla_a_graph_and_eager_steps_agree(recwarn):
    models = []
    for how in ({"jit_compile": True}, {"jit_compile": False}, {"run_eagerly": True}):
        keras.utils.set_random_seed(0)
        decoder = {"attention": "bahdanau", "num_layers": 2, "cell": "rnn"}
        models.append(tiny_model(dropout=0.2, encoder=PLAINEST["encoder"], decoder=decoder))
        models[-1].compile(keras.optimizers.SGD(0.5), **how)
        models[-1].fit(FEW, batch_size=12, verbose=0)
    assert [model.jit_compile for model in models] == [True, False, False]
    assert_same_weights(models[0], models[1], 1e-4)
    assert_same_weights(models[1], models[2], 1e-4)
    assert not [w for w in recwarn if w.category is UserWarning]


def test_compiling_ahead_changes_nothing(capsys):
    corpus = ks.Corpus(["1"] * 80 + ["2 " * 40] * 2, ["3"] * 80 + ["4 " * 40] * 2)
    models, logs = [], []
    for ahead in (True, False):
        keras.utils.set_random_seed(0)
        models.append(model := tiny_model(dropout=0.2, **PLAINEST))
        model.compile(jit_compile=ahead)
        logs.append(model.fit(corpus, epochs=2, verbose=2).history["loss"])
    assert capsys.readouterr().out.count("Compiling for 2 shapes") == 1
    assert logs[0] == pytest.approx(logs[1], rel=1e-4)
    assert_same_weights(*models, 1e-4)
    assert int(models[0].optimizer.iterations) == 6


def test_an_update_follows_the_dense_gradient_of_the_mean_token_loss():
    """One id four times: Adam's sparse path would take a double step."""
    options = {"tie_embeddings": False, "eager": True}
    model, twin = (compiled(keras.optimizers.Adam(0.1), **options) for _ in range(2))
    corpus = ks.Corpus(["1 1 1 1", "2"], ["3", "4 5 6"])
    model.fit(corpus, verbose=0)
    [(inputs, labels)] = twin.dataset(corpus)
    with tf.GradientTape() as tape:
        loss = ks.masked_loss(labels, twin(inputs), 0.1)
    gradients = [*map(tf.convert_to_tensor, tape.gradient(loss, twin.trainable_weights))]
    twin.optimizer.apply(gradients, twin.trainable_weights)
    assert_allclose(model.source_embedding.embeddings, twin.source_embedding.embeddings, atol=1e-3)


def test_epoch_losses_are_means_over_tokens_at_any_batch_size():
    model = compiled(keras.optimizers.SGD(0.0), label_smoothing=0.0)
    log_probs = [p for s in model.score(FEW.sources, FEW.targets) for p in s.token_log_probs]
    expected = {"loss": -np.mean(log_probs), "perplexity": math.exp(-np.mean(log_probs))}
    for size in (1, 5, 24):
        logs = model.fit(FEW, batch_size=size, validation_data=FEW, verbose=0).history
        for name, value in expected.items():
            assert logs[name] + logs[f"val_{name}"] == pytest.approx([value] * 2, rel=1e-4)
    smoothed = compiled(label_smoothing=0.3, eager=True).evaluate(FEW, return_dict=True, verbose=0)
    assert smoothed["perplexity"] == pytest.approx(expected["perplexity"], rel=1e-4)
    assert smoothed["loss"] != pytest.approx(expected["loss"], rel=1e-4)


def test_accuracy_is_the_share_of_real_tokens_that_teacher_forcing_gets_right(tmp_path):
    model = favour(compiled(), **{"3": 0.5})
    model.compile(keras.optimizers.SGD(0.0), metrics=["accuracy"], jit_compile=False)
    [(inputs, labels)] = model.dataset(FEW)
    expected = np.mean((np.argmax(model(inputs), -1) == labels.numpy())[labels.numpy() != 0])
    assert 0 < expected < 1
    logs = model.fit(FEW, batch_size=5, validation_data=FEW, verbose=0).history
    assert logs["accuracy"] + logs["val_accuracy"] == pytest.approx([expected] * 2)
    model.save(tmp_path / "model.keras")
    assert ks.load(tmp_path).evaluate(FEW, verbose=0)[2] == pytest.approx(expected)


def test_every_kind_of_data_gives_the_same_loss():
    model = compiled(keras.optimizers.SGD(0.0))
    strings = tf.data.Dataset.from_tensor_slices((FEW.sources, FEW.targets))
    expected = model.evaluate(FEW, verbose=0)
    for data in (strings, strings.batch(5), model.dataset(FEW, batch_size=7)):
        logs = model.fit(data, validation_data=data, epochs=2, verbose=0).history
        assert [logs["loss"][1], logs["val_perplexity"][1]] == pytest.approx(expected, rel=1e-4)
    assert "val_loss" in model.fit(FEW, validation_split=0.25, verbose=0).history


def test_a_dataset_with_nothing_to_teach_is_refused():
    model = compiled(max_training_length=2, eager=True)
    sources, targets = ["1 2 3", "1", "2"], ["3 2 1", "", "2"]
    strings = tf.data.Dataset.from_tensor_slices((sources, targets))
    assert model.fit(strings, batch_size=1, verbose=0).history["loss"][0] > 0
    with pytest.raises(ValueError, match=r"No pair of the dataset .* longer than 2 tokens"):
        model.fit(strings.take(2), batch_size=1, validation_data=FEW, verbose=0)


@pytest.mark.parametrize("xla", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy, xla, tmp_path):
    keras.config.set_dtype_policy(policy)
    model = tiny_model(encoder=PLAINEST["encoder"], decoder={"input_feeding": True})
    model.compile(keras.optimizers.SGD(0.3), jit_compile=xla)
    losses = model.fit(FEW, epochs=3, batch_size=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] < 10
    result = run_shrinking(*built_search(model, FEW.sources, max_length=3))
    assert result.scores.dtype == tf.float32
    assert np.isfinite(result.scores).all()
    model.save(tmp_path / "model.keras")
    keras.config.set_dtype_policy("float32")
    found = ks.load(tmp_path).search(FEW.sources, max_length=3, verbose=False)
    assert_allclose([best.score for [best] in found], result.scores[:, 0], atol=0.02)


def test_stock_callbacks_may_monitor_bleu_from_anywhere_in_the_list(tmp_path, capsys):
    model, stock = compiled(keras.optimizers.Adam(0.02)), keras.callbacks
    scores = iter([10, 30, 20, 20, 20])
    watch = {"monitor": "val_bleu", "mode": "max"}
    callbacks = [
        stock.EarlyStopping(**watch, patience=2, restore_best_weights=True),
        stock.ModelCheckpoint(tmp_path / "best.keras", **watch, save_best_only=True),
        stock.ReduceLROnPlateau(**watch, patience=2, factor=0.5),
        stock.CSVLogger(tmp_path / "log.csv"),
        stock.TensorBoard(tmp_path / "board"),
        ks.MetricCallback(FEW, lambda *_: next(scores), name="bleu", samples=2),
    ]
    model.fit(FEW, validation_data=FEW, epochs=9, callbacks=callbacks, verbose=0)
    with open(tmp_path / "log.csv") as file:
        assert [float(row["val_bleu"]) for row in csv.DictReader(file)] == [10, 30, 20, 20]
    assert_same_weights(model, ks.load(tmp_path / "best.keras"))
    assert float(model.optimizer.learning_rate) == pytest.approx(0.01)
    assert list(tmp_path.glob("board/validation/events*"))
    assert capsys.readouterr().out.count("reference") == 8


def test_val_bleu_is_sacrebleu_of_translate(trained_file, capsys):
    model = ks.load(trained_file)
    model.compile("sgd", run_eagerly=True)
    valid = ks.Corpus(["1 2 3 4 5", "6 7 8 9"], ["5 4 3 2 1!", "9 8 7 7"])
    callback = ks.BLEUCallback(valid, beam_size=3, tokenize="char")
    history = model.fit(FEW, callbacks=[callback], verbose=2).history
    outputs = model.translate(valid.sources, beam_size=3)
    assert history["val_bleu"] == [
        sacrebleu.corpus_bleu(outputs, [valid.targets], tokenize="char").score
    ]
    assert "tok:char" in capsys.readouterr().out
    with pytest.warns(UserWarning, match="blind.*chrf"):
        ks.BLEUCallback(ks.Corpus(["a"], ["b c"]))


def test_the_default_optimizer_warms_up_decays_and_spares_vectors():
    model, rates = compiled(), []
    note = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: rates.append(float(model.optimizer.learning_rate))
    )
    model.fit(FEW, batch_size=4, epochs=5, callbacks=[note], verbose=0)
    cosine = keras.optimizers.schedules.CosineDecay(3e-3, 27)
    assert_allclose(rates, [1e-3, 2e-3, 3e-3, *map(cosine, range(27))], atol=1e-8)
    assert float(model.optimizer.learning_rate) == pytest.approx(3e-3)
    vector, matrix = keras.Variable(np.ones(2)), keras.Variable(np.ones((2, 2)))
    ks.CosineAdamW(1.0).apply(
        [tf.zeros(2, "float64"), tf.zeros((2, 2), "float64")], [vector, matrix]
    )
    assert (vector.numpy().max(), matrix.numpy().max()) == pytest.approx((1, 0.9))


def test_the_token_vectors_alone_move_by_the_embedding_rate():
    def moves(rate):
        model = compiled(ks.CosineAdamW(0.1, embedding_rate=rate, weight_decay=0), eager=True)
        before = [weight.numpy() for weight in model.trainable_weights]
        model.fit(FEW[:4], verbose=0)  # One step.
        return model, [w.numpy() - x for w, x in zip(model.trainable_weights, before, strict=True)]

    (_, whole), (model, slowed) = moves(1), moves(0.25)
    for weight, full, part in zip(model.trainable_weights, whole, slowed, strict=True):
        share = 0.25 if weight is model.source_embedding.embeddings else 1
        assert_allclose(part, share * full, atol=1e-6)
    assert model.optimizer.get_config()["embedding_rate"] == 0.25


def test_the_averaged_weights_are_scored_and_saved_but_not_trained_on(tmp_path):
    plain, steps = compiled(keras.optimizers.SGD(0.5), eager=True), []
    note = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: steps.append(
            plain.source_embedding.embeddings.numpy()
        )
    )
    plain.fit(FEW, epochs=3, callbacks=[note], verbose=0)
    model = compiled(keras.optimizers.SGD(0.5, use_ema=True, ema_momentum=0.5))
    callbacks = [
        keras.callbacks.SwapEMAWeights(),
        keras.callbacks.ModelCheckpoint(tmp_path / "model.keras"),
    ]
    logs = model.fit(FEW, validation_data=FEW, epochs=3, callbacks=callbacks, verbose=0).history
    assert_allclose(
        model.source_embedding.embeddings, (steps[0] + steps[1]) / 4 + steps[2] / 2, atol=1e-5
    )
    assert_same_weights(model, ks.load(tmp_path))
    assert model.evaluate(FEW, verbose=0)[0] == pytest.approx(logs["val_loss"][-1])


@pytest.mark.parametrize("part", ["encoder", "decoder", "source_embedding"])
def test_a_frozen_part_stays_frozen_through_saving(trained_file, tmp_path, part):
    model = ks.load(trained_file)
    getattr(model, part).trainable = False
    model.compile("sgd", run_eagerly=True)
    model.save(tmp_path / "model.keras")
    tuned = ks.load(tmp_path)
    tuned.fit(FEW, verbose=0)
    for before, after in zip(model.layers, tuned.layers, strict=True):
        is_same = all(map(np.array_equal, before.get_weights(), after.get_weights()))
        assert is_same == (before is getattr(model, part))


def test_freezing_after_training_asks_for_a_new_optimizer():
    model = compiled("sgd")
    model.fit(FEW, verbose=0)
    model.encoder.trainable = False
    with pytest.raises(ValueError, match="`model.compile` again"):
        model.fit(FEW, verbose=0)


def test_the_default_optimizer_takes_adamws_own_options():
    spared, decayed = (keras.Variable(np.ones((2, 2)), name=name) for name in ("spared", "other"))
    optimizer = ks.CosineAdamW(1.0, clipnorm=2.0)
    optimizer.exclude_from_weight_decay(var_names=["spared"])
    optimizer.apply([tf.zeros((2, 2), "float64")] * 2, [spared, decayed])
    assert (spared.numpy().max(), decayed.numpy().max()) == pytest.approx((1, 0.9))


def test_an_attention_takes_the_type_of_its_decoder():
    decoder = ks.Decoder(4, attention=ks.BahdanauAttention(4), dtype="mixed_bfloat16")
    output = decoder(tf.ones([1, 2, 3]), tf.ones([1, 2, 5]), tf.ones([1, 2], tf.bool))
    assert output.vectors.dtype == tf.bfloat16


def test_a_metric_callback_may_choose_among_samples():
    model, callback = compiled(eager=True), ks.MetricCallback(FEW, "chrf", mbr_samples=2)
    [score] = model.fit(FEW, callbacks=[callback], verbose=0).history["val_chrf"]
    sources, references = FEW.references()
    assert score == ks.metrics.chrf(model.translate(sources, mbr_samples=2), references).score


def test_the_length_cap_learns_from_training():
    model = compiled()
    model.fit(ks.Corpus(["1", "2 3"], ["4 " * 39, "5"]), epochs=0, verbose=0)
    search, _ = built_search(model, ["1"])
    assert search.limits == [40]


def test_summary_lists_the_parts(capsys):
    tiny_model().summary()
    summary = capsys.readouterr().out
    assert summary.index("source_embedding") < summary.index("Encoder") < summary.index("Decoder")
    assert "?" not in summary


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m: m.fit(ks.Corpus([], [])), "empty"),
        (lambda m: m.fit(FEW.sources), "must be sources and targets"),
        (lambda m: m.fit(FEW, FEW.targets), "`y`"),
        (lambda m: m.fit(FEW, class_weight={1: 2}), "`class_weight`"),
        (lambda m: m.fit(FEW, batch_size=0), "`batch_size`"),
        (lambda m: m.fit(m.dataset(FEW), batch_size=4), "`batch_size`"),
        (lambda m: m.fit(m.dataset(FEW), validation_split=0.1), "`validation_split`"),
        (
            lambda m: m.fit(FEW, validation_split=0.1, validation_data=numbers(3)),
            "`validation_data`",
        ),
        (lambda m: m.fit(FEW, validation_steps=1), "`validation_steps`"),
        (lambda m: m.fit(tf.data.Dataset.from_tensors({"a": "1", "b": "2"})), "a Corpus"),
        (lambda _: ks.BLEUCallback(FEW, n_best=2), "`n_best`"),
        (lambda m: m.evaluate(FEW, sample_weight=[1]), "`sample_weight`"),
        (lambda m: m.compile(loss="mse"), "`loss`"),
        (lambda m: m.compile(metrics=["bleu"]), "`metrics`.*BLEUCallback"),
        (lambda m: m.compile(metrics=["accuracy"], sampled_softmax=9), "`sampled_softmax`"),
        (lambda _: tiny_model().fit(FEW), "compile"),
    ],
)
def test_arguments_that_cannot_apply_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action(compiled())
