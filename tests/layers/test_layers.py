"""The layers against Keras's own, and against the papers' equations in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import tiny_model

import kseq2seq as ks
from kseq2seq.layers.cells import CELLS, Cell, HiddenState
from kseq2seq.layers.dropout import Dropout

MASK = np.array([[True] * 5, [True, True, True, False, False]])


def normal(*shape):
    return np.random.normal(size=shape).astype("float32")


def softmax(scores):
    weights = np.exp(scores) * MASK[:, None]
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("cell", "stock"),
    [("lstm", keras.layers.LSTM), ("gru", keras.layers.GRU), ("rnn", keras.layers.SimpleRNN)],
)
def test_encoder_equals_keras(cell, stock):
    inputs, encoder = normal(2, 5, 3), ks.Encoder(4, cell=cell)
    memory, state = encoder(inputs, mask=MASK)
    halves = []
    for ours, order in zip(encoder.cells[0], (1, -1), strict=True):
        layer = stock(4, return_sequences=True)
        layer.build((None, None, 3))
        kernel, recurrent, bias = ours.get_weights()
        layer.set_weights(
            [kernel, recurrent, np.stack([bias, 0 * bias]) if cell == "gru" else bias]
        )
        halves.append(layer(inputs[1:, :3][:, ::order]).numpy()[0, ::order])
    assert_allclose(memory[1, :3], np.concatenate(halves, -1), atol=1e-5)
    assert_allclose(state[1], np.concatenate([halves[0][-1], halves[1][0]]), atol=1e-5)
    assert not memory[1, 3:].numpy().any()


def additive(layer, s, h):
    w, u, v = (
        x.kernel.numpy() for x in (layer.query_projection, layer.key_projection, layer.energy)
    )
    return (np.tanh((s @ w)[:, :, None] + (h @ u)[:, None]) @ v)[..., 0]


@pytest.mark.parametrize(
    ("make", "score"),
    [
        (lambda: ks.LuongAttention("dot", scale=False), lambda _, s, h: s @ h.mT),
        (lambda: ks.LuongAttention("dot"), lambda _, s, h: s @ h.mT / 2),
        (ks.LuongAttention, lambda x, s, h: s @ (h @ x.key_projection.kernel.numpy()).mT / 2),
        (lambda: ks.LuongAttention("concat"), additive),
        (lambda: ks.BahdanauAttention(7), additive),
    ],
)
def test_attention_equals_its_equation(make, score):
    layer, query, memory = make(), normal(2, 3, 4), normal(2, 5, 4)
    layer.build(query.shape, memory.shape)
    context, weights, _ = layer(query, layer.prepare(tf.constant(memory), tf.constant(MASK)))
    expected = softmax(score(layer, query, memory))
    assert_allclose(weights, expected, atol=1e-5)
    assert_allclose(context, expected @ memory, atol=1e-5)


def test_multi_head_attention_equals_its_equation():
    layer, query, memory = ks.MultiHeadAttention(2), normal(2, 3, 4), normal(2, 5, 6)
    layer.build(query.shape, memory.shape)
    context, weights, _ = layer(query, layer.prepare(tf.constant(memory), tf.constant(MASK)))
    h = (memory - memory.mean(-1, keepdims=True)) / memory.std(-1, keepdims=True)
    q = np.split(query @ layer.query_projection.kernel.numpy(), 2, -1)
    k, v = (
        np.split(h @ x.kernel.numpy(), 2, -1)
        for x in (layer.key_projection, layer.value_projection)
    )
    heads = [softmax(q[i] @ k[i].mT / np.sqrt(2)) for i in range(2)]
    assert_allclose(weights, np.mean(heads, 0), atol=1e-4)
    assert_allclose(context, np.concatenate([heads[i] @ v[i] for i in range(2)], -1), atol=1e-4)


@pytest.mark.parametrize("attention", ["bahdanau", "concat"])
def test_decoder_equals_the_papers(attention):
    """Bahdanau attends from the previous state, into the cell; Luong from the current one."""
    decoder = ks.Decoder(4, cell="rnn", attention=attention)
    inputs, memory, summary = normal(2, 3, 3), normal(2, 5, 6), normal(2, 6)
    vectors = decoder(inputs, memory, MASK, summary).vectors
    w, u, b = decoder.cells[0].get_weights()
    s, output = np.tanh(summary @ decoder.bridge.kernel.numpy()), np.zeros((2, 4))

    def attend(s):
        return (softmax(additive(decoder.attention, s[:, None], memory)) @ memory)[:, 0]

    for time in range(3):
        fed = attend(s) if attention == "bahdanau" else output
        s = np.tanh(inputs[:, time] @ w + b + s @ u + fed @ decoder.feedback_kernel.numpy())
        context = fed if attention == "bahdanau" else attend(s)
        output = np.tanh(np.concatenate([s, context], -1) @ decoder.combine.kernel.numpy())
        assert_allclose(vectors[:, time], output, atol=1e-5)


def test_without_attention_only_the_last_state_matters():
    decoder, inputs, summary = ks.Decoder(4, attention=None), normal(2, 3, 3), normal(2, 6)
    one, other = (decoder(inputs, normal(2, 5, 6), MASK, summary).vectors for _ in range(2))
    assert_allclose(one, other)


def test_dropout_keeps_its_rate_and_draws_independently():
    layer = Dropout(0.25)
    first, second = (layer(tf.ones([300, 256]), training=True).numpy() for _ in range(2))
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for neighbour in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), neighbour.ravel())[0, 1]) < 0.02


def test_masked_loss_equals_keras():
    labels, logits = np.array([[4, 1, 0], [2, 0, 0]]), normal(2, 3, 5)
    real = labels > 0
    expected = keras.losses.categorical_crossentropy(
        np.eye(5)[labels[real]], logits[real], from_logits=True, label_smoothing=0.2
    )
    assert_allclose(ks.masked_loss(labels, logits, 0.2), np.mean(expected), rtol=1e-5)


@pytest.mark.parametrize(
    ("action", "name"),
    [
        (lambda: ks.Encoder(0), "units"),
        (lambda: ks.Encoder(cell="transformer"), "cell"),
        (lambda: ks.Decoder(dropout=1), "dropout"),
        (lambda: ks.Decoder(attention="luong"), "attention"),
        (lambda: ks.Decoder(attention=None, input_feeding=True), "input_feeding"),
        (lambda: ks.LuongAttention("cosine"), "score"),
    ],
)
def test_wrong_arguments_are_named(action, name):
    with pytest.raises(ValueError, match=f"`{name}`"):
        action()


@pytest.mark.parametrize("alignment", ["monotonic", "predictive"])
def test_local_attention_is_luongs(alignment):
    random = np.random.default_rng(0)
    memory, query = (random.normal(size=(1, n, 4)).astype("float32") for n in (9, 8))
    attention = ks.LocalAttention("dot", scale=False, alignment=alignment, window=2)
    attention.build(query.shape, memory.shape)
    keys = attention.prepare(tf.constant(memory), tf.sequence_mask([6], 9))
    state = attention.initial_state(keys.mask)
    for time, s in enumerate(query[0]):
        centre, bell = min(time, 5), 1
        if alignment == "predictive":
            hidden, output = attention.get_weights()
            centre = 6 / (1 + np.exp(-np.tanh(s @ hidden) @ output))
            bell = np.exp(-((np.arange(9) - centre) ** 2) / (2 * 1**2))
        inside = (abs(np.arange(9) - centre) <= 2) & (np.arange(9) < 6)
        scores = np.exp(memory[0] @ s) * inside
        expected = scores / scores.sum() * bell
        context, weights, state = attention(tf.constant(s[None, None]), keys, state)
        assert_allclose(weights[0, 0], expected, atol=1e-5)
        assert_allclose(context[0, 0], expected @ memory[0], atol=1e-5)


class PeepholeCell(Cell):
    """A cell with a second matrix, whose input depends on the first product, and a vector."""

    gates, recurrent_gates = 2, 1

    def __init__(self, input_width, units, **kwargs):
        super().__init__(input_width, units, **kwargs)
        self.second = self.add_weight(shape=(units, units))
        self.peephole = self.add_weight(shape=(units,))

    def step(self, projected, state, multiply):
        x_gate, x_candidate = tf.split(projected, 2, axis=-1)
        gate = tf.sigmoid(x_gate + multiply(state.hidden, self.recurrent_kernel))
        recurrent = multiply(gate * state.hidden, self.second) + self.peephole * state.hidden
        return HiddenState(tf.tanh(x_candidate + recurrent))

    def step_kernels(self):
        return [self.recurrent_kernel, self.second]


def test_a_cell_with_weights_of_its_own_gets_their_gradients(monkeypatch):
    monkeypatch.setitem(CELLS, "peephole", PeepholeCell)
    part = {"cell": "peephole", "num_layers": 2}
    model, ids = tiny_model(encoder=part, decoder=part), tf.constant([[5, 6, 7, 3]])

    def gradients(training):
        with tf.GradientTape() as tape:
            loss = ks.masked_loss(ids, model((ids, ids), training=training))
        return map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))

    for fast, plain in zip(gradients(True), gradients(False), strict=True):
        assert_allclose(fast, plain, atol=1e-5)
    monkeypatch.setattr(PeepholeCell, "step_kernels", Cell.step_kernels)
    with pytest.raises(ValueError, match="`step_kernels`"):
        model((ids, ids))
