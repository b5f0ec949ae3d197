"""What the user has written down, as the table in which the text pipeline looks a source up.

There are three layers. A folder's corrections outrank the pairs of the option `memory`, and those
outrank the folder's training pairs.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from kseq2seq.common import checks
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.readers.table import read_entries
from kseq2seq.inference.similarity import SimilarTexts
from kseq2seq.text.pipeline import Pipeline

CORRECTIONS_FILE = "corrections.tsv"
MAX_PAIRS = 1_000_000

Table = dict[str, str]

_QUOTED = re.compile('"(?:[^"]|"")*"')
_BREAKS = re.compile("[\t-\r\x1c-\x1e\x85\u2028\u2029]+")


class Memory:
    """Makes the table of each layer, and keeps it until the pairs or the pipeline change."""

    def __init__(self) -> None:
        self._tables: dict[str, tuple[object, Any]] = {}

    def of_option(self, pairs: Any, pipeline: Pipeline) -> Table:
        """From a `Corpus`, a dictionary or the path of a table."""

        def make() -> Table:
            return _commonest(_keyed(checked_pairs(pairs, pipeline.rules.has_tags), pipeline))

        version = pairs
        if isinstance(pairs, str | os.PathLike):
            version = _version(pairs)
        elif isinstance(pairs, Mapping):
            version = dict(pairs)
        return self._kept("option", version, pipeline, make)

    def of_training(self, pairs: Corpus, pipeline: Pipeline) -> Table:
        """From the pairs that the model has trained on."""
        return self._kept("training", pairs, pipeline, lambda: _commonest(_keyed(pairs, pipeline)))

    def similar_sources(self, pairs: Corpus, pipeline: Pipeline) -> SimilarTexts:
        """The sources of `of_training`, for finding those that are like a new one."""
        table = self.of_training(pairs, pipeline)
        return self._kept("similar", pairs, pipeline, lambda: SimilarTexts(table))

    def of_corrections(self, folder: Path, pipeline: Pipeline) -> Table:
        """Of two corrections of one source, the later holds. A changed file is read again."""
        if not (file := folder / CORRECTIONS_FILE).exists():
            return {}

        def make() -> Table:
            return dict(_keyed(read_corrections(file, pipeline.rules.has_tags), pipeline))

        return self._kept("corrections", _version(file), pipeline, make)

    def _kept(
        self, layer: str, version: object, pipeline: Pipeline, make: Callable[[], Any]
    ) -> Any:
        # Tuples compare their items by identity first, so the same corpus is known at once.
        key = version, pipeline.rules.clean
        if layer not in self._tables or self._tables[layer][0] != key:
            self._tables[layer] = key, make()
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


def read_corrections(file: Path, has_tags: bool) -> list[tuple[str, str]]:
    """Each line is a source, a tab and a target; for a model with tags, then a tab and the tags."""
    try:
        lines, pairs = file.read_text("utf-8-sig").split("\n"), []
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8. Save it in that encoding.") from None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        cells = [_unquoted(cell.strip()) for cell in line.rstrip().split("\t")]
        if not (all(cells) and len(cells) in (2, 3 if has_tags else 2)):
            raise ValueError(
                f"{file}, line {number:,}: a correction is a source, a tab and a target"
                f"{', and then a tab and tags' if has_tags else ''}. Mend the line, or delete it."
            )
        source, target, *tags = cells
        pairs.append(("\t".join([source, *tags]), target))
    return pairs


def as_correction(source: str, target: str, has_tags: bool) -> str:
    """The line that `read_corrections` reads as this pair."""
    text, *tags = source.split("\t", 1) if has_tags else [source]
    cells = map(_on_one_line, [text, target, *tags])
    return "\t".join(_quoted(cell) if _QUOTED.fullmatch(cell) else cell for cell in cells) + "\n"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _unquoted(cell: str) -> str:
    """A spreadsheet wraps some cells in quotes when it saves the file."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _keyed(pairs: Iterable[tuple[str, str]], pipeline: Pipeline) -> Iterable[tuple[str, str]]:
    """Each source as the pipeline cleans it. A pair with a blank side answers nothing."""
    keyed = ((pipeline.whole(source).text.strip(), _on_one_line(to)) for source, to in pairs)
    return filter(all, keyed)


def _commonest(pairs: Iterable[tuple[str, str]]) -> Table:
    """For each source its commonest target, and of equally common ones the first."""
    table: Table = {}
    for (source, target), _ in Counter(pairs).most_common():
        table.setdefault(source, target)
    return table


def _on_one_line(text: str) -> str:
    return _BREAKS.sub(" ", text).strip()


def _version(path: checks.FilePath) -> object:
    """What changes when the file does. The reader explains a file that is missing."""
    status = os.stat(path) if os.path.exists(path) else None
    return os.fspath(path), status and (status.st_mtime_ns, status.st_size)
