"""The SavedModel: text in, text out, for a process that has only TensorFlow and its text ops."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from kseq2seq.inference.graphs import TEXTS, WORDING_SPECS, Decoding, Wording
from kseq2seq.search.options import WORDING, SearchOptions
from kseq2seq.search.step import IMPOSSIBLE
from kseq2seq.storage import make_folder


def write_saved_model(decoding: Decoding, path: Path, options: SearchOptions) -> None:
    """Writes the signatures `serving_default` (also `.serve`), `n_best`, `guided` and `encode`."""
    make_folder(path)
    shared = {name: tf.constant(rows) for name, rows in options.wording(None).items()}

    def search(n_best: int, text: tf.Tensor, own: Wording) -> dict[str, tf.Tensor]:
        count, (padded, own) = tf.size(text), tf.nest.map_structure(_not_empty, (text, own))
        wording = {name: tf.repeat(row, tf.size(padded), axis=0) for name, row in shared.items()}
        wording = _merged(wording, own, tf.size(padded))
        result = decoding.search(replace(options, n_best=n_best), padded, wording, options.bounds())
        blank = tf.equal(decoding.members[0].source_tokenizer.tokenize(text).row_lengths(), 0)
        blank_scores = tf.one_hot(0, n_best, 0.0, IMPOSSIBLE)
        return {
            "text": tf.where(blank[:, None], "", decoding.detokenize(result)[:count]),
            "score": tf.where(blank[:, None], blank_scores, result.scores[:count]),
        }

    def guided(text: tf.Tensor, *wording: tf.Tensor) -> dict[str, tf.Tensor]:
        own = dict(zip(specs, wording, strict=False))
        return {name: x[:, 0] for name, x in search(1, text, own).items()}

    def n_best(text: tf.Tensor) -> dict[str, tf.Tensor]:
        count = options.n_best if options.n_best > 1 else options.beam_size
        return search(1 if options.mbr_samples else count, text, {})

    def encode(text: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"embedding": decoding.encode(_not_empty(text))[: tf.size(text)]}

    specs = dict(WORDING_SPECS)
    if options.mbr_samples:
        del specs["required"]
    module = tf.Module()
    module.resources = _resources(decoding)
    module.serve, module.n_best, module.encode = (
        tf.function(function, [TEXTS], autograph=False)
        for function in (lambda text: guided(text), n_best, encode)
    )
    module.guided = tf.function(guided, [TEXTS, *specs.values()], autograph=False)
    signatures = {name: getattr(module, name) for name in ("n_best", "guided", "encode")}
    tf.saved_model.save(module, str(path), {"serving_default": module.serve, **signatures})


def _merged(shared: Wording, own: Wording, count: tf.Tensor) -> Wording:
    """A caller's phrases add to the export's, and a caller's prefix replaces the export's."""
    merged = dict(shared)
    for name, rows in own.items():
        sizes = tf.reshape(tf.strings.length(rows, "UTF8_CHAR"), [tf.shape(rows)[0], -1])
        sizes = tf.reduce_sum(sizes, axis=1)
        fits = tf.equal(tf.size(sizes), count) & tf.reduce_all(sizes <= WORDING[name])
        message = f"`{name}` needs one row for each text, of at most {WORDING[name]} characters."
        with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
            rows = tf.identity(rows)
        if name not in shared:
            merged[name] = rows
        elif name == "prefixes":
            merged[name] = tf.where(tf.equal(rows, ""), shared[name], rows)
        else:
            merged[name] = tf.concat([shared[name], rows], axis=1)
    return merged


def _not_empty(texts: tf.Tensor) -> tf.Tensor:
    """An empty batch gets one blank row, whose result is dropped."""
    padding = [[0, tf.maximum(0, 1 - size)] for size in tf.unstack(tf.shape(texts))]
    return tf.pad(texts, padding, constant_values="")


def _resources(decoding: Decoding) -> list[Any]:
    """The weights and vocabularies, without the optimizer's state."""
    resources = [decoding.target_tokenizer.resource]
    for network, tokenizer, length_ratio in decoding.members:
        resources += [tokenizer.resource, *(w.value for w in (*network.weights, length_ratio))]
    return resources
