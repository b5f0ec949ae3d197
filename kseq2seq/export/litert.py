"""The networks for LiteRT, formerly TensorFlow Lite: `model.tflite`, with `encode` and `step`."""

import tempfile
from functools import partial
from pathlib import Path

import tensorflow as tf

from kseq2seq.export.signatures import Signatures, Tensors


def write_litert_graphs(groups: dict[str, Signatures], folder: Path, int8: bool) -> None:
    """Writes the file. It takes one source at a time, with any number of prefixes."""
    traced, module = {}, tf.Module()
    for prefix, group in groups.items():
        encoding = tf.function(group.encode, autograph=False)
        traced[f"{prefix}encode"] = encoding.get_concrete_function(**group.encode_inputs(1))
        # A program may hand all of `step`'s outputs back to it, so only `attend` has the attention.
        attending = tf.function(group.step, autograph=False)
        stepping = tf.function(partial(_without_attention, group), autograph=False)
        traced[f"{prefix}step"] = stepping.get_concrete_function(**group.step_inputs())
        if not prefix and group.has_attention:
            traced["attend"] = attending.get_concrete_function(**group.step_inputs())
    module.weights_ = [weight.value for group in groups.values() for weight in group.weights]
    with tempfile.TemporaryDirectory() as saved_model:
        tf.saved_model.save(module, saved_model, traced)
        converter = tf.lite.TFLiteConverter.from_saved_model(saved_model)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        (folder / "model.tflite").write_bytes(converter.convert())


def _without_attention(group: Signatures, **inputs: tf.Tensor) -> Tensors:
    return {name: x for name, x in group.step(**inputs).items() if name != "attention"}
