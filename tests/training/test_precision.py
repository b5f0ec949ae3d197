import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from toys import FEW, tiny_model

import kseq2seq as ks
from kseq2seq.data.batching import Batch
from kseq2seq.layers.matmul import matmul, transposed
from kseq2seq.training import precision


@pytest.mark.parametrize("leading", [(5,), (3, 4)])
def test_a_bfloat16_product_and_its_gradients_equal_the_plain_ones(leading):
    """Small whole numbers, which bfloat16 holds exactly."""
    draw = np.random.default_rng(0)
    x, table, upstream = (draw.integers(-2, 3, s) for s in ((*leading, 6), (7, 6), (*leading, 7)))
    operands = [tf.cast(x, tf.bfloat16), tf.cast(table, tf.bfloat16)]
    with tf.GradientTape() as tape:
        tape.watch(operands)
        result = matmul(operands[0], transposed(operands[1]))
    found = [result, *tape.gradient(result, operands, tf.cast(upstream, tf.bfloat16))]
    expected = [x @ table.T, upstream @ table, upstream.reshape(-1, 7).T @ x.reshape(-1, 6)]
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(tf.cast(one, tf.int32), other)


@pytest.mark.parametrize("options", [{"copy": True}, {"decoder": {"attention": "bahdanau"}}])
def test_bfloat16_steps_follow_float32_ones_and_leave_the_model_float32(options, tmp_path):
    updates = []
    for name in ("float32", "mixed_bfloat16"):
        keras.utils.set_random_seed(0)
        model = tiny_model(**options)
        before = np.concatenate([w.numpy().ravel() for w in model.trainable_weights])
        model.compile(keras.optimizers.SGD(1.0), precision=name, run_eagerly=True)
        model.fit(FEW, verbose=0)
        after = np.concatenate([w.numpy().ravel() for w in model.trainable_weights])
        updates.append(after - before)
    error = np.linalg.norm(updates[1] - updates[0]) / np.linalg.norm(updates[0])
    assert 1e-4 < error < 0.05
    assert {layer.compute_dtype for layer in model._flatten_layers()} == {"float32"}
    model.save(tmp_path / "model.keras")
    assert ks.load(tmp_path).precision == "mixed_bfloat16"


@pytest.mark.parametrize(
    ("flags", "xla", "expected"),
    [
        ("avx2 avx512_bf16", True, "mixed_bfloat16"),
        ("avx2", True, None),
        ("avx512_bf16", False, None),
    ],
)
def test_auto_takes_bfloat16_only_where_it_is_fast(flags, xla, expected, write, monkeypatch):
    monkeypatch.setattr(precision, "_CPU_INFO", write("cpuinfo", f"flags : {flags}\n"))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    assert precision.training_policy("auto", xla) == expected


@pytest.mark.skipif(not precision.gains_from_bfloat16(), reason="needs bfloat16 instructions")
def test_xla_gives_every_weight_product_to_its_bfloat16_kernels():
    """Otherwise it computes one in float32, or in a loop that is eighty times as slow."""
    words = ks.WordTokenizer([f"w{i}" for i in range(500)])
    model = tiny_model(units=128, embedding_dim=128, tokenizer=words)
    model.compile(precision="auto")
    ids = tf.ones([64, 4], tf.int32)
    step = tf.function(model._gradients, jit_compile=True)
    program = step.experimental_get_compiler_ir(Batch((ids, ids), ids), 1.0, None)("optimized_hlo")
    products = [
        (block.startswith("%fused"), kind)
        for block in program.split("\n\n")
        for kind in re.findall(r"= (\w+)\[\d+,\d+\]\S* dot\(", block)
    ]
    assert len(products) > 30
    assert set(products) == {(True, "bf16")}
