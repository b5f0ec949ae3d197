import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import PLAINEST, digits, numbers, tiny_model

import kseq2seq as ks


def test_the_mixture_is_the_pointer_generators():
    copying, plain = tiny_model(copy=True), tiny_model()
    for weight, own in zip(plain.weights[1:], copying.weights[1:], strict=False):
        weight.assign(own)
    sources, fed = np.array([[5, 6, 5, 3], [7, 3, 0, 0]]), np.array([[2, 5, 6], [2, 9, 0]])
    vectors, attention = plain.decoder(plain.target_embedding(fed), *plain.core.encode(sources))
    kernel, bias = copying.core.copy_gate.get_weights()
    gate = 1 / (1 + np.exp(-(vectors.numpy() @ kernel + bias)))
    pointed = attention.numpy() @ np.eye(14)[sources]
    expected = gate * tf.nn.softmax(plain((sources, fed))) + (1 - gate) * pointed
    assert_allclose(np.exp(copying((sources, fed))), expected, atol=1e-5)


def test_a_token_that_training_never_saw_comes_through():
    texts = numbers(800).sources
    tokenizer = ks.WordTokenizer([*"0123456789", "Seoul"])
    parts = {"encoder": PLAINEST["encoder"], "decoder": {"cell": "rnn"}}
    model = tiny_model(
        units=32, embedding_dim=32, tokenizer=tokenizer, copy=True, label_smoothing=0, **parts
    )
    model.compile(ks.CosineAdamW(0.01))
    model.fit(ks.Corpus(texts, texts), epochs=6, batch_size=32, verbose=0)
    assert "Seoul" in model.translate(["1 Seoul 2"])[0]


@pytest.mark.parametrize(
    "options", [{"decoder": {"attention": None}}, {"target_tokenizer": digits()}]
)
def test_it_needs_attention_and_one_vocabulary(options):
    with pytest.raises(ValueError, match="`copy` does not apply"):
        tiny_model(copy=True, **options)
