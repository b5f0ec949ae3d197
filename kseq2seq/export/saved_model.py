"""The SavedModel: the inference graphs, wrapped in the tokenizers so that they take text."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.data.tokenizers import EOS, PAD, Tokenizer, as_strings
from kseq2seq.engines.graphs import SearchInputs, SourceIds
from kseq2seq.engines.keras_translator import KerasTranslator
from kseq2seq.export.graph_ranking import RankedSearch
from kseq2seq.export.graph_text import TOO_LONG, GraphPipeline, Segments, checked, joined
from kseq2seq.search.options import MAX_CHARACTERS, Constraints, SearchOptions
from kseq2seq.search.step import IMPOSSIBLE
from kseq2seq.translator.obeying import check_constraints

Tensors = dict[str, tf.Tensor]

_TEXT = tf.TensorSpec([None], tf.string, name="text")
_CONSTRAINTS = Constraints(
    prefixes=tf.TensorSpec([None], tf.string, name="prefixes"),
    required=tf.TensorSpec([None, None], tf.string, name="required"),
    banned=tf.TensorSpec([None, None], tf.string, name="banned"),
)


def write_saved_model(translator: KerasTranslator, path: Path, options: SearchOptions) -> None:
    """Writes the signatures `serving_default` (also `.serve`), `n_best`, `guided` and `encode`."""
    pipeline = GraphPipeline(
        translator.memory.exported_rules(options), translator.target_tokenizer.lowercase
    )
    search = RankedSearch(translator.graphs, translator.word_list)
    check_constraints(translator.target_tokenizer, options.constraints(None))
    # Samples cannot promise a phrase.
    accepted = _CONSTRAINTS._replace(required=None) if options.mbr_samples else _CONSTRAINTS

    def guided(text: tf.Tensor, *tables: tf.Tensor) -> Tensors:
        callers = Constraints(**dict(zip(accepted.given(), tables, strict=False)))
        found = _search(translator, search, pipeline, replace(options, n_best=1), text, callers)
        return {name: x[:, 0] for name, x in found.items()}

    def n_best(text: tf.Tensor) -> Tensors:
        count = options.n_best if options.n_best > 1 else options.beam_size
        count = 1 if options.mbr_samples else count
        return _search(
            translator, search, pipeline, replace(options, n_best=count), text, Constraints()
        )

    def encode(text: tf.Tensor) -> Tensors:
        sources = _source_ids(translator, pipeline.whole(_not_empty(text)))
        return {"embedding": translator.graphs.encode(sources)[: tf.size(text)]}

    module = tf.Module()
    module.resources = _resources(translator) + search.tables + pipeline.tables
    module.serve = tf.function(lambda text: guided(text), [_TEXT], autograph=False)
    module.n_best = tf.function(n_best, [_TEXT], autograph=False)
    module.encode = tf.function(encode, [_TEXT], autograph=False)
    module.guided = tf.function(guided, [_TEXT, *accepted.given().values()], autograph=False)
    signatures = {name: getattr(module, name) for name in ("n_best", "guided", "encode")}
    tf.saved_model.save(module, str(path), {"serving_default": module.serve, **signatures})


def run_saved_model(path: Path, texts: list[str]) -> list[str]:
    """The outputs of a SavedModel, as a user who loads it gets them."""
    served = tf.saved_model.load(str(path))
    return [text.decode() for text in served.serve(as_strings(texts))["text"].numpy()]


def _search(
    translator: KerasTranslator,
    search: RankedSearch,
    pipeline: GraphPipeline,
    options: SearchOptions,
    text: tf.Tensor,
    callers: Constraints,
) -> Tensors:
    """`[batch, n_best]` texts and scores. A text with nothing to translate has the score 0."""
    texts = _not_empty(text)
    exported = options.constraints(None).map(lambda row: tf.repeat(row, tf.size(texts), axis=0))
    constraints = _merged(exported, callers.map(_not_empty), tf.size(texts))
    banned = constraints.banned
    phrases = None if banned is None else translator.graphs.spelling.phrases(banned)
    segments = _segments(pipeline, texts, constraints._replace(banned=None), phrases)
    constraints = constraints.map(lambda table: tf.gather(table, segments.owners))
    inputs = SearchInputs(
        sources=_source_ids(translator, segments.text),
        constraints=translator.graphs.constraint_ids(constraints),
        min_length=options.min_length,
        max_length=options.max_length or 0,
    )
    result = search(options, inputs)  # [segments, n_best, …]

    # A text's nth output joins the nth of each segment, or its last if it has fewer.
    is_blank = tf.equal(inputs.sources[0][:, :1], EOS)
    counts = tf.math.count_nonzero(result.lengths, 1, keepdims=True, dtype=tf.int32)
    ranks = tf.range(options.n_best)
    chosen = tf.minimum(ranks, tf.maximum(counts - 1, 0))
    answers = tf.math.count_nonzero(segments.answers, 1, keepdims=True, dtype=tf.int32)
    counts = tf.where(is_blank, tf.maximum(answers, 1), counts)
    ids, lengths, scores = (tf.gather(part, chosen, batch_dims=1) for part in result)
    outputs = tf.where(is_blank, "", translator.graphs.to_texts(ids))
    outputs = tf.map_fn(
        lambda rank: joined(segments, pipeline.restore(segments, outputs[:, rank]), rank),
        ranks,
        fn_output_signature=tf.string,
    )
    weights = tf.cast(tf.where(is_blank, 0, lengths), tf.float32)
    scores = tf.math.divide_no_nan(
        tf.math.segment_sum(tf.math.multiply_no_nan(scores, weights), segments.owners),
        tf.math.segment_sum(weights, segments.owners),
    )
    exists = ranks < tf.math.segment_max(counts, segments.owners)
    exists &= tf.math.segment_min(counts, segments.owners) > 0
    return {
        "text": tf.where(exists, tf.transpose(outputs), "")[: tf.size(text)],
        "score": tf.where(exists, scores, IMPOSSIBLE)[: tf.size(text)],
    }


def _segments(
    pipeline: GraphPipeline, texts: tf.Tensor, constraints: Constraints, banned: tf.Tensor | None
) -> Segments:
    """A text with a prefix or a required phrase is one segment, in which nothing is protected."""
    is_free = tf.fill(tf.shape(texts), True)
    for table in constraints.given().values():
        is_free &= tf.reduce_all(tf.equal(tf.reshape(table, [tf.size(texts), -1]), ""), axis=1)
    if pipeline.rules.glossary:
        message = "`prefixes` and `required` cannot see the terms of this export's `glossary`."
        texts = checked(texts, tf.reduce_all(is_free), message)
    segments = pipeline.segments(tf.where(is_free, texts, ""), banned)
    wholes = tf.where(is_free, "", pipeline.whole(texts))
    return segments._replace(text=segments.text + tf.gather(wholes, segments.owners))


def _source_ids(translator: KerasTranslator, texts: tf.Tensor) -> SourceIds:
    return tuple(_padded_ids(each.source_tokenizer, texts) for each in translator.engine.members)


def _padded_ids(tokenizer: Tokenizer, texts: tf.Tensor) -> tf.Tensor:
    ids = tokenizer.tokenize(texts)
    fit = tf.reduce_all(ids.row_lengths() <= MAX_LENGTH)
    ends = checked(tf.fill([ids.nrows(), 1], EOS), fit, TOO_LONG)
    return tf.concat([ids, ends], axis=1).to_tensor(PAD)


def _merged(exported: Constraints, callers: Constraints, count: tf.Tensor) -> Constraints:
    """A caller's phrases add to the export's, and a caller's prefix replaces the export's."""
    merged = exported.given()
    for name, rows in callers.given().items():
        limit = getattr(MAX_CHARACTERS, name)
        sizes = tf.reshape(tf.strings.length(rows, "UTF8_CHAR"), [tf.shape(rows)[0], -1])
        sizes = tf.reduce_sum(sizes, axis=1)
        fits = tf.equal(tf.size(sizes), count) & tf.reduce_all(sizes <= limit)
        message = f"`{name}` needs one row for each text, of at most {limit} characters."
        rows = checked(rows, fits, message)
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


def _resources(translator: KerasTranslator) -> list[Any]:
    """The vocabularies and weights, without the optimizer's state."""
    members = translator.engine.members
    tokenizers = [members[0].target_tokenizer, *(each.source_tokenizer for each in members)]
    weights = [w.value for each in members for w in (*each.network.weights, each.length_ratio)]
    return [tokenizer.resource for tokenizer in tokenizers] + weights
