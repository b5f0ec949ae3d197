"""What `fit` counts in the training pairs. It is saved with the model, so it holds nothing rare."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from kseq2seq.text.alphabet import has_phonetic_letters
from kseq2seq.text.habits import FEW, Habits, Task
from kseq2seq.text.tokenizer import BYTE_IDS, PlainTokenizer

_HASH_BYTES = 6


@dataclass(frozen=True, eq=False)
class Statistics:
    """A model of format 1, or one fitted on a dataset, has none."""

    habits: Habits | None = None

    source_ids: Sequence[int] = ()
    """The tokens that the training sources held. A vocabulary may serve both sides."""

    target_ids: Sequence[int] | None = None
    """The tokens that the targets held. It is None if the weights learned from unknown ones."""

    tag_pairs: Sequence[str] | None = None
    """Each two tags that a source combined, such as `"DAT;PL"`; None if they were not counted."""

    is_from_wikipron: bool = False
    """Whether the weights began as the pretrained ones, whose notice then goes into each export."""

    paragraph_share: float | None = None
    """What format 2 held in place of habits: the share of the sources that were paragraphs."""

    source_hashes: frozenset[bytes] = frozenset()
    """What format 2 held in place of the pairs: a short hash of each source. It is not saved."""

    planned_task: Task | None = None
    """What `train` has decided. The next `fit` makes it the task of the habits, which are saved."""

    @property
    def are_counted(self) -> bool:
        """Whether the model has been fitted on a corpus."""
        return self.habits is not None or self.paragraph_share is not None

    def get_config(self) -> dict[str, Any]:
        """What a model's file holds."""
        return {
            "habits": self.habits and asdict(self.habits),
            "source_ids": self.source_ids,
            "target_ids": self.target_ids,
            "tag_pairs": self.tag_pairs,
            "is_from_wikipron": self.is_from_wikipron,
            "paragraph_share": self.paragraph_share,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Statistics":
        """The reverse of `get_config`."""
        hashes = base64.b64decode(config.get("fingerprints", ""))
        return cls(
            Habits.from_config(config["habits"]) if config.get("habits") else None,
            config.get("source_ids", ()),
            config.get("target_ids"),
            config.get("tag_pairs"),
            config.get("is_from_wikipron", False),
            config.get("paragraph_share"),
            frozenset(hashes[at : at + _HASH_BYTES] for at in range(0, len(hashes), _HASH_BYTES)),
        )

    def with_tokens(self, source_ids: set[int], target_ids: set[int]) -> "Statistics":
        """After training on pairs that hold these tokens."""
        known = None if self.target_ids is None else sorted({*self.target_ids, *target_ids})
        return replace(self, source_ids=sorted({*self.source_ids, *source_ids}), target_ids=known)

    def with_tags(self, tag_sets: Iterable[Sequence[str]]) -> "Statistics":
        """After training on sources that have these sets of tags."""
        if self.tag_pairs is None:
            return self
        found = {pair for tags in tag_sets for pair in _pairs_of(tags)}
        return replace(self, tag_pairs=sorted(found.union(self.tag_pairs)))

    def uncombined(self, tags: Iterable[str]) -> list[str]:
        """The pairs of these tags that no training source had, such as `"PL;SG"`."""
        return [] if self.tag_pairs is None else sorted(_pairs_of(tags) - self._tag_pairs)

    @cached_property
    def _tag_pairs(self) -> frozenset[str]:
        return frozenset(self.tag_pairs or ())

    def foreign_tokens(self, tokenizer: PlainTokenizer) -> np.ndarray:
        """`[vocabulary]`: whether a token has, or begins, a letter that no target had."""
        if not self.target_ids:
            return np.zeros(len(tokenizer.vocabulary), bool)
        texts = [""] * tokenizer.first_text_id + tokenizer.vocabulary[tokenizer.first_text_id :]
        if tokenizer.kind == "subword":
            texts[BYTE_IDS[0] : BYTE_IDS[128]] = map(chr, range(128))
        written = set("".join(texts[index] for index in self.target_ids).lower())
        is_foreign = np.array([any(map(str.isalpha, set(t.lower()) - written)) for t in texts])
        if tokenizer.kind == "subword":  # These bytes begin the other characters.
            first_bytes = BYTE_IDS[0xC0:]
            is_foreign[first_bytes] = ~np.isin(first_bytes, self.target_ids)
        return is_foreign

    def guess_habits(
        self, source: PlainTokenizer, target: PlainTokenizer, has_placeholders: bool
    ) -> Habits:
        """From the vocabularies, for a model that has not counted its habits."""
        tokens = source.vocabulary[source.first_text_id :]
        is_spelled = source.kind == "character"
        # In sentences, the space is among the commonest characters.
        if is_spelled and all(map(str.isalpha, tokens[:3])) and "。" not in tokens:
            unit = "word"
        elif (self.paragraph_share or 0) < FEW and any(map(str.isalpha, "".join(tokens))):
            unit = "sentence"
        else:
            unit = "line"
        habits = Habits.guess(tokens, unit, passes_names=has_placeholders and not is_spelled)
        are_sounds = target.kind == "word" or has_phonetic_letters(target.vocabulary)
        return replace(habits, writes_sounds=unit == "word" and are_sounds)


def _pairs_of(tags: Iterable[str]) -> set[str]:
    return set(map(";".join, combinations(sorted(tags), 2)))


def source_hash(ids: np.ndarray) -> bytes:
    """Equal sources have equal hashes."""
    return hashlib.blake2b(ids.astype("<i4").tobytes(), digest_size=_HASH_BYTES).digest()
