"""What a model knows of its training pairs apart from its weights: counts, and the pairs too."""

import base64
import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.common.storage import EARLIER_PAIRS_FILE, PAIRS_FILE, WORD_LIST_FILE
from kseq2seq.data.batching import to_ids
from kseq2seq.data.kinds import are_single_words, are_words_and_sounds, has_phonetic_letters
from kseq2seq.data.tags import TaggedTokenizer, text_of
from kseq2seq.data.tokenizers import CharacterTokenizer, Tokenizer, WordTokenizer
from kseq2seq.documents.corpus import Corpus, from_json_lines
from kseq2seq.documents.stream import Pairs, parts_of
from kseq2seq.text.habits import FEW, Habits
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.shortlist import Shortlist

_MOST_PAIRS = 100_000
"""Of a larger corpus, a sample of this size is remembered."""

_COUNTED_PAIRS = 30_000
_HASH_BYTES = 6
_PLAIN_FIELDS = ("paragraph_share", "search_defaults", "takes_proposals", "scores")


@dataclass
class Observations:
    """`fit` fills these in. A model of format 1, or one fitted on a dataset, has none.

    Only what `get_config` lists goes into a model's file, since that file is handed to others.
    """

    shortlist: Shortlist | None = None

    habits: Habits | None = None

    paragraph_share: float | None = None
    """What format 2 held in place of habits: the share of the sources that were paragraphs."""

    search_defaults: dict[str, float] = field(default_factory=dict)
    """The search options that `train` has chosen on the validation pairs."""

    takes_proposals: bool = False
    """Whether similar training sources propose answers, for the model to rank."""

    scores: dict[str, Any] | None = None
    """The last validation score of `train`, and those of the baselines."""

    folder: Path | None = None
    """The training folder that the model was opened from. It holds the user's corrections."""

    word_list: WordList | None = None

    source_hashes: frozenset[bytes] = frozenset()
    """What a file of format 2 held in place of the pairs: a short hash of each source's ids."""

    _pairs: dict[str, Corpus | Path] = field(default_factory=dict)
    """By the name of their file in a training folder. A file is read when it is first needed."""

    @property
    def last_pairs(self) -> Corpus:
        """Those pairs of the last `fit` that a training folder answers as written."""
        return self._read(PAIRS_FILE)

    @property
    def earlier_pairs(self) -> Corpus:
        """Its extra pairs, and those of earlier fits, whose targets may be out of date."""
        return self._read(EARLIER_PAIRS_FILE)

    @property
    def pairs(self) -> Corpus:
        """All the pairs that the model is known to have trained on. They may be none."""
        return self.earlier_pairs + self.last_pairs

    @property
    def has_counted(self) -> bool:
        """Whether the model has been fitted on a corpus."""
        return self.habits is not None or self.paragraph_share is not None

    def open_folder(self, folder: Path) -> None:
        """Takes what a training folder adds to its model. The pairs are read when needed."""
        self.folder = folder.absolute()
        self._pairs = {name: self.folder / name for name in (PAIRS_FILE, EARLIER_PAIRS_FILE)}
        if (file := folder / WORD_LIST_FILE).exists():
            try:
                self.word_list = WordList(**json.loads(file.read_bytes()))
            except (ValueError, TypeError):
                raise ValueError(
                    f"{file} is damaged. Restore it, or delete it to do without the word list."
                ) from None

    def close_folder(self) -> None:
        """For `fit`: what was written down or measured for the old weights no longer speaks."""
        if self.word_list:  # Those were chosen for it.
            self.search_defaults = {}
        self.folder = self.word_list = self.scores = None

    def remember(self, pairs: Pairs) -> None:
        """Notes the pairs of one more `fit`.

        Only its primary corpus will be answered as written, since another may be a machine's work.
        But a pair that was answered until now still is, if it is trained on again.
        """
        (primary, _), *others = parts_of(pairs)
        answered, rest = _at_most(_MOST_PAIRS, primary).filled(), Corpus([], [])
        for corpus, _ in others:
            rest += _at_most(_MOST_PAIRS, corpus).filled()
        again, until_now = set(rest), self.last_pairs
        kept = until_now.select(index for index, pair in enumerate(until_now) if pair in again)
        answered += kept.without(answered)[: _MOST_PAIRS - len(answered)]
        unanswered = (self.pairs.without(rest) + rest).without(answered)
        self._pairs = {EARLIER_PAIRS_FILE: unanswered, PAIRS_FILE: answered}

    def remember_as(self, other: "Observations") -> None:
        """For a copy of a model: takes over the pairs that the other has trained on."""
        self._pairs = dict(other._pairs)

    def learn_habits(self, pairs: Pairs, tokenizer: Tokenizer, until_now: Habits) -> None:
        """Counts the habits of one more `fit`'s pairs, as the source's tokenizer reads them."""
        sample = pairs.sample(_COUNTED_PAIRS)
        sources, targets = sample.sources, sample.targets
        if isinstance(tokenizer, TaggedTokenizer):
            sources = [*map(text_of, sources)]
        if tokenizer.lowercase:
            sources, targets = ([*map(str.lower, side)] for side in (sources, targets))
        are_sounds = are_words_and_sounds(sample)
        are_words = are_sounds or are_single_words(sources[:: 1 + len(sources) // 500])
        habits = Habits.learn(sources, targets, are_words, are_sounds)
        self.habits = until_now.extended(habits) if self.has_counted else habits

    def guess_habits(self, source: Tokenizer, target: Tokenizer, has_placeholders: bool) -> Habits:
        """From the vocabularies, for a model of format 1 or 2, or one fitted on a dataset."""
        tokens = source.vocabulary[source.first_text_id :]
        is_spelled = isinstance(source, CharacterTokenizer)
        # In sentences, the space is among the commonest characters.
        if is_spelled and all(map(str.isalpha, tokens[:3])) and "。" not in tokens:
            unit = "word"
        elif (self.paragraph_share or 0) < FEW and any(map(str.isalpha, "".join(tokens))):
            unit = "sentence"
        else:
            unit = "line"
        habits = Habits.guess(tokens, unit, passes_names=has_placeholders and not is_spelled)
        are_sounds = isinstance(target, WordTokenizer) or has_phonetic_letters(target.vocabulary)
        return replace(habits, writes_sounds=unit == "word" and are_sounds)

    def has_seen(self, sources: list[str], tokenizer: Tokenizer) -> list[bool]:
        """Which sources equal a training source, as the tokenizer reads both."""
        seen = self.source_hashes | {*map(_hash, to_ids(tokenizer, self.pairs.sources))}
        return [_hash(ids) in seen for ids in to_ids(tokenizer, sources)]

    def _read(self, name: str) -> Corpus:
        pairs = self._pairs.get(name)
        if not isinstance(pairs, Corpus):
            file, pairs = pairs, Corpus([], [])
            # The file is missing in older folders, and only its owner may read it.
            with suppress(FileNotFoundError, PermissionError):
                pairs = from_json_lines(file) if file else pairs
            self._pairs[name] = pairs
        return pairs

    def get_config(self) -> dict[str, Any]:
        """What a model's file holds."""
        shortlist = self.shortlist and self.shortlist.get_config()
        habits = self.habits and asdict(self.habits)
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return {"shortlist": shortlist, "habits": habits, **plain}

    def restore(self, config: dict[str, Any]) -> None:
        """The reverse of `get_config`."""
        self.shortlist = config["shortlist"] and Shortlist.from_config(config["shortlist"])
        self.habits = Habits.from_config(config["habits"]) if config.get("habits") else None
        vars(self).update({name: config[name] for name in _PLAIN_FIELDS if name in config})
        joined = base64.b64decode(config.get("fingerprints", ""))
        starts = range(0, len(joined), _HASH_BYTES)
        self.source_hashes = frozenset(joined[start : start + _HASH_BYTES] for start in starts)


def _at_most(count: int, pairs: Pairs) -> Corpus:
    if not isinstance(pairs, Corpus):
        return pairs.sample(count)
    return pairs.select(np.linspace(0, len(pairs) - 1, min(count, len(pairs))).round().astype(int))


def _hash(ids: np.ndarray) -> bytes:
    return hashlib.blake2b(ids.astype("<i4").tobytes(), digest_size=_HASH_BYTES).digest()
