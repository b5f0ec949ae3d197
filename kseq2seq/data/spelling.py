"""Tokens and phrases as bytes, such that an output holds a phrase if its bytes hold the phrase's.

An output counts as having a space at each end. Under NFD a mark stands before each character
but accents and final consonants, so that 가 is not found at the start of 간, nor e in é.
"""

import re

import numpy as np
import tensorflow as tf

from kseq2seq.data.tokenizers import EOS, SubwordTokenizer, Tokenizer, WordTokenizer, as_strings

_MARK = "\x01"
_FINALS = r"\x{11A8}-\x{11FF}"  # The consonants that close a Hangul syllable.
_STARTER = rf"[^\pM{_FINALS}]"
_ATTACHED = rf"(?s)[\pM{_FINALS}].*"


class Spelling:
    """How one tokenizer spells.

    Attributes:
        tokens: The bytes of each token.
        unwritable: `[vocabulary]`, true for the tokens that have no place in an output.
        blank: `[vocabulary]`, true for the tokens that show nothing on their own.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        ids = np.arange(tokenizer.vocabulary_size)
        self.unwritable = np.isin(ids, tokenizer.unwritable_ids())
        self.blank = np.isin(ids, tokenizer.blank_ids())
        self._whole_words = isinstance(tokenizer, WordTokenizer)
        self._marked = tokenizer.normalization == "NFD" and not self._whole_words
        texts = ["", "", "", " ", *tokenizer.vocabulary[EOS + 1 :]]
        loose: list[bytes] = []
        if self._whole_words:
            texts = [f" {text} " if text else "" for text in texts]
        elif isinstance(tokenizer, SubwordTokenizer):
            texts = [text.replace("▁", " ") for text in texts]
            loose = [bytes([byte]) for byte in range(256)]
        self.tokens: list[bytes] = list(self._mark(as_strings(texts)).numpy())
        for index, byte in enumerate(loose, EOS + 1):
            begins = self._marked and not re.fullmatch(b"[\x80-\xbf]", byte)
            self.tokens[index] = _MARK.encode() * begins + byte
        self._attaches = tf.strings.regex_full_match(as_strings(texts), _ATTACHED).numpy()
        self._opens_word = np.array([t.lstrip(_MARK.encode())[:1] == b" " for t in self.tokens])

    def phrases(self, texts: tf.Tensor) -> tf.Tensor:
        """The bytes to look for. A space at a phrase's end stands for a word's boundary."""
        cleaned = self.tokenizer.normalize(texts)
        before, after = (
            tf.where(tf.strings.regex_full_match(texts, edge) | self._whole_words, " ", "")
            for edge in ("(?s) .*", "(?s).* ")
        )
        spelled = tf.strings.join([before, cleaned, after])
        if self._marked:
            spelled = tf.strings.regex_replace(
                self._mark(spelled), f"([^{_FINALS}])$", r"\1" + _MARK
            )
            spelled = tf.strings.regex_replace(spelled, f"(^| ){_MARK}", r"\1")
        return tf.where(tf.equal(cleaned, ""), "", spelled)

    def cannot_follow(self, prefixes: tf.Tensor) -> tf.Tensor:
        """`[batch, vocabulary]`: the tokens that would change how each prefix ends."""
        ends_word = tf.strings.regex_full_match(prefixes, "(?s).* ")
        return (ends_word[:, None] & ~self._opens_word) | self._attaches

    def _mark(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_replace(texts, _STARTER, _MARK + r"\0") if self._marked else texts
