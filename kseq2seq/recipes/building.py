"""The model that `train` starts from: a new one, or a saved one that is to be fine-tuned."""

from typing import Any

import keras
import numpy as np

from kseq2seq.data.corpus import Corpus
from kseq2seq.data.tokenizers import SPECIAL_TOKENS, SubwordTokenizer, Tokenizer
from kseq2seq.layers.decoder import Decoder
from kseq2seq.layers.encoder import Encoder
from kseq2seq.model import Seq2Seq
from kseq2seq.recipes.planning import Plan


def new_model(prepared: Plan) -> Seq2Seq:
    """An untrained model of the planned shape."""
    chosen = prepared.settings
    common = {"units": chosen.units, "cell": chosen.cell, "dropout": chosen.dropout}
    common["dtype"] = "float32"
    attention = None if chosen.attention == "none" else chosen.attention
    return Seq2Seq(
        Encoder(num_layers=chosen.encoder_layers, bidirectional=chosen.bidirectional, **common),
        Decoder(num_layers=chosen.decoder_layers, attention=attention, **common),
        *prepared.tokenizers,
        embedding_dim=chosen.embedding_dim,
        reverse_source=chosen.reverse_source,
        copy=chosen.copy,
        label_smoothing=chosen.label_smoothing,
        max_training_length=chosen.max_training_length,
        seed=chosen.seed,
        dtype="float32",
    )


def with_new_tokens(model: Seq2Seq, corpus: Corpus) -> Seq2Seq:
    """The model, with the corpus's unseen words or characters added to its vocabularies.

    The old tokens keep their ids and their vectors, and the new ones start at random.
    """
    source, target = model.source_tokenizer, model.target_tokenizer
    grown: dict[str, Tokenizer]
    if source is target:
        grown = {"source_tokenizer": source.extended(corpus.sources + corpus.targets)}
    else:
        grown = {
            "source_tokenizer": source.extended(corpus.sources),
            "target_tokenizer": target.extended(corpus.targets),
        }
    if all(tokenizer is getattr(model, name) for name, tokenizer in grown.items()):
        return model
    configs: Any = {name: keras.saving.serialize_keras_object(x) for name, x in grown.items()}
    larger = Seq2Seq.from_config(model.get_config() | configs)
    for old, new in zip(model.weights, larger.weights, strict=True):
        values = np.array(new.numpy())
        values[tuple(map(slice, old.shape))] = old.numpy()
        new.assign(values)
    return larger


def load_vectors(model: Seq2Seq, name: str) -> str:
    """Starts each table of token vectors from pretrained ones, and says how many were found."""
    is_shared = model.source_embedding is model.target_embedding
    shares = []
    for side in ("source",) if is_shared else ("source", "target"):
        tokenizer = getattr(model, f"{side}_tokenizer")
        texts = tokenizer.vocabulary_size - len(SPECIAL_TOKENS)
        texts -= 256 * isinstance(tokenizer, SubwordTokenizer)  # Bytes have no text to look up.
        share = model.load_embeddings(name, side=side) / texts
        shares.append(f"{share:.0%} of the {'' if is_shared else side + ' '}tokens")
    return f"{name} has vectors for {' and '.join(shares)}."
