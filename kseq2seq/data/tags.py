"""Tokens for a source's tags. `text/tags.py` says how a source holds them."""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.data.tokenizers import SPECIAL_TOKENS, Tokenizer, as_strings, normalize_text
from kseq2seq.text.patterns import canonical
from kseq2seq.text.tags import tags_of

MAX_TAGS = 10_000


@keras.saving.register_keras_serializable(package="kseq2seq")
class TaggedTokenizer(Tokenizer):
    """A source tokenizer that adds one token for each tag, after those of the text.

    The order of the tags means nothing, and a tag that it has never seen is left out.

    >>> import kseq2seq as ks
    >>> letters = ks.CharacterTokenizer.train(["go", "went"])
    >>> tokenizer = TaggedTokenizer.around(letters, ["go\\tV;PST", "go\\tV;PRS"])
    >>> tokenizer.to_tokens(tokenizer.tokenize("go\\tV;PST"))
    ['g', 'o', '[PST]', '[V]']

    Args:
        tokenizer: It splits the text. A model may use it for the targets too.
        tags: The tags that have a token.
    """

    has_tags = True

    def __init__(self, tokenizer: Tokenizer, tags: Iterable[str], **kwargs: Any) -> None:
        checks.instance("tokenizer", tokenizer, Tokenizer, "CharacterTokenizer.train(texts)")
        tags = list(dict.fromkeys(map(canonical, checks.texts("tags", tags))))
        if not 0 < len(tags) <= MAX_TAGS:
            raise ValueError(
                f"The sources have {len(tags):,} different tags; there must be 1 to {MAX_TAGS:,}. "
                "Write each source as its text, a tab, and its tags, or check `features`."
            )
        kwargs |= {"lowercase": tokenizer.lowercase, "normalization": tokenizer.normalization}
        tokens = [*tokenizer.vocabulary[len(SPECIAL_TOKENS) :], *(f"[{tag}]" for tag in tags)]
        super().__init__(tokens, **kwargs)
        self._untagged, self.only_case = tokenizer, tokenizer.only_case
        with tf.init_scope():
            entries = tf.lookup.KeyValueTensorInitializer(as_strings(tags), tf.range(len(tags)))
            self._numbers = tf.lookup.StaticHashTable(entries, len(tags))

    @classmethod
    def around(cls, tokenizer: Tokenizer, sources: Iterable[str]) -> "TaggedTokenizer":
        """Adds to `tokenizer` the tags that these sources have."""
        found = {tag for source in checks.texts("sources", sources) for tag in tags_of(source)}
        return cls(tokenizer, sorted(found))

    def untagged(self) -> Tokenizer:
        return self._untagged

    @property
    def tags(self) -> list[str]:
        """The known tags, in the order of their ids."""
        return [token[1:-1] for token in self.vocabulary[self.untagged().vocabulary_size :]]

    @property
    def resource(self) -> Any:
        return [self.untagged().resource, self._numbers]

    def tokenize(self, texts: Any) -> Any:
        texts = as_strings(texts)
        if texts.shape.rank == 0:
            return self.tokenize(texts[None])[0]
        texts, tags = cut_off_tags(texts)
        ids, count = self.untagged().tokenize(texts), len(self.tags)
        tags = tf.strings.split(tf.strings.regex_replace(tags, "\t", ";"), ";")
        numbers = self._numbers.lookup(normalize_text(tags.values, False, "NFC"))
        # A row of flags for each text puts its tags in one order. The last column takes the unseen.
        places = tf.stack([tf.cast(tags.value_rowids(), tf.int32), numbers], axis=1)
        is_given = tf.scatter_nd(places, tf.ones_like(numbers), [tf.size(texts), count + 1]) > 0
        is_given = is_given[:, :count] & (ids.row_lengths() > 0)[:, None]  # Blank stays blank.
        tag_ids = tf.zeros_like(is_given, tf.int32) + tf.range(count)
        tag_ids = tf.ragged.boolean_mask(tag_ids + self.untagged().vocabulary_size, is_given)
        return tf.concat([ids, tag_ids], axis=1)

    def with_tags_of(self, sources: list[str], tokenizer: Tokenizer) -> "TaggedTokenizer":
        """Around another tokenizer, and with the unseen tags of `sources` after the known ones."""
        new = sorted({tag for source in sources for tag in tags_of(source)} - {*self.tags})
        is_same = tokenizer is self.untagged() and not new
        return self if is_same else TaggedTokenizer(tokenizer, self.tags + new)

    def get_config(self) -> dict[str, Any]:
        inner = keras.saving.serialize_keras_object(self.untagged())
        return super().get_config() | {"tokenizer": inner, "tags": self.tags}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TaggedTokenizer":
        return cls(
            **config | {"tokenizer": keras.saving.deserialize_keras_object(config["tokenizer"])}
        )

    def _join(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self.untagged()._join(
            tf.ragged.boolean_mask(ids, ids < self.untagged().vocabulary_size)
        )


def cut_off_tags(sources: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`split_tags` inside a graph: the text of each source, and its tags."""
    sources = tf.strings.unicode_transcode(sources, "UTF-8", "UTF-8", errors="replace")
    return (
        tf.strings.regex_replace(sources, "(?s)\t.*", ""),
        tf.strings.regex_replace(sources, "^[^\t]*\t?", "", replace_global=False),
    )
