"""Names, numbers and terms get past the model: a placeholder goes in, and is swapped back after.

    source   Kate paid 35,000 won.     →   ① paid ② won.
    output   ① a payé ② wons.          →   Kate a payé 35,000 wons.

Made-up pairs teach the model to write a placeholder in the right place, and search makes it write
each exactly once. The hiding runs inside a graph, so a SavedModel does the same.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import tensorflow as tf

from kseq2seq.data.corpus import Corpus
from kseq2seq.data.names import ADDRESS, Names, letter_class
from kseq2seq.data.tokenizers import (
    PLACEHOLDERS,
    SPECIAL_TOKENS,
    Tokenizer,
    as_strings,
    normalize_text,
)

# Marks that this file puts into a text for a moment. Like the placeholders, no text holds them.
_CUT, _OPEN, _CLOSE, _WORD_START, _WORD_END = map(chr, range(0xFDE0, 0xFDE5))
_RESERVED = "[\ufdd0-\ufdef]"

_UNSPACED = (
    r"\p{Hangul}\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_WORD = rf"(?:[0-9]|[^\P{{L}}{_UNSPACED}]|[^\P{{M}}{_UNSPACED}])+"
"""Digits, letters and accents, but none of a script whose spaces do not end each word."""

_PATTERN_SIZE = 3000
"""In characters. On a much longer pattern, RE2 runs out of memory and falls back to slow code."""


class Glossary(NamedTuple):
    """Terms and their translations, as tensors."""

    patterns: tuple[tf.Tensor, ...]
    """Regular expressions for the terms, longest first, in a text whose words are marked."""

    terms: tf.Tensor
    translations: tf.Tensor

    @classmethod
    def of(cls, entries: Mapping[str, str]) -> "Glossary":
        """A term is also found with its first letter in upper case, as at a sentence's start."""
        entries = {term[:1].upper() + term[1:]: text for term, text in entries.items()} | {
            **entries
        }
        terms, translations = (_clean(as_strings([*x])) for x in (entries, entries.values()))
        with tf.init_scope():
            marked = _mark_words(_clean(as_strings([*entries]))).numpy()
        longest_first = sorted((term.decode() for term in marked), key=len, reverse=True)
        sizes = accumulate(map(len, longest_first))
        groups = groupby(longest_first, key=lambda _: next(sizes) // _PATTERN_SIZE)
        patterns = tuple(tf.constant("|".join(map(re.escape, group))) for _, group in groups)
        return cls(patterns, terms, translations)


class Hidden(NamedTuple):
    """Texts with placeholders. The nth placeholder of a text is number n mod 4."""

    texts: tf.Tensor
    """`[batch]`."""

    originals: tf.Tensor
    """`[batch, n]`: what is to be written for each placeholder in turn, and then blanks."""


class Placeholders:
    """Which stretches of a source a model passes through unchanged.

    Args:
        spans: A regular expression for the stretches to consider, such as words and numbers.
        signs: One for what such a stretch must hold, such as a digit or a capital.
        known: The stretches, in lower case, that the model has learned to translate.
        normalization: The normal form in which the text is searched.
    """

    def __init__(self, spans: str, signs: str, known: list[str], normalization: str) -> None:
        self.spans, self.signs, self.known = spans, signs, known
        self.normalization = normalization
        self.private: list[str] = []  # Further known stretches, which no file may hold.

    @classmethod
    def for_names(cls, corpus: Corpus) -> "Placeholders":
        """Numbers, codes, addresses, names and words in the target's script, unless learned."""
        names = Names(corpus)
        return cls(names.spans, names.signs, names.learned(), "NFC")

    @classmethod
    def for_letters(cls, tokenizer: Tokenizer) -> "Placeholders":
        """The characters that a `CharacterTokenizer` has no token for."""
        alphabet = "".join(tokenizer.vocabulary[len(SPECIAL_TOKENS) :])
        if tokenizer.lowercase or tokenizer.only_case:
            alphabet += alphabet.swapcase()
        return cls(
            f"[^ {letter_class(alphabet + _OPEN)}]+", ".", [], tokenizer.normalization or "NFC"
        )

    def keep_private_all_but(self, tokenizer: Tokenizer) -> None:
        """For a file of format 2, whose list holds rare words without saying which they are.

        The model goes on knowing them all. But it is saved and exported with only those that its
        vocabulary shows anyway.
        """
        shown = {token.removeprefix("▁").lower() for token in tokenizer.vocabulary}
        self.private = [span for span in self.known if span not in shown]
        self.known = [span for span in self.known if span in shown]

    def also_knowing(self, corpus: Corpus) -> "Placeholders":
        """For fine-tuning: these, less the names and numbers that the new pairs teach."""
        known = sorted({*self.known, *Names(corpus).learned()})
        return Placeholders(self.spans, self.signs, known, self.normalization)

    @cached_property
    def resource(self) -> Any:
        """The table of the known stretches, which a SavedModel must track."""
        with tf.init_scope():
            keys = as_strings(["", *self.known, *self.private])  # A table may not be empty.
            entries = tf.lookup.KeyValueTensorInitializer(keys, tf.ones_like(keys, tf.int32))
            return tf.lookup.StaticHashTable(entries, 0)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in ("spans", "signs", "known", "normalization")}

    def hide(self, texts: tf.Tensor, glossary: Glossary | None = None) -> Hidden:
        """Puts a placeholder for each of the glossary's terms, and for each name or number.

        With ⟦ and ⟧ for the marks, and a glossary that has "cat", a text goes through these forms:

            Jo Kim fed a cat   →   Jo Kim fed a ⟦chat⟧   →   ⟦Jo⟧ ⟦Kim⟧ fed a ⟦chat⟧
                               →   ⟦Jo Kim⟧ fed a ⟦chat⟧   →   ① fed a ②
        """
        texts = _clean(texts)
        if glossary is not None:
            texts = _with_translations(texts, glossary)
        texts = normalize_text(texts, False, self.normalization)
        pieces, is_span = _cut(texts, f"{_OPEN}[^{_CLOSE}]*{_CLOSE}|{self.spans}")
        is_name = is_span & tf.strings.regex_full_match(pieces, f".*(?:{self.signs}).*")
        is_name &= tf.equal(self.resource.lookup(tf.strings.lower(pieces, "utf-8")), 0)
        is_name &= ~tf.strings.regex_full_match(pieces, f"{_OPEN}.*")
        texts = tf.strings.reduce_join(tf.where(is_name, _OPEN + pieces + _CLOSE, pieces), axis=1)
        # Neighbours, such as a first name and a last name, share a placeholder.
        texts = tf.strings.regex_replace(texts, f"{_CLOSE}( ?){_OPEN}", r"\1")
        return _numbered(*_cut(texts, f"{_OPEN}[^{_CLOSE}]*{_CLOSE}"))


def with_originals(tokens: Iterable[str], originals: list[str]) -> list[str]:
    """Tokens or characters, with each placeholder replaced by what it stands for.

    >>> with_originals(["\\ufdd1", "and", "\\ufdd0"], ["Kate", "Jo"])
    ['Jo', 'and', 'Kate']
    """
    waiting = {mark: iter(originals[n :: len(PLACEHOLDERS)]) for n, mark in enumerate(PLACEHOLDERS)}
    return [next(waiting[token], "") if token in waiting else token for token in tokens]


def with_placeholders(tokens: list[str], originals: list[str]) -> list[str]:
    """The reverse of `with_originals`, for tokens."""
    tokens = list(tokens)
    for number, original in enumerate(originals):
        if original in tokens:
            tokens[tokens.index(original)] = PLACEHOLDERS[number % len(PLACEHOLDERS)]
    return tokens


def restore(texts: tf.Tensor, originals: tf.Tensor) -> tf.Tensor:
    """`with_originals` inside a graph, for `[batch]` outputs and their `[batch, n]` originals."""
    pieces, is_placeholder = _cut(texts, f"[{PLACEHOLDERS}]")
    kinds = tf.cast(tf.equal(pieces[..., None], list(PLACEHOLDERS)), tf.int32)  # [batch, piece, 4]
    count = len(PLACEHOLDERS)
    # The output's first ② is original 1, its second ② is original 1 + 4, and so on.
    numbers = tf.reduce_sum(kinds * (count * tf.cumsum(kinds, 1, True) + tf.range(count)), axis=2)
    originals = tf.pad(originals, [[0, 0], [0, 1]], constant_values="")
    written = tf.gather(originals, tf.minimum(numbers, tf.shape(originals)[1] - 1), batch_dims=1)
    restored = tf.strings.reduce_join(tf.where(is_placeholder, written, pieces), axis=1)
    return tf.where(tf.reduce_any(is_placeholder, 1), normalize_text(restored, False, "NFC"), texts)


def _clean(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(normalize_text(texts, False, "NFC"), _RESERVED, "\ufffd")


def _cut(texts: tf.Tensor, pattern: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Each text as `[batch, pieces]` that join up to it, and which of them match the pattern."""
    marked = tf.strings.regex_replace(texts, pattern, f"{_CUT}\\0{_CUT}")
    pieces = tf.strings.split(marked, _CUT).to_tensor("")  # Every second one is a match.
    return pieces, tf.equal(tf.range(tf.shape(pieces)[1]) % 2, 1) & tf.not_equal(pieces, "")


def _numbered(pieces: tf.Tensor, is_hidden: tf.Tensor) -> Hidden:
    numbers = tf.cumsum(tf.cast(is_hidden, tf.int32), axis=1, exclusive=True) % len(PLACEHOLDERS)
    shown = tf.where(is_hidden, tf.gather(list(PLACEHOLDERS), numbers), pieces)
    originals = tf.ragged.boolean_mask(tf.strings.regex_replace(pieces, _RESERVED, ""), is_hidden)
    return Hidden(tf.strings.reduce_join(shown, axis=1), originals.to_tensor(""))


def _mark_words(texts: tf.Tensor) -> tf.Tensor:
    """So that "cat" is not found in "category", nor 말 in 정말, but 고양이 is found in 고양이가."""
    texts = tf.strings.regex_replace(texts, f"{ADDRESS}|{_WORD}", f"{_WORD_START}\\0{_WORD_END}")
    return tf.strings.regex_replace(texts, "[가-힣]+", f"{_WORD_START}\\0")


def _with_translations(texts: tf.Tensor, glossary: Glossary) -> tf.Tensor:
    """The texts with each term's translation in its place, between the marks of a hidden span."""
    texts, found = _mark_words(texts), f"{_OPEN}+[^{_CLOSE}]*{_CLOSE}+"
    for pattern in glossary.patterns:  # A term that is found already is matched whole, and so kept.
        texts = tf.strings.regex_replace(texts, f"{found}|" + pattern, f"{_OPEN}\\0{_CLOSE}")
    pieces, is_term = _cut(texts, found)
    pieces, places = tf.strings.regex_replace(pieces, _RESERVED, ""), tf.where(is_term)
    entries = tf.argmax(tf.equal(tf.gather_nd(pieces, places)[:, None], glossary.terms), axis=1)
    translations = _OPEN + tf.gather(glossary.translations, entries) + _CLOSE
    return tf.strings.reduce_join(tf.tensor_scatter_nd_update(pieces, places, translations), axis=1)
