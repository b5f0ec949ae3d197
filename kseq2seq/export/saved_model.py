"""The SavedModel: the inference graphs, wrapped in the tokenizers so that they take text."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.data.batching import MAX_LENGTH
from kseq2seq.data.placeholders import restore
from kseq2seq.data.tokenizers import EOS, PAD, Tokenizer
from kseq2seq.inference.graphs import InferenceGraphs, SearchInputs, SourceIds
from kseq2seq.search.options import MAX_CHARACTERS, Constraints, SearchOptions
from kseq2seq.search.step import IMPOSSIBLE

Tensors = dict[str, tf.Tensor]

_TEXT = tf.TensorSpec([None], tf.string, name="text")
_CONSTRAINTS = Constraints(
    prefixes=tf.TensorSpec([None], tf.string, name="prefixes"),
    required=tf.TensorSpec([None, None], tf.string, name="required"),
    banned=tf.TensorSpec([None, None], tf.string, name="banned"),
)


def write_saved_model(graphs: InferenceGraphs, path: Path, options: SearchOptions) -> None:
    """Writes the signatures `serving_default` (also `.serve`), `n_best`, `guided` and `encode`."""
    reason = "a SavedModel takes one sentence in each text. Split paragraphs before calling it."
    checks.reject_if_given(reason, split_sentences=options.split_sentences or None)
    graphs.codec.check(options.constraints(None))
    # Samples cannot promise a phrase.
    accepted = _CONSTRAINTS._replace(required=None) if options.mbr_samples else _CONSTRAINTS

    def guided(text: tf.Tensor, *tables: tf.Tensor) -> Tensors:
        callers = Constraints(**dict(zip(accepted.given(), tables, strict=False)))
        found = _search(graphs, replace(options, n_best=1), text, callers)
        return {name: x[:, 0] for name, x in found.items()}

    def n_best(text: tf.Tensor) -> Tensors:
        count = options.n_best if options.n_best > 1 else options.beam_size
        count = 1 if options.mbr_samples else count
        return _search(graphs, replace(options, n_best=count), text, Constraints())

    def encode(text: tf.Tensor) -> Tensors:
        return {"embedding": graphs.encode(_source_ids(graphs, _not_empty(text)))[: tf.size(text)]}

    module = tf.Module()
    module.resources = _resources(graphs)
    module.serve = tf.function(lambda text: guided(text), [_TEXT], autograph=False)
    module.n_best = tf.function(n_best, [_TEXT], autograph=False)
    module.encode = tf.function(encode, [_TEXT], autograph=False)
    module.guided = tf.function(guided, [_TEXT, *accepted.given().values()], autograph=False)
    signatures = {name: getattr(module, name) for name in ("n_best", "guided", "encode")}
    tf.saved_model.save(module, str(path), {"serving_default": module.serve, **signatures})


def _search(
    graphs: InferenceGraphs, options: SearchOptions, text: tf.Tensor, callers: Constraints
) -> Tensors:
    """`[batch, n_best]` texts and scores. A blank text gives a blank output with score 0."""
    padded = _not_empty(text)
    exported = options.constraints(None).map(lambda row: tf.repeat(row, tf.size(padded), axis=0))
    constraints = _merged(exported, callers.map(_not_empty), tf.size(padded))
    sources, glossary = _source_ids(graphs, padded), graphs.codec.glossary(options.glossary)
    if graphs.codec.placeholders is not None:
        if glossary is not None:
            padded = _if_unconstrained(padded, constraints)
        with tf.control_dependencies(sources):  # A text that is too long is refused first.
            hidden = graphs.codec.hide(constraints, tf.identity(padded), glossary)
        sources = _source_ids(graphs, hidden.texts, limit=2 * MAX_LENGTH)
    inputs = SearchInputs(
        sources=sources,
        constraints=graphs.codec.constraint_ids(constraints),
        min_length=options.min_length,
        max_length=options.max_length or 0,
    )
    result = graphs.search(options, inputs)
    is_blank = tf.equal(inputs.sources[0][:, :1], EOS)
    texts = tf.where(is_blank, "", graphs.codec.hypothesis_texts(result.ids))
    if graphs.codec.placeholders is not None:
        originals = tf.repeat(hidden.originals, options.n_best, axis=0)
        texts = tf.reshape(restore(tf.reshape(texts, [-1]), originals), [-1, options.n_best])
    scores = tf.where(is_blank, tf.one_hot(0, options.n_best, 0.0, IMPOSSIBLE), result.scores)
    return {"text": texts[: tf.size(text)], "score": scores[: tf.size(text)]}


def _source_ids(graphs: InferenceGraphs, texts: tf.Tensor, limit: int = MAX_LENGTH) -> SourceIds:
    return tuple(_padded_ids(each, texts, limit) for each in graphs.codec.source_tokenizers)


def _if_unconstrained(texts: tf.Tensor, constraints: Constraints) -> tf.Tensor:
    """`texts`, after a check that no caller gives constraints to an export with a glossary."""
    are_blank = [tf.reduce_all(tf.equal(table, "")) for table in constraints.given().values()]
    message = (
        "`prefixes`, `required` and `banned` cannot see the terms of this export's `glossary`."
    )
    with tf.control_dependencies(
        [tf.debugging.Assert(is_blank, [message]) for is_blank in are_blank]
    ):
        return tf.identity(texts)


def _padded_ids(tokenizer: Tokenizer, texts: tf.Tensor, limit: int) -> tf.Tensor:
    ids = tokenizer.tokenize(texts)
    is_short = tf.reduce_all(ids.row_lengths() <= limit)
    message = f"A text is longer than the limit of {MAX_LENGTH} tokens. Split it into sentences."
    with tf.control_dependencies([tf.debugging.Assert(is_short, [message])]):
        return tf.concat([ids, tf.fill([ids.nrows(), 1], EOS)], axis=1).to_tensor(PAD)


def _merged(exported: Constraints, callers: Constraints, count: tf.Tensor) -> Constraints:
    """A caller's phrases add to the export's, and a caller's prefix replaces the export's."""
    merged = exported.given()
    for name, rows in callers.given().items():
        limit = getattr(MAX_CHARACTERS, name)
        sizes = tf.reshape(tf.strings.length(rows, "UTF8_CHAR"), [tf.shape(rows)[0], -1])
        sizes = tf.reduce_sum(sizes, axis=1)
        fits = tf.equal(tf.size(sizes), count) & tf.reduce_all(sizes <= limit)
        message = f"`{name}` needs one row for each text, of at most {limit} characters."
        with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
            rows = tf.identity(rows)
        if name not in merged:
            merged[name] = rows
        elif name == "prefixes":
            merged[name] = tf.where(tf.equal(rows, ""), merged[name], rows)
        else:
            merged[name] = tf.concat([merged[name], rows], axis=1)
    return Constraints(**merged)


def _not_empty(texts: tf.Tensor) -> tf.Tensor:
    """An empty batch gets one blank row, whose result is dropped."""
    padding = [[0, tf.maximum(0, 1 - size)] for size in tf.unstack(tf.shape(texts))]
    return tf.pad(texts, padding, constant_values="")


def _resources(graphs: InferenceGraphs) -> list[Any]:
    """The vocabularies and weights, without the optimizer's state."""
    codec = graphs.codec
    owners: list[Any] = [
        codec.target_tokenizer,
        *codec.source_tokenizers,
        *filter(None, [codec.placeholders]),
    ]
    weights = [
        w for member in graphs.members for w in (*member.network.weights, member.length_ratio)
    ]
    return [owner.resource for owner in owners] + [weight.value for weight in weights]
