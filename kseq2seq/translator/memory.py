"""What the user has written down, as the table in which the text pipeline looks a source up.

There are three layers. A folder's corrections outrank the pairs of the option `memory`, and those
outrank the folder's training pairs.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from kseq2seq.common import checks
from kseq2seq.documents.corpus import Corpus
from kseq2seq.documents.corrections import CORRECTIONS_FILE, on_one_line, read_corrections
from kseq2seq.documents.table import read_entries
from kseq2seq.text.pipeline import Answers, Pipeline, Segment, key
from kseq2seq.translator.similarity import SimilarTexts

MAX_PAIRS = 1_000_000

Table = dict[str, Answers]


class Memory:
    """Makes the table of each layer, and keeps it until the pairs change.

    Args:
        pipeline: It makes the keys, in the same way as it does for a text that is looked up.
        target_stop: The full stop of the targets, if they usually have one.
    """

    def __init__(self, pipeline: Pipeline, target_stop: str) -> None:
        self._pipeline, self._target_stop = pipeline, target_stop
        self._tables: dict[str, tuple[object, Any]] = {}

    def of_option(self, pairs: Any) -> Table:
        """From a `Corpus`, a dictionary or the path of a table."""
        version, has_tags = pairs, self._pipeline.rules.has_tags
        if isinstance(pairs, str | os.PathLike):
            version = _version(pairs)
        elif isinstance(pairs, Mapping):
            version = dict(pairs)
        return self._kept("option", version, lambda: self.table(checked_pairs(pairs, has_tags)))

    def of_training(self, pairs: Corpus, layer: str = "training") -> Table:
        """From pairs that the model has trained on."""
        return self._kept(layer, pairs, lambda: self.table(pairs))

    def similar_sources(self, pairs: Corpus) -> SimilarTexts:
        """The keys of these training pairs, for finding those that are like a new source."""

        def make() -> SimilarTexts:
            return SimilarTexts(dict.fromkeys(key(*entry[:2]) for entry in self._entries(pairs)))

        return self._kept("similar", pairs, make)

    def of_corrections(self, folder: Path) -> Table:
        """From the folder's file, which is read again if it has changed."""

        def make() -> Table:
            corrections = read_corrections(folder, self._pipeline.rules.has_tags)
            table: Table = {}
            for source, targets in corrections.items():  # A later one replaces an earlier one.
                table |= self.table((source, target) for target in targets)
            return table

        return self._kept("corrections", _version(folder / CORRECTIONS_FILE), make)

    def table(self, pairs: Iterable[tuple[str, str]]) -> Table:
        """For each source its targets, the commonest first, with their shares.

        A source is also entered in its usual form, unless another source is written so.
        """
        counts: dict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
        for (text, tags, target), count in Counter(self._entries(pairs)).most_common():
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

    def _entries(self, pairs: Iterable[tuple[str, str]]) -> Iterable[tuple[str, str, str]]:
        """Each pair's cleaned text, tags and target. A pair with a blank side answers nothing."""
        for source, target in pairs:
            text, tags = self._pipeline.cut_off_tags(source)
            if (text := self._pipeline.cleaned(text)) and (target := on_one_line(target)):
                yield text, key("", tags), target

    def _as_usual(self, usual: Segment, target: str) -> str:
        """The target that goes with a source's usual form: it too gets a stop, or small letters."""
        if usual.has_added_stop and target[-1].isalnum():
            return target + self._target_stop
        is_word_with_capitals = usual.case and self._pipeline.rules.recases_originals
        return self._pipeline.lower(target) if is_word_with_capitals else target

    def _kept(self, layer: str, version: object, make: Callable[[], Any]) -> Any:
        # Lists compare their items by identity first, so the same corpus is known at once.
        if layer not in self._tables or [self._tables[layer][0]] != [version]:
            self._tables[layer] = version, make()
        return self._tables[layer][1]


def checked_pairs(pairs: Any, has_tags: bool) -> Corpus:
    """The value of the option `memory` as a corpus, if a model with or without tags can use it."""
    if isinstance(pairs, str | os.PathLike):
        pairs = read_entries(pairs, most=MAX_PAIRS + 1)
    elif isinstance(pairs, Mapping):
        pairs = Corpus(pairs.keys(), pairs.values(), origin="`memory`")
    checks.instance("memory", pairs, Corpus, "read_table(path)")
    if len(pairs) > MAX_PAIRS:
        raise ValueError(
            f"{pairs.origin} has more than the limit of {MAX_PAIRS:,} pairs for `memory`. "
            "Keep those that matter to these texts."
        )
    if pairs and has_tags and not any("\t" in source for source in pairs.sources):
        raise ValueError(
            f"This model reads tags, and the pairs of {pairs.origin} have none. Read them with "
            "`features`, or add them as corrections."
        )
    if pairs.has_tags and not has_tags:
        raise ValueError(
            f"The pairs of {pairs.origin} have tags, and this model reads none. Drop their column."
        )
    return pairs


def _version(path: checks.FilePath) -> object:
    """What changes when the file does. The reader explains a file that is missing."""
    status = os.stat(path) if os.path.exists(path) else None
    return os.fspath(path), status and (status.st_mtime_ns, status.st_size)
