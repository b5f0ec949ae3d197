"""Names, numbers and terms get past the model: a placeholder goes in, and is swapped back after.

    source   Kate paid 35,000 won.     →   ① paid ② won.
    output   ① a payé ② wons.          →   Kate a payé 35,000 wons.

Made-up pairs teach the model to write a placeholder in the right place, and search makes it write
each exactly once.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from kseq2seq.common import checks
from kseq2seq.text.patterns import (
    ADDRESS,
    CASED,
    CODE,
    COMMON,
    UPPER,
    letter_class,
    letters_of,
    script_of,
)
from kseq2seq.text.pipeline import OPEN
from kseq2seq.text.portable import check_portable
from kseq2seq.text.twins import without_twins


class _Pairs(Protocol):
    sources: list[str]
    targets: list[str]


class _Vocabulary(Protocol):
    lowercase: bool
    normalization: str | None
    only_case: str | None

    @property
    def vocabulary(self) -> list[str]: ...


@dataclass
class Placeholders:
    """Which stretches of a source a model passes through unchanged.

    Besides these, it passes numbers, addresses, markup and what it has never seen.

    Args:
        spans: A regular expression for the stretches to consider, such as words.
        signs: A regular expression for what such a stretch must hold, such as a capital.
        known: The stretches, in lower case, that the model has learned to translate.
        normalization: The normal form in which the text is searched.
        protected: Regular expressions for what is always passed through. See `protect`.
    """

    spans: str
    signs: str
    known: list[str]
    normalization: str
    protected: Sequence[str] = ()
    private: list[str] = field(default_factory=list, init=False)
    """Further known stretches, which no file may hold."""

    @classmethod
    def for_names(cls, corpus: _Pairs) -> "Placeholders":
        """Placeholders for rare words that have a capital or are in the target's script."""
        sources, targets = (
            [unicodedata.normalize("NFC", text) for text in side]
            for side in (corpus.sources, corpus.targets)
        )
        foreign = _letters_of_targets_only(sources, targets)
        spans = "|".join([ADDRESS, CODE, *(f"[{x}]+" for x in (CASED, foreign) if x)])
        # Where every noun has a capital, only a capital inside a word is a sign.
        capital = f".[{UPPER}]" if _capitalizes_nouns(sources) else f"[{UPPER}]"
        find = re.compile(spans, re.ASCII).findall
        texts_with = Counter(
            span for text in without_twins(sources) for span in {*map(str.lower, find(text))}
        )
        common = sorted(span for span, count in texts_with.items() if count >= COMMON)
        return cls(spans, f"[0-9@./{foreign}]|{capital}", common, "NFC")

    @classmethod
    def for_letters(cls, tokenizer: _Vocabulary) -> "Placeholders":
        """Placeholders for the characters that a `CharacterTokenizer` has no token for."""
        alphabet = "".join(token for token in tokenizer.vocabulary if len(token) == 1)
        if tokenizer.lowercase or tokenizer.only_case:
            alphabet += alphabet.swapcase()
        spans = f"[^ {letter_class(alphabet + OPEN)}]+"
        return cls(spans, ".", [], tokenizer.normalization or "NFC")

    def protect(self, pattern: str) -> None:
        r"""Passes each match of a regular expression through, from now on. It needs no training.

        The model's file and its exports keep the rule. So the pattern must be one that TensorFlow
        and a browser read alike: it has no look-around, back-reference or flag, and `\w` means
        ASCII.
        """
        check_portable(checks.instance("pattern", pattern, str, 'r":[a-z_]+:"'))
        self.protected = (*self.protected, pattern)

    def keep_private_all_but(self, tokenizer: _Vocabulary) -> None:
        """Keeps the rare words of a file of format 2 out of later files.

        That file's list does not say which words are rare. The model goes on knowing all of them,
        but is saved and exported with only the words that its vocabulary shows anyway.
        """
        shown = {token.removeprefix("▁").lower() for token in tokenizer.vocabulary}
        self.private = [span for span in self.known if span not in shown]
        self.known = [span for span in self.known if span in shown]

    def also_knowing(self, corpus: _Pairs) -> "Placeholders":
        """For fine-tuning: the same placeholders, less the names that the new pairs teach."""
        known = sorted({*self.known, *self.for_names(corpus).known})
        return Placeholders(self.spans, self.signs, known, self.normalization, self.protected)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = ("spans", "signs", "known", "normalization", "protected")
        return {name: getattr(self, name) for name in names}


def _letters_of_targets_only(sources: list[str], targets: list[str]) -> str:
    """The letters of the scripts that the targets are written in, and the sources are not."""

    def scripts(texts: list[str], least_share: float) -> set[str]:
        counts = Counter(map(script_of, "".join(texts[:: 1 + len(texts) // 2000])))
        return {name for name, count in counts.items() if count >= least_share * counts.total()}

    return letters_of(scripts(targets, 0.1) - scripts(sources, 0.05) - {""})


def _capitalizes_nouns(sources: list[str]) -> bool:
    """Whether, as in German, a third of the different words inside sentences have a capital."""
    words = set(re.findall(f"(?<=[{CASED}] )[{CASED}]+", "\n".join(sources)))
    return len(words) >= 100 and 3 * sum(word[0].isupper() for word in words) > len(words)
