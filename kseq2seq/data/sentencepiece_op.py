"""A SentencePiece model as an operation of tensorflow-text, without its faults."""

import hashlib
import tempfile
from functools import cache
from typing import Any

import sentencepiece
import tensorflow_text
from tensorflow_text.python.ops import sentencepiece_tokenizer


def graph_tokenizer(model: bytes) -> Any:
    """The `SentencepieceTokenizer` of a serialized model."""
    model += _idle_normalizer()
    tokenizer = tensorflow_text.SentencepieceTokenizer(model)
    tokenizer._model_resource = _NamedModel(model, None)
    return tokenizer


class _NamedModel(sentencepiece_tokenizer._SentencepieceModelResource):
    """A model that is named after its contents.

    A loaded SavedModel would give all unnamed models the same name, so that one tokenizer would do
    the work of both. In version 2.21, setting a random seed also frees every unnamed model.
    """

    def _create_resource(self) -> Any:
        name = hashlib.sha256(self._model).hexdigest()
        operations = sentencepiece_tokenizer.gen_sentencepiece_tokenizer
        return operations.sentencepiece_op(model=self._model, shared_name=name)


@cache
def _idle_normalizer() -> bytes:
    """A rule that changes nothing, in a form that can be appended to a SentencePiece model.

    The SentencePiece inside tensorflow-text logs a line whenever a model has no rule at all.
    """
    sentencepiece.set_min_log_level(2)
    with tempfile.NamedTemporaryFile("w") as rules:
        print("9\t20", file=rules, flush=True)  # A tab becomes a space, as it has already.
        usual = ("add_dummy_prefix", "escape_whitespaces", "remove_extra_whitespaces")
        options: Any = dict.fromkeys(usual, True)
        normalizer = sentencepiece.SentencePieceNormalizer(rule_tsv=rules.name, **options)
    return normalizer.serialized_model_proto()
