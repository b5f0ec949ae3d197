"""Text to ids and back, inside the TensorFlow graph."""

import base64
import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from kseq2seq.common.startup import start_tensorflow

import keras
import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text

from kseq2seq.common import checks
from kseq2seq.data.privacy import without_rare_pieces
from kseq2seq.data.sentencepiece_op import graph_tokenizer
from kseq2seq.text.pipeline import PLACEHOLDERS
from kseq2seq.text.tokenizer import BYTE_IDS, EOS, PAD, SOS, SPECIAL_TOKENS, UNK, PlainTokenizer

MAX_VOCABULARY_SIZE = 250_000

_WHITE_SPACE = r"[\pZ\t-\r\x1c-\x1f\x85]+"  # What `str.split` splits on.


class Tokenizer(keras.layers.Layer):
    """The base of the tokenizers. Make one with a subclass's `train`.

    Ids 0 to 3 are pad, unk, sos and eos; text that spells their names is ordinary text. Each run
    of white space counts as one space.
    """

    kind: ClassVar[str] = "custom"
    default_size: ClassVar[int]
    first_text_id: ClassVar[int] = len(SPECIAL_TOKENS)
    """The tokens before it have names, such as `<unk>` or the byte `<0x41>`, in place of text."""

    has_tags: ClassVar[bool] = False

    resource: Any
    """What a SavedModel must track to run this tokenizer."""

    only_case: str | None = None
    """`"lower"` or `"upper"`, if text is brought to the one case that the vocabulary has."""

    def __init__(
        self, tokens: Iterable[str], *, lowercase: bool, normalization: str | None, **kwargs: Any
    ) -> None:
        start_tensorflow()
        super().__init__(**kwargs)
        self.lowercase, self.normalization = _check_options(lowercase, normalization)
        # An array, because Keras would track each item of a list.
        self._tokens = np.array([*SPECIAL_TOKENS, *tokens], dtype=object)
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True
        self.built = True

    @classmethod
    def train(
        cls,
        texts: Iterable[str],
        *,
        vocabulary_size: int | None = None,
        lowercase: bool = False,
        normalization: str | None = "NFC",
        placeholders: bool = False,
    ) -> Self:
        """Learns a vocabulary.

        Args:
            texts: What to learn from.
            vocabulary_size: The most tokens to keep, the four special ones included. Few texts
                give fewer. By default 6,000 subwords, 30,000 words or 10,000 characters.
            lowercase: Lower-case all text.
            normalization: `"NFC"`; `"NFD"`, which splits Hangul into letters and accents from
                theirs, while output is still NFC; or None.
            placeholders: Add the four tokens that a model needs to pass names and numbers through.
        """
        start_tensorflow()
        size = cls.default_size if vocabulary_size is None else vocabulary_size
        size = checks.integer("vocabulary_size", size, len(SPECIAL_TOKENS) + 1, MAX_VOCABULARY_SIZE)
        tensor = as_strings(checks.texts("texts", texts))
        cleaned = normalize_text(tensor, *_check_options(lowercase, normalization)).numpy()
        lines = [text.decode() for text in cleaned if text]
        if not lines:
            raise ValueError("`texts` holds no text to learn a vocabulary from.")
        learned = cls._learn(lines, size, reserved=list(PLACEHOLDERS * placeholders))
        return cls(learned, lowercase=lowercase, normalization=normalization)

    @property
    def vocabulary(self) -> list[str]:
        """The tokens, in the order of their ids."""
        return self._tokens.tolist()

    @property
    def vocabulary_size(self) -> int:
        """How many ids there are."""
        return len(self._tokens)

    def untagged(self) -> "Tokenizer":
        """The tokenizer of the text alone: itself, unless it is a `TaggedTokenizer`."""
        return self

    @property
    def placeholder_ids(self) -> list[int]:
        """The ids of `PLACEHOLDERS`. Empty if the vocabulary lacks any of them."""
        return self.plain.placeholder_ids

    @property
    def is_built_in(self) -> bool:
        """Whether it is of one of our own classes, whose work can be done without TensorFlow."""
        return type(self.untagged()) is TOKENIZERS.get(self.untagged().kind)

    @cached_property
    def plain(self) -> PlainTokenizer:
        """The same tokenizer as the translator uses it."""
        text = self.untagged()
        model = base64.b64decode(text._model) if text.kind == "subword" else b""
        parts = text.kind, text.vocabulary, self.lowercase, self.normalization, self.only_case
        if self.is_built_in:
            return PlainTokenizer(*parts, model, getattr(self, "tags", ()))
        return _CustomTokenizer(*parts, model, getattr(self, "tags", ()), self)

    def to_ids(self, texts: list[str]) -> list[np.ndarray]:
        """The ids of each text, in NumPy."""
        rows: list[np.ndarray] = []
        for start in range(0, len(texts), 10_000):
            ids = self.tokenize(texts[start : start + 10_000])
            rows += np.split(ids.values.numpy(), ids.row_splits.numpy()[1:-1])
        return rows

    def tokenize(self, texts: Any) -> Any:
        """A list of texts to ragged int32 ids, or one text to a vector. Adds no sos or eos."""
        return tf.cast(self._split(self.normalize(texts)), tf.int32)

    def normalize(self, texts: Any) -> tf.Tensor:
        """Texts as they are just before they are split."""
        return normalize_text(as_strings(texts), self.lowercase, self.normalization)

    def detokenize(self, ids: Any) -> tf.Tensor:
        """Rows of ids to a string tensor. Pad, sos and eos are left out."""
        if isinstance(ids, list | tuple):
            ids = tf.ragged.constant(ids, tf.int32)
        ids = tf.cast(ids, tf.int32)
        if ids.shape.rank == 1:
            return self.detokenize(ids[None])[0]
        text = self._join(tf.ragged.boolean_mask(ids, (ids > EOS) | tf.equal(ids, UNK)))
        return normalize_text(text, False, self.normalization and "NFC")

    def call(self, texts: Any) -> Any:
        return self.tokenize(texts)

    def to_tokens(self, ids: Iterable[int]) -> list[str]:
        """The token that each id stands for."""
        return [self._tokens[i] for i in ids]

    def unwritable_ids(self) -> list[int]:
        """The ids that have no place in an output: pad, unk, sos, and any bytes of controls."""
        controls = (*range(0x20), 0x7F) if self.kind == "subword" else ()
        return [PAD, UNK, SOS, *(BYTE_IDS[byte] for byte in controls)]

    def blank_ids(self) -> list[int]:
        """The ids that show nothing on their own."""
        texts = self.detokenize(tf.range(self.vocabulary_size)[:, None]).numpy()
        return np.flatnonzero(texts == b"").tolist()

    def get_config(self) -> dict[str, Any]:
        options = {"lowercase": self.lowercase, "normalization": self.normalization}
        return super().get_config() | options

    def unseen_tokens(self, texts: list[str]) -> list[list[str]]:
        """For each text, its words or characters that the vocabulary lacks. Subwords lack none."""
        return self.plain.unseen_tokens(texts)

    def extended(self, texts: list[str]) -> "Tokenizer":
        """A tokenizer that also has the unseen tokens of `texts`. The old tokens keep their ids."""
        return self

    @classmethod
    def _learn(cls, texts: list[str], size: int, reserved: list[str]) -> Any:
        """The constructor's first argument. The vocabulary must hold the `reserved` tokens."""
        raise NotImplementedError

    def _split(self, texts: tf.Tensor) -> Any:
        raise NotImplementedError

    def _join(self, ids: tf.RaggedTensor) -> tf.Tensor:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class _CustomTokenizer(PlainTokenizer):
    """Stands for a user's subclass, which only its own TensorFlow code can run."""

    layer: Any = None

    def to_ids(self, texts: list[str]) -> list[np.ndarray]:
        return self.layer.to_ids(texts)

    def to_texts(self, rows: Iterable[np.ndarray]) -> list[str]:
        ids = tf.ragged.constant([row.tolist() for row in rows], tf.int32, ragged_rank=1)
        return [text.decode() for text in self.layer.detokenize(ids).numpy()]


@keras.saving.register_keras_serializable(package="kseq2seq")
class SubwordTokenizer(Tokenizer):
    """Byte-pair encoding, by SentencePiece. Unseen characters are spelled in bytes, never lost.

    The one exception is ▁ (U+2581), SentencePiece's sign for a space, which comes back as a space.

    >>> tokenizer = SubwordTokenizer.train(["the cat sat", "the mat"])
    >>> tokenizer.detokenize(tokenizer.tokenize("the 고양이")).numpy().decode()
    'the 고양이'

    Args:
        model: A SentencePiece model, in base64, as `train` makes it.
    """

    kind = "subword"
    default_size = 6_000
    byte_ids = BYTE_IDS
    first_text_id = BYTE_IDS.stop

    def __init__(
        self, model: str, *, lowercase: bool = False, normalization: str | None = "NFC", **kw: Any
    ) -> None:
        proto = base64.b64decode(model)
        pieces = sentencepiece.SentencePieceProcessor(model_proto=proto)
        tokens = pieces.id_to_piece(list(range(len(SPECIAL_TOKENS), len(pieces))))
        super().__init__(tokens, lowercase=lowercase, normalization=normalization, **kw)
        self._model = model
        with tf.init_scope():
            self.resource = graph_tokenizer(proto)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"model": self._model}

    @classmethod
    def _learn(cls, texts: list[str], size: int, reserved: list[str]) -> str:
        return without_rare_pieces(cls._learn_all_pieces(texts, size, reserved), texts)

    @classmethod
    def _learn_all_pieces(cls, texts: list[str], size: int, reserved: list[str]) -> str:
        # The trainer must meet each reserved token. After a Latin letter, it merges with nothing.
        texts = texts + [f"a{token}" for token in reserved]
        minimum = smallest_subword_vocabulary(texts)
        if size < minimum:
            raise ValueError(
                f"`vocabulary_size` must be at least {minimum} for these texts: one token for each "
                f"of their characters, 256 for bytes and 4 special ones. Got {size}."
            )
        # Names that no text can hold, since the trainer cuts these out of what it reads.
        names: Any = {f"{name}_piece": f"\n{name}" for name in ("pad", "unk", "bos", "eos")}
        if reserved:  # Even an empty one would change the bytes, which a checkpoint compares.
            names["required_chars"] = "".join(reserved)
        model = io.BytesIO()
        sentencepiece.set_min_log_level(2)
        sentencepiece.SentencePieceTrainer.train(
            # SentencePiece skips long lines, so they are cut up.
            sentence_iterator=(t[i : i + 1000] for t in texts for i in range(0, len(t), 1000)),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            normalization_rule_name="identity",
            pad_id=PAD,
            unk_id=UNK,
            bos_id=SOS,
            eos_id=EOS,
            **names,
        )
        return base64.b64encode(model.getvalue()).decode()

    def _split(self, texts: tf.Tensor) -> Any:
        return self.resource.tokenize(texts)

    def _join(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self.resource.detokenize(ids)


class _LookupTokenizer(Tokenizer):
    """Splits text by a fixed rule and looks the pieces up. Unseen ones become unk.

    A vocabulary that has only one case reads all text in that case.
    """

    separator: ClassVar[str]

    def __init__(
        self,
        tokens: Iterable[str],
        *,
        lowercase: bool = False,
        normalization: str | None = "NFC",
        **kwargs: Any,
    ) -> None:
        tokens = checks.texts("tokens", tokens)
        super().__init__(tokens, lowercase=lowercase, normalization=normalization, **kwargs)
        self.only_case = _only_case(tokens)
        with tf.init_scope():
            ids = tf.range(len(SPECIAL_TOKENS), self.vocabulary_size)
            entries = tf.lookup.KeyValueTensorInitializer(as_strings(tokens), ids)
            self.resource = tf.lookup.StaticHashTable(entries, UNK)
            self._strings = as_strings(self.vocabulary)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"tokens": self.vocabulary[len(SPECIAL_TOKENS) :]}

    def extended(self, texts: list[str]) -> Tokenizer:
        counts = Counter(token for row in self.unseen_tokens(texts) for token in row)
        room = min(self.default_size, MAX_VOCABULARY_SIZE - self.vocabulary_size)
        new = [token for token, _ in counts.most_common(room)]
        config = self.get_config()
        return self.from_config(config | {"tokens": config["tokens"] + new}) if new else self

    @classmethod
    def _learn(cls, texts: list[str], size: int, reserved: list[str]) -> list[str]:
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(text.split(cls.separator) if cls.separator else text)
        ranked = sorted(counts.keys() - reserved, key=lambda token: (-counts[token], token))
        return ranked[: max(1, size - len(SPECIAL_TOKENS) - len(reserved))] + reserved

    def _split(self, texts: tf.Tensor) -> Any:
        if self.only_case:
            texts = (tf.strings.lower if self.only_case == "lower" else tf.strings.upper)(
                texts, "utf-8"
            )
        if self.separator:
            pieces = tf.strings.split(texts)
        else:
            pieces = tf.strings.unicode_split(texts, "UTF-8")
        return tf.ragged.map_flat_values(self.resource.lookup, pieces)

    def _join(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.reduce_join(tf.gather(self._strings, ids), -1, separator=self.separator)


@keras.saving.register_keras_serializable(package="kseq2seq")
class WordTokenizer(_LookupTokenizer):
    """Splits on white space, and keeps the commonest words. It also suits spaced phonemes.

    >>> WordTokenizer.train(["K AE T", "B AE T"]).tokenize(["T AE B", "D AO G"]).to_list()
    [[5, 4, 6], [1, 1, 1]]
    """

    kind = "word"
    default_size = 30_000
    separator = " "


@keras.saving.register_keras_serializable(package="kseq2seq")
class CharacterTokenizer(_LookupTokenizer):
    """One token for each character.

    >>> tokenizer = CharacterTokenizer.train(["한글"], normalization="NFD")
    >>> ids = tokenizer.tokenize("한")
    >>> len(ids), tokenizer.detokenize(ids).numpy().decode()
    (3, '한')
    """

    kind = "character"
    default_size = 10_000
    separator = ""


TOKENIZERS: dict[str, type[Tokenizer]] = {
    each.kind: each for each in (SubwordTokenizer, WordTokenizer, CharacterTokenizer)
}


def smallest_subword_vocabulary(texts: Iterable[str]) -> int:
    """A token for each character and the space, for each byte, and the special ones."""
    return len({" "}.union(*map(set, texts))) + SubwordTokenizer.first_text_id


def as_strings(texts: Any) -> tf.Tensor:
    """Texts as a tensor. Not by NumPy's fixed-width strings: one long text would fill memory."""
    if isinstance(texts, list | tuple):
        encoded = [t.encode(errors="replace") if isinstance(t, str) else t for t in texts]
        texts = np.array(encoded, dtype=object)
    return tf.convert_to_tensor(texts, tf.string)


def _only_case(tokens: list[str]) -> str | None:
    """The case that leaves every token as it is, if the other does not."""
    letters = "".join(tokens)
    is_lower, is_upper = letters == letters.lower(), letters == letters.upper()
    return None if is_lower == is_upper else "lower" if is_lower else "upper"


def _check_options(lowercase: bool, normalization: str | None) -> tuple[bool, str | None]:
    return (
        checks.choice("lowercase", lowercase, (True, False)),
        checks.choice("normalization", normalization, ("NFC", "NFD", None)),
    )


def normalize_text(texts: tf.Tensor, lowercase: bool, normalization: str | None) -> tf.Tensor:
    """Valid UTF-8 in this case and normal form, with single spaces and none at the ends."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
    texts = tf.strings.regex_replace(texts, r"\x00", " ")  # A NUL would end the text below.
    if lowercase:
        texts = tf.strings.lower(texts, "utf-8")
    if normalization:
        texts = tensorflow_text.normalize_utf8(texts, normalization)
    return tf.strings.strip(tf.strings.regex_replace(texts, _WHITE_SPACE, " "))
