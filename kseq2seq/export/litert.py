"""A network for LiteRT, formerly TensorFlow Lite: `model.tflite`, with `encode` and `step`."""

import tempfile
from pathlib import Path

import tensorflow as tf

from kseq2seq.export.signatures import Signatures, Tensors
from kseq2seq.layers.network import Network


def write_litert_graphs(network: Network, folder: Path, int8: bool) -> None:
    """Writes the file. It takes one source at a time, with any number of prefixes."""
    signatures = Signatures(network, batch_size=1)

    def step(**inputs: tf.Tensor) -> Tensors:
        return {name: x for name, x in signatures.step(**inputs).items() if name != "attention"}

    encoding, stepping = (tf.function(f, autograph=False) for f in (signatures.encode, step))
    with network.computing_in("float32"):  # LiteRT has few operations for 16-bit floats.
        traced = {
            "encode": encoding.get_concrete_function(**signatures.encode_inputs()),
            "step": stepping.get_concrete_function(**signatures.step_inputs()),
        }
    with tempfile.TemporaryDirectory() as saved_model:
        module = tf.Module()
        module.weights_ = [weight.value for weight in network.weights]
        tf.saved_model.save(module, saved_model, traced)
        converter = tf.lite.TFLiteConverter.from_saved_model(saved_model)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        (folder / "model.tflite").write_bytes(converter.convert())
