"""The model that `train` starts from: a new one, or a saved one that is to be fine-tuned."""

from typing import Any

import keras
import numpy as np

from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.data.tokenizers import CharacterTokenizer, Tokenizer
from kseq2seq.layers.decoder import Decoder
from kseq2seq.layers.encoder import Encoder
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.text.tags import text_of
from kseq2seq.tool.runs.planning import Plan


def new_model(prepared: Plan) -> Seq2Seq:
    """An untrained model of the planned shape."""
    chosen = prepared.settings
    common: dict[str, Any] = {"units": chosen.units, "cell": chosen.cell, "dropout": chosen.dropout}
    common["dtype"] = "float32"
    attention = None if chosen.attention == "none" else chosen.attention
    return Seq2Seq(
        Encoder(num_layers=chosen.encoder_layers, bidirectional=chosen.bidirectional, **common),
        Decoder(num_layers=chosen.decoder_layers, attention=attention, **common),
        *prepared.tokenizers,
        embedding_dim=chosen.embedding_dim,
        reverse_source=chosen.reverse_source,
        copy=chosen.copy,
        placeholders=_placeholders(prepared.seen, *prepared.tokenizers)
        if chosen.placeholders
        else None,
        made_up=chosen.made_up,
        subword_dropout=chosen.subword_dropout,
        swapped=chosen.swapped,
        label_smoothing=chosen.label_smoothing,
        max_training_length=chosen.max_training_length,
        seed=chosen.seed,
        dtype="float32",
    )


def another_model(model: Seq2Seq, kind: type[Seq2Seq], plan: Plan) -> Seq2Seq:
    """An untrained model with this one's shape and vocabularies."""
    return kind.from_config(model.get_config() | {"seed": plan.settings.seed})


def reverse_model(model: Seq2Seq, swapped: Plan) -> Seq2Seq:
    """A model for the other direction. For sentences, it starts with this one's embeddings."""
    keras.utils.set_random_seed(swapped.settings.seed)
    config: dict[str, Any] = model.get_config() | {
        "observed": None,
        "frozen": [],
        "subword_dropout": 0.0,
        "swapped": 0.0,
    }
    source, target = config["source_tokenizer"], config["target_tokenizer"]
    if target:  # Otherwise one tokenizer serves both sides.
        config |= {"source_tokenizer": target, "target_tokenizer": source}
    if model.placeholders:
        passed = _placeholders(swapped.sample, model.target_tokenizer, model.source_tokenizer)
        config["placeholders"] = passed.get_config()
    reverse = Seq2Seq.from_config(config)
    if not swapped.has_words:
        reverse.source_embedding.set_weights(model.target_embedding.get_weights())
        reverse.target_embedding.set_weights(model.source_embedding.get_weights())
    return reverse


def _placeholders(corpus: Corpus, source: Tokenizer, target: Tokenizer) -> Placeholders:
    if isinstance(target, CharacterTokenizer):
        return Placeholders.for_letters(target)
    if isinstance(source, TaggedTokenizer):
        corpus = Corpus(map(text_of, corpus.sources), corpus.targets)
    return Placeholders.for_names(corpus)


def with_new_tokens(model: Seq2Seq, corpus: Corpus) -> Seq2Seq:
    """The model, with the corpus's unseen words, characters and tags added to its vocabularies.

    The old tokens keep their vectors, and the new ones start at random. Names that the corpus
    teaches are no longer hidden behind placeholders.
    """
    old_source, target = model.source_tokenizer, model.target_tokenizer
    has_tags, is_shared = isinstance(old_source, TaggedTokenizer), old_source.untagged() is target
    texts = [text_of(source, has_tags) for source in corpus.sources]
    source = old_source.untagged().extended(texts + corpus.targets * is_shared)
    target = source if is_shared else target.extended(corpus.targets)
    if isinstance(old_source, TaggedTokenizer):
        source = old_source.with_tags_of(corpus.sources, source)
    if source is old_source and target is model.target_tokenizer and not model.placeholders:
        return model

    config = model.get_config()
    config["source_tokenizer"] = keras.saving.serialize_keras_object(source)
    config["target_tokenizer"] = None if is_shared else keras.saving.serialize_keras_object(target)
    if model.placeholders and isinstance(target, CharacterTokenizer):
        config["placeholders"]["spans"] = Placeholders.for_letters(target).spans
    elif model.placeholders:
        untagged = Corpus(texts, corpus.targets)
        config["placeholders"] = model.placeholders.also_knowing(untagged).get_config()
    larger = type(model).from_config(config)
    for old, new in zip(model.weights, larger.weights, strict=True):
        values, places = np.array(new.numpy()), tuple(map(slice, old.shape))
        if old is model.source_embedding.embeddings:  # The tags move up behind the new tokens.
            rows, text_size = np.arange(old.shape[0]), old_source.untagged().vocabulary_size
            places = (rows + (rows >= text_size) * (source.untagged().vocabulary_size - text_size),)
        values[places] = old.numpy()
        new.assign(values)
    return larger


def load_vectors(model: Seq2Seq, name: str) -> str:
    """Starts each table of token vectors from pretrained ones, and says how many were found."""
    is_shared = model.source_embedding is model.target_embedding
    shares = []
    for side in ("source",) if is_shared else ("source", "target"):
        tokenizer = getattr(model, f"{side}_tokenizer").untagged()
        texts = tokenizer.vocabulary_size - tokenizer.first_text_id - len(tokenizer.placeholder_ids)
        share = model.load_embeddings(name, side=side) / texts
        shares.append(f"{share:.0%} of the {'tokens' if is_shared else f'{side} tokens'}")
    return f"{name} has vectors for {' and '.join(shares)}."
