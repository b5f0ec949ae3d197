"""Text to ids and back in plain Python. `data/tokenizers.py` does the same inside a graph."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kseq2seq.text.pipeline import PLACEHOLDERS
from kseq2seq.text.tags import tags_of, text_of

PAD, UNK, SOS, EOS = range(4)
SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>")

BYTE_IDS = range(len(SPECIAL_TOKENS), len(SPECIAL_TOKENS) + 256)
"""Among subwords, the id of each byte. Bytes spell a character that the vocabulary lacks."""


@dataclass(frozen=True, eq=False)
class PlainTokenizer:
    """A trained tokenizer as plain data. A Keras `Tokenizer` gives its own as `plain`."""

    kind: str
    """`"subword"`, `"word"` or `"character"`."""

    vocabulary: list[str]
    """The tokens of text, in the order of their ids."""

    lowercase: bool
    normalization: Any
    only_case: str | None

    model: bytes = b""
    """For subwords, the SentencePiece model."""

    tags: Sequence[str] = ()
    """Their ids follow those of the vocabulary."""

    @property
    def has_tags(self) -> bool:
        """Whether a source is a text, a tab, and tags."""
        return bool(self.tags)

    @property
    def first_text_id(self) -> int:
        """The tokens before it have names, such as `<unk>` or the byte `<0x41>`, for their text."""
        return BYTE_IDS.stop if self.kind == "subword" else len(SPECIAL_TOKENS)

    @property
    def placeholder_ids(self) -> list[int]:
        """The ids of `PLACEHOLDERS`. Empty if the vocabulary lacks any of them."""
        ids = [self._id_of[token] for token in PLACEHOLDERS if token in self._id_of]
        return ids if len(ids) == len(PLACEHOLDERS) else []

    def to_ids(self, texts: list[str]) -> list[np.ndarray]:
        """The ids of each text, without sos or eos, and then those of its known tags."""
        rows = []
        for source in texts:
            text, tags = text_of(source, bool(self.tags)), self.tags_of(source)
            ids = self._split(self.normalize(text))
            if ids and tags:  # A blank text stays blank.
                ids += sorted(self._id_of_tag[tag] for tag in tags if tag in self._id_of_tag)
            rows.append(np.array(ids, np.int32))
        return rows

    def to_texts(self, rows: Iterable[np.ndarray]) -> list[str]:
        """The text of each row of ids. Pad, sos and eos are left out."""
        texts = []
        for row in rows:
            ids = [index for index in row.tolist() if index > EOS or index == UNK]
            if self.kind == "subword":
                text = self._pieces.decode(ids)
            else:
                text = (" " if self.kind == "word" else "").join(self.to_tokens(ids))
            texts.append(_cleaned(text, self.normalization and "NFC"))
        return texts

    def to_tokens(self, ids: Iterable[int]) -> list[str]:
        """The token that each id stands for. A tag stands in brackets."""
        return [self._tokens[index] for index in ids]

    def normalize(self, text: str) -> str:
        """A text as it is just before it is split."""
        text = text.encode(errors="replace").decode()
        return _cleaned(text.lower() if self.lowercase else text, self.normalization)

    def unseen_tokens(self, texts: list[str]) -> list[list[str]]:
        """For each text, its words or characters that the vocabulary lacks. Subwords lack none."""
        if self.kind not in ("word", "character"):
            return [[] for _ in texts]
        rows = (self._tokens_of(self.normalize(text_of(text, bool(self.tags)))) for text in texts)
        return [[token for token in row if token not in self._id_of] for row in rows]

    def tags_of(self, source: str) -> list[str]:
        """The tags that a source gives, known or not."""
        return tags_of(source) if self.tags else []

    def _split(self, text: str) -> list[int]:
        if self.kind == "subword":
            return self._pieces.encode(text)
        if self.only_case:
            text = text.lower() if self.only_case == "lower" else text.upper()
        return [self._id_of.get(token, UNK) for token in self._tokens_of(text)]

    def _tokens_of(self, text: str) -> Sequence[str]:
        return text.split() if self.kind == "word" else text

    @cached_property
    def _tokens(self) -> list[str]:
        return [*self.vocabulary, *(f"[{tag}]" for tag in self.tags)]

    @cached_property
    def _id_of(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary) if index > EOS}

    @cached_property
    def _id_of_tag(self) -> dict[str, int]:
        return {tag: index for index, tag in enumerate(self.tags, len(self.vocabulary))}

    @cached_property
    def _pieces(self) -> Any:
        from sentencepiece import SentencePieceProcessor  # An export of words does without it.

        return SentencePieceProcessor(model_proto=self.model)


def _cleaned(text: str, normalization: Any) -> str:
    """The text in this normal form, if any, and with single spaces."""
    text = unicodedata.normalize(normalization, text) if normalization else text
    return " ".join(text.replace("\0", " ").split())
