"""A model's way from texts to ids and back: its text pipeline, and then its tokenizers."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.data.batching import pad_with_eos
from kseq2seq.data.spelling import Spelling
from kseq2seq.data.tokenizers import Tokenizer, WordTokenizer, as_strings
from kseq2seq.search.options import Constraints
from kseq2seq.text.pipeline import Pipeline
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.text.rules import rules_for
from kseq2seq.translator.statistics import Statistics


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
    """The tokenizers of a translator's members, and what its text pipeline is made from.

    There is a source tokenizer for each member. The other arguments are the first member's.
    """

    def __init__(
        self,
        source_tokenizers: Sequence[Tokenizer],
        target_tokenizer: Tokenizer,
        placeholders: Placeholders | None,
        statistics: Statistics,
    ) -> None:
        self.source_tokenizers, self.target_tokenizer = source_tokenizers, target_tokenizer
        self.placeholders = placeholders
        self.tags: list[str] = getattr(source_tokenizers[0], "tags", [])
        self.habits = statistics.habits or statistics.guess_habits(
            source_tokenizers[0].untagged(), target_tokenizer, placeholders is not None
        )
        self._pipelines = lru_cache(maxsize=8)(self._new_pipeline)

    @cached_property
    def spelling(self) -> Spelling:
        """What the target's tokens spell."""
        with tf.init_scope():
            return Spelling(self.target_tokenizer)

    def pipeline(
        self, split_sentences: bool | None = None, glossary: Mapping[str, str] | None = None
    ) -> Pipeline:
        """The text pipeline for these options, without any memory."""
        return self._pipelines(split_sentences, (*(glossary or {}).items(),))

    def unseen_characters(self, text: str) -> set[str]:
        """The characters of a text that are in no token, in either case."""
        form = self.source_tokenizers[0].normalization
        normalized = unicodedata.normalize(form, text) if form else text  # type: ignore[arg-type]
        return set(normalized.lower()) - self._alphabet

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
        spelled = constraints.map(self.as_in_output)
        for name, table in constraints._replace(banned=None).given().items():
            texts = sorted(set(table.flat))
            if text := next(compress(texts, self.target_tokenizer.unseen_tokens(texts)), None):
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

    def to_texts(self, rows: list[np.ndarray]) -> list[str]:
        """The text of each row of target ids."""
        starts = range(0, len(rows), 1000)
        chunks = (tf.constant(pad_with_eos(rows[start : start + 1000])) for start in starts)
        return [text.decode() for ids in chunks for text in self._detokenize(ids).numpy()]

    def _new_pipeline(self, split: bool | None, entries: tuple[tuple[str, str], ...]) -> Pipeline:
        if self.placeholders is None and self.habits.unit != "word":
            reason = (
                "this model has not learned to pass terms through. Train it with `placeholders`, "
                "as the translation presets do; or ask for a phrase with `required`."
            )
            checks.reject_if_on(reason, glossary=entries)
        writes_tokens = isinstance(self.target_tokenizer, WordTokenizer)
        options = self.tags, split, dict(entries), self._alphabet, writes_tokens
        return Pipeline(rules_for(self.habits, self.placeholders, *options))

    @cached_property
    def _alphabet(self) -> set[str]:
        tokenizer = self.source_tokenizers[0].untagged()
        return set(" ".join(["", *tokenizer.vocabulary[tokenizer.first_text_id :]]).lower())

    def as_in_output(self, table: np.ndarray) -> list[list[str]]:
        """Each row's phrases as an output would show them."""
        rows = self.spelling.phrases(as_tensor(table)).numpy().reshape(len(table), -1)
        return [[unicodedata.normalize("NFC", text.decode()) for text in row] for row in rows]

    @cached_property
    def _detokenize(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """As a graph, since eagerly each call takes milliseconds."""
        ids = tf.TensorSpec([None, None], tf.int32)
        return tf.function(self.target_tokenizer.detokenize, autograph=False).get_concrete_function(
            ids
        )


def as_tensor(table: np.ndarray) -> tf.Tensor:
    """An array of texts as a string tensor of its shape."""
    return tf.reshape(as_strings(list(table.flat)), table.shape)
