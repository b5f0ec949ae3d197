"""A model's card: what is known of a trained model besides its weights, as plain data."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from kseq2seq.common import checks
from kseq2seq.text.habits import Habits
from kseq2seq.text.pipeline import Pipeline
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.text.rules import rules_for
from kseq2seq.text.tokenizer import PlainTokenizer
from kseq2seq.translator.statistics import Statistics


@dataclass(frozen=True, eq=False)
class Card:
    """Describes one model, or several that translate together. It makes their text pipeline."""

    source_tokenizers: Sequence[PlainTokenizer]
    """One for each model, the forward models first."""

    target_tokenizer: PlainTokenizer
    placeholders: Placeholders | None

    statistics: Statistics
    """What `fit` has counted in the pairs. Of several models, these are the first one's."""

    has_attention: bool

    backward_models: int = 0
    """How many of the models read and write backwards, and only rank the others' outputs."""

    @property
    def models(self) -> int:
        """How many models there are, the backward ones included."""
        return len(self.source_tokenizers)

    @property
    def tags(self) -> list[str]:
        """The tags that a source may give."""
        return [*self.source_tokenizers[0].tags]

    @cached_property
    def habits(self) -> Habits:
        """What is usual in the training pairs. Without a count, the vocabularies must show it."""
        return self.statistics.habits or self.statistics.guess_habits(
            self.source_tokenizers[0], self.target_tokenizer, self.placeholders is not None
        )

    def pipeline(
        self, split_sentences: bool | None = None, glossary: Mapping[str, str] | None = None
    ) -> Pipeline:
        """The text pipeline for these options, without any memory."""
        return self._pipelines(split_sentences, (*(glossary or {}).items(),))

    def unseen_characters(self, text: str) -> set[str]:
        """The characters of a text that are in no token, in either case."""
        form = self.source_tokenizers[0].normalization
        return set((unicodedata.normalize(form, text) if form else text).lower()) - self._alphabet

    @cached_property
    def _pipelines(self) -> Callable[..., Pipeline]:
        return lru_cache(maxsize=8)(self._new_pipeline)

    def _new_pipeline(self, split: bool | None, entries: tuple[tuple[str, str], ...]) -> Pipeline:
        if self.placeholders is None and self.habits.unit != "word":
            reason = (
                "this model has not learned to pass terms through. Train it with `placeholders`, "
                "as the translation presets do; or ask for a phrase with `required`."
            )
            checks.reject_if_on(reason, glossary=entries)
        writes_tokens = self.target_tokenizer.kind == "word"
        options = self.tags, split, dict(entries), self._alphabet, writes_tokens
        return Pipeline(rules_for(self.habits, self.placeholders, *options))

    @cached_property
    def _alphabet(self) -> set[str]:
        tokenizer = self.source_tokenizers[0]
        return set(" ".join(["", *tokenizer.vocabulary[tokenizer.first_text_id :]]).lower())
