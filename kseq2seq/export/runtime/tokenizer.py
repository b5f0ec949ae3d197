"""The built-in tokenizers, without TensorFlow."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SPECIAL_TOKENS = 4


class Tokenizer:
    """One side's text to ids and back."""

    def __init__(self, config: dict[str, Any], unk: int, model_file: Path) -> None:
        self.config, self.unk, self.vocabulary = config, unk, config["vocabulary"]
        if config["kind"] == "subword":
            from sentencepiece import SentencePieceProcessor

            self.pieces = SentencePieceProcessor(str(model_file))
        elif config["kind"] == "custom":
            raise ValueError("This model has a tokenizer of its own, which translate.py lacks.")
        else:
            self.id_of = {t: i for i, t in enumerate(self.vocabulary) if i >= SPECIAL_TOKENS}

    def encode(self, text: str) -> list[int]:
        """The ids of a text."""
        config = self.config
        text = clean(text.lower() if config["lowercase"] else text, config["normalization"])
        if config["kind"] == "subword":
            return self.pieces.encode(text)
        text = {"lower": text.lower(), "upper": text.upper()}.get(config["only_case"], text)
        tokens = text.split() if config["kind"] == "word" else text
        return [self.id_of.get(token, self.unk) for token in tokens]

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids."""
        if self.config["kind"] == "subword":
            text = self.pieces.decode(list(ids))
        else:
            text = (" " * (self.config["kind"] == "word")).join([self.vocabulary[i] for i in ids])
        return clean(text, self.config["normalization"] and "NFC")


def clean(text: str, normalization: Any) -> str:
    """In this normal form, if any, and with single spaces."""
    text = unicodedata.normalize(normalization, text) if normalization else text
    return " ".join(text.replace("\0", " ").split())
