"""A model for LiteRT (TensorFlow Lite): `encode` and `step` over ids, and a program to run them."""

import base64
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from kseq2seq.data.batching import MAX_LENGTH
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.data.tokenizers import EOS, SOS, TOKENIZERS, UNK, Tokenizer
from kseq2seq.inference.graphs import LENGTH_SLACK, InferenceGraphs
from kseq2seq.layers.network import Network
from kseq2seq.search.constraints.rules import WellFormedOutput
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchOptions
from kseq2seq.text import pipeline

Tensors = dict[str, tf.Tensor]


def write_litert(graphs: InferenceGraphs, folder: Path, options: SearchOptions, int8: bool) -> None:
    """Writes the files that docs/export.md lists."""
    if len(graphs.members) > 1 or graphs.rankers:
        raise ValueError("`format=litert` does not apply to an Ensemble. Export one model.")
    [(network, length_ratio, _)] = graphs.members
    [source_tokenizer], target_tokenizer = (
        graphs.codec.source_tokenizers,
        graphs.codec.target_tokenizer,
    )
    rules = graphs.codec.exported_rules(options)
    with tempfile.TemporaryDirectory() as saved_model:
        module = tf.Module()
        module.weights_ = [weight.value for weight in network.weights]
        with network.computing_in("float32"):  # LiteRT has few operations for 16-bit floats.
            signatures = _signatures(network)
        tf.saved_model.save(module, saved_model, signatures)
        converter = tf.lite.TFLiteConverter.from_saved_model(saved_model)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        (folder / "model.tflite").write_bytes(converter.convert())
    description = {
        "unk": UNK,
        "sos": SOS,
        "eos": EOS,
        "max_source_length": MAX_LENGTH,
        "max_output_length": MAX_OUTPUT_LENGTH,
        "length_ratio": float(length_ratio.numpy()),
        "length_slack": LENGTH_SLACK,
        "source": _describe(source_tokenizer.untagged(), folder / "source.model"),
        "target": _describe(target_tokenizer, folder / "target.model"),
        "tags": source_tokenizer.tags if isinstance(source_tokenizer, TaggedTokenizer) else None,
        "placeholders": target_tokenizer.placeholder_ids if graphs.codec.placeholders else [],
        "rules": rules._asdict(),
    }
    (folder / "text.json").write_text(json.dumps(description), encoding="utf-8")
    well_formed = WellFormedOutput(graphs.codec.spelling, EOS, min_length=0)
    names = ("shows", "bans", "loose_bytes", "following", "room_needed")
    np.savez_compressed(
        folder / "rules.npz", **{name: getattr(well_formed, name).numpy() for name in names}
    )
    (folder / "translate.py").write_text(_program(), encoding="utf-8")
    requirements = "ai-edge-litert\nnumpy\n"
    if any(folder.glob("*.model")):
        requirements += "sentencepiece\n"
    (folder / "requirements.txt").write_text(requirements, encoding="utf-8")


def _program() -> str:
    """The runtime as one file: the text pipeline's source takes the place of its import."""
    runtime = Path(__file__).with_name("litert_runtime.py").read_text("utf-8")
    before, after = re.split(f"(?m)^from {pipeline.__name__} import .*\n", runtime)
    return before + Path(pipeline.__file__).read_text("utf-8") + after


def _signatures(network: Network) -> dict[str, Any]:
    """`encode` gives the tensors that `step` takes; `step` gives those of them that change.

    `step` takes any number of tokens and states, which are the beams of the one source.
    """
    layouts: list[Any] = []

    def encode(ids: tf.Tensor) -> Tensors:
        _, state, source = network.start(ids)
        layouts[:] = tf.nest.map_structure(tf.TensorSpec.from_tensor, (state, source))
        return _named("state", state) | _named("source", source)

    def step(token: tf.Tensor, **tensors: tf.Tensor) -> Tensors:
        state, source = (
            tf.nest.pack_sequence_as(layout, [tensors[name] for name in _named(kind, layout)])
            for kind, layout in zip(("state", "source"), layouts, strict=True)
        )
        log_probs, state, _ = network.stepper()(token, state, source)
        return {"log_probs": log_probs} | _named("state", state)

    ids, token = tf.TensorSpec([1, None], tf.int32), tf.TensorSpec([None], tf.int32)
    encoding = tf.function(encode, autograph=False).get_concrete_function(ids)
    specs = {
        name: tf.TensorSpec(
            [None if name.startswith("state") else 1, *output.shape[1:]], output.dtype, name
        )
        for name, output in encoding.structured_outputs.items()
    }
    stepping = tf.function(step, autograph=False).get_concrete_function(token, **specs)
    return {"encode": encoding, "step": stepping}


def _named(kind: str, nest: Any) -> Tensors:
    return {f"{kind}_{index}": x for index, x in enumerate(tf.nest.flatten(nest))}


def _describe(tokenizer: Tokenizer, model_file: Path) -> dict[str, Any]:
    config = tokenizer.get_config()
    kind = next((name for name, known in TOKENIZERS.items() if type(tokenizer) is known), "custom")
    if kind == "subword":
        model_file.write_bytes(base64.b64decode(config["model"]))
    options = {name: config[name] for name in ("lowercase", "normalization")}
    return {
        "kind": kind,
        **options,
        "only_case": tokenizer.only_case,
        "vocabulary": tokenizer.vocabulary,
    }
