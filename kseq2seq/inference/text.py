"""The edge of inference, where texts become ids and ids become texts."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.data.batching import pad_with_eos
from kseq2seq.data.corpus import canonical
from kseq2seq.data.placeholders import Glossary, Hidden, Placeholders, with_originals
from kseq2seq.data.sentences import sentences_of
from kseq2seq.data.spelling import Spelling
from kseq2seq.data.tags import TaggedTokenizer, cut_off_tags
from kseq2seq.data.tokenizers import Tokenizer, as_strings
from kseq2seq.search.options import Constraints


class ConstraintIds(NamedTuple):
    """`Constraints` as the graphs take them. Those that are not given are None."""

    prefixes: tf.Tensor | None = None
    """`[batch, length]` ids, padded with zeros."""

    cannot_follow_prefixes: tf.Tensor | None = None
    """`[batch, vocabulary]`: the tokens that would change how each prefix ends."""

    required: tf.Tensor | None = None
    """`[batch, phrases]`, as bytes, since a phrase counts however it is split into tokens."""

    banned: tf.Tensor | None = None


class TextCodec:
    """The tokenizers of a model or an ensemble: one for each member's sources, and the target's."""

    def __init__(
        self,
        source_tokenizers: Sequence[Tokenizer],
        target_tokenizer: Tokenizer,
        placeholders: Placeholders | None,
    ) -> None:
        self.source_tokenizers, self.target_tokenizer = source_tokenizers, target_tokenizer
        self.placeholders = placeholders
        self.has_tags = isinstance(source_tokenizers[0], TaggedTokenizer)

    @cached_property
    def spelling(self) -> Spelling:
        """What the target's tokens spell."""
        with tf.init_scope():
            return Spelling(self.target_tokenizer)

    def sentences(self, source: str) -> list[str]:
        """The sentences of a source, each with the source's tags."""
        text, *tags = source.partition("\t") if self.has_tags else (source,)
        return [sentence + "".join(tags) for sentence in sentences_of(text)]

    def glossary(self, entries: Mapping[str, str] | None) -> Glossary | None:
        """A caller's glossary as `hide` takes it. A model without placeholders refuses it."""
        if self.placeholders is None:
            reason = (
                "this model has not learned to pass terms through. Train it with `placeholders`, "
                "as the translation presets do; or ask for a phrase with `required`."
            )
            checks.reject_if_given(reason, glossary=entries or None)
        return Glossary.of(entries) if entries else None

    def hide(self, constraints: Constraints, texts: tf.Tensor, glossary: Glossary | None) -> Hidden:
        """The sources with their placeholders, inside a graph.

        An input with constraints is left as it is, since they could not see behind a placeholder.
        """
        assert self.placeholders is not None
        own_texts, tags = cut_off_tags(texts) if self.has_tags else (texts, None)
        hidden, originals = self.placeholders.hide(own_texts, glossary)
        is_free = tf.reduce_any(tf.not_equal(originals, ""), axis=1)
        for table in constraints.given().values():
            is_free &= tf.reduce_all(tf.equal(tf.reshape(table, [tf.size(texts), -1]), ""), axis=1)
        hidden = hidden if tags is None else hidden + "\t" + tags
        return Hidden(tf.where(is_free, hidden, texts), tf.where(is_free[:, None], originals, ""))

    def constraint_ids(self, constraints: Constraints) -> ConstraintIds:
        """From string tensors. It also runs inside a graph."""
        prefixes, required, banned = constraints
        ids = ConstraintIds(
            required=None if required is None else self.spelling.phrases(required),
            banned=None if banned is None else self.spelling.banned_phrases(banned),
        )
        if prefixes is None:
            return ids
        return ids._replace(
            prefixes=self.target_tokenizer.tokenize(prefixes).to_tensor(),
            cannot_follow_prefixes=self.spelling.cannot_follow(prefixes),
        )

    def check(self, constraints: Constraints) -> None:
        """Refuses constraints that no output could meet, with the reason."""
        spelled = constraints.map(self._as_in_output)
        for name, table in constraints._replace(banned=None).given().items():
            texts = sorted(set(table.flat))
            for text in compress(texts, self.target_tokenizer.unseen_tokens(texts)):
                raise ValueError(
                    f"`{name}` holds {text!r:.60}, which the model's vocabulary cannot write. "
                    "Leave it out, or train with subwords."
                )
            for row, patterns in enumerate(spelled.banned or ()):
                for ban, pattern in zip(constraints.banned[row], patterns, strict=True):
                    if pattern and any(pattern in text for text in getattr(spelled, name)[row]):
                        raise ValueError(
                            f"For text {row + 1:,}, `{name}` holds {ban!r:.60}, which is `banned`. "
                            "Drop one of the two."
                        )

    def hypothesis_texts(self, ids: tf.Tensor) -> tf.Tensor:
        """`[batch, n]` strings from `[batch, n, length]` ids, inside a graph."""
        batch, count, length = tf.unstack(tf.shape(ids), 3)
        texts = self.target_tokenizer.detokenize(tf.reshape(ids, [batch * count, length]))
        return tf.reshape(texts, [batch, count])

    def to_texts(self, rows: list[np.ndarray], originals: Sequence[list[str]]) -> list[str]:
        """The text of each row of target ids, with its originals in place of its placeholders."""
        chunks = (pad_with_eos(rows[start : start + 1000]) for start in range(0, len(rows), 1000))
        texts = [text.decode() for ids in chunks for text in self._detokenize(ids).numpy()]
        if self.placeholders is None:
            return texts
        restored = ("".join(with_originals(*pair)) for pair in zip(texts, originals, strict=True))
        return [*map(canonical, restored)]

    def _as_in_output(self, table: np.ndarray) -> list[list[str]]:
        """Each row's phrases as an output would show them."""
        rows = self.spelling.phrases(as_tensor(table)).numpy().reshape(len(table), -1)
        return [[unicodedata.normalize("NFC", text.decode()) for text in row] for row in rows]

    @cached_property
    def _detokenize(self) -> Callable[[np.ndarray], tf.Tensor]:
        """As a graph, since eagerly each call takes milliseconds."""
        ids = tf.TensorSpec([None, None], tf.int32)
        return tf.function(self.target_tokenizer.detokenize, [ids], autograph=False)


def as_tensor(table: np.ndarray) -> tf.Tensor:
    """An array of texts as a string tensor of its shape."""
    return tf.reshape(as_strings(list(table.flat)), table.shape)
