"""What each token spells, so that a search can follow the text of its output byte by byte.

An output counts as having a space at each end. A phrase is in the output if its bytes are, unless
the next character merges with the phrase's last one: under NFD, the bytes of 가 begin those of 간,
and the bytes of e those of é. So in a token's spelling, a marker precedes each such character.
"""

import numpy as np
import tensorflow as tf
from tensorflow_text import normalize_utf8

from kseq2seq.data.tokenizers import SubwordTokenizer, Tokenizer, WordTokenizer, as_strings
from kseq2seq.data.utf8 import WHOLE_TOKEN, character_automaton, composing_characters
from kseq2seq.text.tokenizer import EOS

_LOOSE_MARKER = 256
"""The marker before a loose byte that may begin a merging character. The others are higher."""


class Spelling:
    """How one tokenizer spells.

    Attributes:
        tokens: For each token, its bytes, with markers, which are the numbers from 256 up.
        unwritable: `[vocabulary]`, true for the tokens that have no place in an output.
        blank: `[vocabulary]`, true for the tokens that show nothing on their own.
        loose_bytes: `[vocabulary]`: the byte that a token stands for, or `WHOLE_TOKEN`.
        characters: The `character_automaton` that loose bytes must follow.
        forms: 2 if the model can write a letter such as é both whole and in parts; otherwise 1.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        ids = np.arange(tokenizer.vocabulary_size)
        self.blank = np.isin(ids, tokenizer.blank_ids())
        self.unwritable = np.isin(ids, tokenizer.unwritable_ids())
        self.characters = character_automaton(tokenizer.normalization)

        self._whole_words = isinstance(tokenizer, WordTokenizer)
        self.loose_bytes = np.full(len(ids), WHOLE_TOKEN, np.int32)
        texts = ["", "", "", " ", *tokenizer.vocabulary[EOS + 1 :]]
        if self._whole_words:
            texts = [f" {text} " if text else "" for text in texts]
        elif isinstance(tokenizer, SubwordTokenizer):
            self.loose_bytes[tokenizer.byte_ids] = range(256)
            texts = [text.replace("▁", " ") for text in texts]

        merging = composing_characters() if tokenizer.normalization else frozenset()
        self._merging = sorted(merging.intersection("".join(texts)))
        self.forms = 2 if tokenizer.normalization == "NFC" and self._merging else 1
        loose_leads = {c.encode()[0] for c in merging if tokenizer.normalization == "NFD"}
        self.tokens = [
            self._spell(text)
            if byte == WHOLE_TOKEN
            else [_LOOSE_MARKER] * (byte in loose_leads) + [byte]
            for text, byte in zip(texts, self.loose_bytes.tolist(), strict=True)
        ]
        first_symbols = np.array([symbols[0] if symbols else 0 for symbols in self.tokens])
        self._may_merge, self._opens_word = first_symbols >= 256, first_symbols == ord(" ")

    def phrases(self, texts: tf.Tensor) -> tf.Tensor:
        """The bytes to look for. A space at a phrase's end stands for a word's boundary."""
        cleaned = self.tokenizer.normalize(texts)
        before, after = (
            tf.where(tf.strings.regex_full_match(texts, edge) | self._whole_words, " ", "")
            for edge in ("(?s) .*", "(?s).* ")
        )
        return tf.where(tf.equal(cleaned, ""), "", tf.strings.join([before, cleaned, after]))

    def banned_phrases(self, texts: tf.Tensor) -> tf.Tensor:
        """`phrases`, in each of the forms that the model can write."""
        phrases = self.phrases(texts)
        return tf.concat([phrases, normalize_utf8(phrases, "NFD")][: self.forms], axis=1)

    def undone_by(self, phrases: tf.Tensor, in_doubt: bool) -> tf.Tensor:
        """`[phrases, markers]`: whether the marked character would merge with the phrase's end.

        A loose byte does not yet show its character, so for it the answer is `in_doubt`.
        """
        alone = normalize_utf8(phrases, "NFC")[:, None]
        joined = normalize_utf8(alone + as_strings(self._merging), "NFC")
        merges = tf.not_equal(joined, alone + as_strings(self._merging))
        return tf.concat([tf.fill(tf.shape(alone), in_doubt), merges], axis=1)

    def cannot_follow(self, prefixes: tf.Tensor) -> tf.Tensor:
        """`[batch, vocabulary]`: the tokens that would change how each prefix ends."""
        ends_word = tf.strings.regex_full_match(prefixes, "(?s).* ")
        return (ends_word[:, None] & ~self._opens_word) | self._may_merge

    def _spell(self, text: str) -> list[int]:
        symbols = []
        for character in text:
            if character in self._merging:
                symbols.append(_LOOSE_MARKER + 1 + self._merging.index(character))
            symbols += character.encode(errors="replace")
        return symbols
