"""What the user has written down, as the table in which the text pipeline looks a source up.

There are three layers. A folder's corrections outrank the pairs of the option `memory`, and those
outrank the folder's training pairs.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from kseq2seq.common import checks
from kseq2seq.pairs.corpus import Corpus, check_tags
from kseq2seq.pairs.corrections import on_one_line, read_corrections
from kseq2seq.pairs.training_pairs import TrainingPairs
from kseq2seq.search.options import SearchOptions
from kseq2seq.text.pipeline import Answers, Pipeline, Rules, Segment, key
from kseq2seq.translator.card import Card
from kseq2seq.translator.similarity import SimilarTexts

MAX_PAIRS = 1_000_000

Table = dict[str, Answers]
Entry = tuple[str, str, str]
"""A pair's cleaned text, its tags and its target."""


class LazyTable(Mapping[str, Answers]):
    """A table that is made only as far as it is read, so that one text need not wait for all.

    A source and its usual form differ only in case and in the final stop. So the entries are
    grouped by the rest, and `make_table` is given one group at a time.
    """

    def __init__(self, entries: list[Entry], make_table: Callable[[list[Entry]], Table]) -> None:
        self._keys = dict.fromkeys(key(text, tags) for text, tags, _ in entries)
        self._groups, self._make_table = defaultdict[str, list[Entry]](list), make_table
        self._tables: dict[str, Table] = {}
        for entry in entries:
            self._groups[self._group_of(entry[0])].append(entry)

    def __getitem__(self, source: str) -> Answers:
        if (group := self._group_of(source)) in self._groups and group not in self._tables:
            self._tables[group] = self._make_table(self._groups[group])
        return self._tables.get(group, {})[source]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @staticmethod
    def _group_of(source: str) -> str:
        folded = source.partition("\t")[0].upper().casefold()
        return folded.replace("\u0307", "").rstrip(" .。।")  # Turkish İ has left its dot.


class Memory:
    """Makes the table of each layer, and keeps it until the pairs change.

    Args:
        card: Its pipeline makes the keys, in the same way as it does for a text that is looked up.
        pairs: What the model has trained on.
        corrections: A training folder's file. Without a folder, the pairs are not answered either.
        built_in: In an export, the tables that it was made with.
    """

    def __init__(
        self, card: Card, pairs: TrainingPairs, corrections: Path | None, built_in: Sequence[Table]
    ) -> None:
        self._built_in = built_in
        self._card, self._pairs, self._corrections = card, pairs, corrections
        self._pipeline = card.pipeline()
        self._tables: dict[str, tuple[object, Table]] = {}

    def pipeline(self, options: SearchOptions, with_training_pairs: bool) -> Pipeline:
        """The pipeline for a search, with the layers that its options allow."""
        pipeline = self._card.pipeline(options.split_sentences, options.glossary)
        layers: list[Mapping[str, Answers]] = []
        if options.memory is False:
            return pipeline
        if self._corrections:
            layers.append(self._of_corrections(self._corrections))
        if options.memory is not None:
            layers.append(self._of_option(options.memory))
        if self._corrections and with_training_pairs:
            layers.append(self._of_training)
        return pipeline.with_memory(*layers, *self._built_in)

    def exported_rules(self, options: SearchOptions) -> Rules:
        """The pipeline's rules, without the training pairs or any known word that is private."""
        known = self._card.placeholders.known if self._card.placeholders else []
        return self.pipeline(options, with_training_pairs=False).rules._replace(known=known)

    def exports_training_pairs(self, options: SearchOptions) -> bool:
        """Whether the `exported_rules` hold every training pair, as the user has given them all."""
        tables = self.exported_rules(options).memory
        given = {(x, y) for table in tables for x, answers in table.items() for y, _ in answers}
        trained = {(key(text, tags), y) for text, tags, y in self._entries(self._pairs.last)}
        return bool(trained) and trained <= given

    @cached_property
    def lookup(self) -> Pipeline:
        """The pipeline whose memory is all the pairs that the model has trained on, and no more."""
        return self._pipeline.with_memory(self._of_training, self.table(self._pairs.earlier))

    @cached_property
    def similar_sources(self) -> SimilarTexts:
        """The keys of the training pairs, for finding those that are like a new source."""
        return SimilarTexts(self._of_training)

    @cached_property
    def _of_training(self) -> LazyTable:
        return LazyTable(self._entries(self._pairs.last), self._table_of)

    def _of_option(self, pairs: Any) -> Table:
        """From a `Corpus`, a dictionary or the path of a table."""
        version, has_tags = pairs, self._pipeline.rules.has_tags
        if isinstance(pairs, str | os.PathLike):
            version = _version(pairs)
        elif isinstance(pairs, Mapping):
            version = dict(pairs)
        return self._kept("option", version, lambda: self.table(checked_pairs(pairs, has_tags)))

    def _of_corrections(self, file: Path) -> Table:
        def make() -> Table:
            table: Table = {}
            for source, targets in read_corrections(file, self._pipeline.rules.has_tags).items():
                table |= self.table((source, target) for target in targets)  # The later one wins.
            return table

        return self._kept("corrections", _version(file), make)

    def table(self, pairs: Iterable[tuple[str, str]]) -> Table:
        """For each source its targets, the commonest first, with their shares.

        A source is also entered in its usual form, unless another source is written so.
        """
        return self._table_of(self._entries(pairs))

    def _table_of(self, entries: list[Entry]) -> Table:
        counts: dict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
        for (text, tags, target), count in Counter(entries).most_common():
            counts[text, tags].append((target, count))
        table: Table = {}
        for (text, tags), targets in counts.items():
            total = sum(count for _, count in targets)
            answers = table[key(text, tags)] = [(target, n / total) for target, n in targets]
            usual = self._pipeline.usual_form(text)
            if (usual.text, tags) not in counts:
                adapted = [(self._as_usual(usual, target), share) for target, share in answers]
                table.setdefault(key(usual.text, tags), adapted)
        return table

    def _entries(self, pairs: Iterable[tuple[str, str]]) -> list[Entry]:
        """A pair with a blank side answers nothing, and is left out."""
        entries = []
        for source, target in pairs:
            text, tags = self._pipeline.cut_off_tags(source)
            if (text := self._pipeline.cleaned(text)) and (target := on_one_line(target)):
                entries.append((text, key("", tags), target))
        return entries

    def _as_usual(self, usual: Segment, target: str) -> str:
        """The target that goes with a source's usual form: it too gets a stop, or small letters."""
        if usual.has_added_stop and target[-1].isalnum():
            return target + self._card.habits.target_stop
        is_word_with_capitals = usual.case and self._pipeline.rules.recases_originals
        return self._pipeline.lower(target) if is_word_with_capitals else target

    def _kept(self, layer: str, version: object, make: Callable[[], Table]) -> Table:
        known = self._tables[layer][0] if layer in self._tables else None
        if known is not version and known != version:  # The same corpus needs no comparing.
            self._tables[layer] = version, make()
        return self._tables[layer][1]


def checked_pairs(pairs: Any, has_tags: bool) -> Corpus:
    """The value of the option `memory` as a corpus, if a model with or without tags can use it."""
    if isinstance(pairs, str | os.PathLike):
        # Only a caller who names a file loads the tool's readers.
        from kseq2seq.tool.documents.table import read_entries

        pairs = read_entries(pairs, most=MAX_PAIRS + 1)
    elif isinstance(pairs, Mapping):
        pairs = Corpus(pairs.keys(), pairs.values(), origin="`memory`")
    checks.instance("memory", pairs, Corpus, "read_table(path)")
    if len(pairs) > MAX_PAIRS:
        raise ValueError(
            f"{pairs.origin} has more than the limit of {MAX_PAIRS:,} pairs for `memory`. "
            "Keep those that matter to these texts."
        )
    if pairs:
        check_tags(pairs, has_tags)
    return pairs


def _version(path: checks.FilePath) -> object:
    """What changes when the file does. The reader explains a file that is missing."""
    status = os.stat(path) if os.path.exists(path) else None
    return os.fspath(path), status and (status.st_mtime_ns, status.st_size)
