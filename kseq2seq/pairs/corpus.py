"""Aligned pairs of texts."""

import copy
import json
import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from operator import add
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex, overload

from kseq2seq.common import checks
from kseq2seq.common.writing import write_private
from kseq2seq.text.patterns import canonical
from kseq2seq.text.tags import is_tagged, text_of

NumberedPair = tuple[int, str, str]
"""A pair's line, source and target."""

SURROGATE = re.compile("[\ud800-\udfff]")
"""Half of a character as UTF-16 stores it. A `str` can hold one, but no UTF-8 text can."""


class References(NamedTuple):
    """The distinct sources of a corpus, and for each all its targets."""

    sources: list[str]
    targets: list[list[str]]


class Split(NamedTuple):
    """The parts of a corpus. No source is in two of them."""

    train: "Corpus"
    valid: "Corpus"
    test: "Corpus"


class Corpus:
    """Aligned text: `targets[i]` is what `sources[i]` should become.

    >>> corpus = Corpus(["Hi.", "Go.", "Hi."], ["안녕.", "가.", "안녕하세요."])
    >>> len(corpus), corpus.swap().sources[1]
    (3, '가.')
    >>> corpus.references()
    References(sources=['Hi.', 'Go.'], targets=[['안녕.', '안녕하세요.'], ['가.']])
    >>> corpus[1], (corpus[:1] + corpus[2:]).targets
    (('Go.', '가.'), ['안녕.', '안녕하세요.'])

    Args:
        sources: The inputs, as a list, a NumPy array or a pandas column of text.
        targets: As many outputs.
        lines: For messages, the line that each pair starts on. By default 1, 2, 3 and so on.
        origin: For messages, where the pairs come from and how they were read.

    Attributes:
        reading: How the pairs were read, as a dictionary that JSON can hold: `files`, `format`,
            `delimiter`, `header`, `columns`, `column_names`, `quoting`, `encoding`, `swapped`
            and, with tags, `features` and any `feature_names`. TMX, XLIFF and gettext add their two
            `languages`. A corpus that was made in memory has only `swapped`.
        notes: Sentences that say what the reader chose where the file was ambiguous.
    """

    def __init__(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        lines: Sequence[int] | None = None,
        origin: str = "the corpus",
    ) -> None:
        self.sources = _plain_texts("sources", sources)
        self.targets = _plain_texts("targets", targets)
        checks.same_length(sources=self.sources, targets=self.targets)
        self.lines = range(1, len(self) + 1) if lines is None else lines
        self.origin = origin
        self.reading: dict[str, Any] = {"swapped": False}
        self.notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return zip(self.sources, self.targets, strict=True)

    @overload
    def __getitem__(self, index: SupportsIndex) -> tuple[str, str]: ...

    @overload
    def __getitem__(self, index: slice) -> "Corpus": ...

    def __getitem__(self, index: SupportsIndex | slice) -> "tuple[str, str] | Corpus":
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        return self.sources[index], self.targets[index]

    def __add__(self, other: "Corpus") -> "Corpus":
        if not isinstance(other, Corpus):
            return NotImplemented
        # Pairs from a file keep their lines. Those that were only counted are counted anew.
        are_counted = isinstance(self.lines, range) and isinstance(other.lines, range)
        lines = range(1, len(self) + len(other) + 1) if are_counted else [*self.lines, *other.lines]
        joined = self._with_pairs(self.sources + other.sources, self.targets + other.targets, lines)
        joined.origin = " and ".join(dict.fromkeys([self.origin, other.origin]))
        joined.reading = _shared_reading(self.reading, other.reading)
        joined.notes = tuple(dict.fromkeys(self.notes + other.notes))
        return joined

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Corpus) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} pairs from {self.origin}>"

    @property
    def has_tags(self) -> bool:
        """Whether the sources have tags, from a column that was found or that `features` names."""
        return "features" in self.reading

    def swap(self) -> "Corpus":
        """The same pairs, from target to source. Tags stay with the sources."""
        texts = [text_of(source, self.has_tags) for source in self.sources]
        tags = map(str.removeprefix, self.sources, texts)
        swapped = self._with_pairs([*map(add, self.targets, tags)], texts, self.lines)
        swapped.reading = swapped_reading(self.reading)
        return swapped

    def select(self, indices: Iterable[int]) -> "Corpus":
        """The pairs at the given 0-based positions."""
        chosen = list(indices)
        return self._with_pairs(
            [self.sources[i] for i in chosen],
            [self.targets[i] for i in chosen],
            [self.lines[i] for i in chosen],
        )

    def without(self, held_out: "Corpus") -> "Corpus":
        """The pairs whose sources are not among those of `held_out`."""
        taken = set(map(canonical, held_out.sources))
        return self.select(i for i, text in enumerate(self.sources) if canonical(text) not in taken)

    def sample(self, count: int) -> "Corpus":
        """At most `count` pairs, spread evenly over the corpus."""
        return self[:: max(1, math.ceil(len(self) / count))]

    def filled(self) -> "Corpus":
        """The pairs that have text on both sides."""
        return self.select(i for i, pair in enumerate(self) if all(map(str.strip, pair)))

    def distinct(self) -> "Corpus":
        """Each different pair once, where it first occurs."""
        firsts = {pair: index for index, pair in reversed([*enumerate(self)])}
        return self.select(sorted(firsts.values()))

    def split(self, *, valid: float = 0.1, test: float = 0, seed: int = 0) -> Split:
        """Draws validation and test pairs at random; the rest are for training.

        Pairs with equal sources stay together, so a part may miss its size by a few pairs.

        Args:
            valid: A whole number of pairs, or a fraction of them.
            test: Likewise.
            seed: The same seed gives the same parts.
        """
        sizes = self._size("valid", valid), self._size("test", test)
        remaining = self._groups()
        random.Random(checks.integer("seed", seed, 0)).shuffle(remaining)
        held_out = []
        for size in sizes:
            taken, remaining = take_groups(remaining, size)
            held_out.append(taken)
        if not remaining:
            raise ValueError(
                f"`valid={valid}` and `test={test}` leave none of the {len(self):,} pairs of "
                f"{self.origin} for training. Hold out fewer, or add pairs with other sources."
            )
        parts = (sorted(i for group in part for i in group) for part in (remaining, *held_out))
        return Split(*map(self.select, parts))

    def references(self) -> References:
        """The distinct sources, and for each all its targets: what the metrics take.

        A pair with a blank target is left out, since no output could be scored against it.
        """
        answered = ([i for i in group if self.targets[i].strip()] for group in self._groups())
        groups = [*filter(None, answered)]
        return References(
            [self.sources[group[0]] for group in groups],
            [[self.targets[i] for i in group] for group in groups],
        )

    def _with_pairs(self, sources: list[str], targets: list[str], lines: Sequence[int]) -> "Corpus":
        """A corpus of texts that are checked already, with this one's origin, reading and notes."""
        corpus = copy.copy(self)
        corpus.sources, corpus.targets, corpus.lines = sources, targets, lines
        corpus.reading = dict(self.reading)
        return corpus

    def _groups(self) -> list[list[int]]:
        groups: dict[str, list[int]] = {}
        for index, source in enumerate(self.sources):
            groups.setdefault(canonical(source), []).append(index)
        return list(groups.values())

    def _size(self, name: str, size: float) -> int:
        if isinstance(size, Integral):
            return checks.integer(name, size, 0)
        return max(round(checks.fraction(name, size) * len(self)), int(size > 0))


def from_two_columns(data: Any) -> Any:
    """`(sources, targets)` as a corpus. Other kinds of data pass unchanged."""
    is_two_columns = isinstance(data, tuple | list) and len(data) == 2
    return Corpus(*data) if is_two_columns and not isinstance(data[0], str) else data


def swapped_reading(reading: dict[str, Any]) -> dict[str, Any]:
    """The `reading` of the same pairs, from target to source."""
    languages = {"languages": reading["languages"][::-1]} if "languages" in reading else {}
    return reading | languages | {"swapped": not reading["swapped"]}


def check_tags(corpus: Corpus, model_has_tags: bool) -> None:
    """Refuses pairs without tags for a model that was trained with them, and the reverse."""
    if model_has_tags and not any(map(is_tagged, corpus.sources)):
        raise ValueError(
            f"The model was trained with tags, and the pairs of {corpus.origin} have none. "
            "Name their column with `features`."
        )
    if corpus.has_tags and not model_has_tags:
        raise ValueError(
            f"The model has no tags, and the pairs of {corpus.origin} have. Leave out `features`, "
            "and name the source and the target with `columns`."
        )


def gather(
    pairs: Iterable[NumberedPair], origin: str, reading: dict[str, Any], notes: tuple[str, ...]
) -> Corpus:
    """A corpus of the numbered pairs that a reader yields."""
    listed = list(pairs)
    lines, sources, targets = ([pair[part] for pair in listed] for part in (0, 1, 2))
    corpus = Corpus(sources, targets, lines=lines, origin=origin)  # type: ignore[arg-type]
    corpus.reading, corpus.notes = dict(reading), notes
    return corpus


def write_json_lines(file: Path, corpus: Corpus) -> None:
    """Writes the pairs as a training folder keeps them."""
    rows = ({"source": source, "target": target} for source, target in corpus)
    write_private(file, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def from_json_lines(file: Path) -> Corpus:
    """The reverse of `write_json_lines`."""
    sources, targets = [], []
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if row := line.strip() and json.loads(line):
                    sources.append(row["source"])
                    targets.append(row["target"])
            except (ValueError, LookupError, TypeError):
                raise ValueError(
                    f'{file}, line {number:,}: this is not {{"source": …, "target": …}} in UTF-8. '
                    "Mend the line, or delete it."
                ) from None
    return Corpus(sources, targets, origin=str(file))


def _plain_texts(name: str, values: Any) -> list[str]:
    """The texts of a list, an array or a pandas column, each as a plain `str`."""
    if getattr(values, "ndim", 1) != 1:  # Iterating over a DataFrame would give its column names.
        raise ValueError(
            f"`{name}` must be one column of texts; got the shape {values.shape}. "
            'Choose a column, such as frame["source"] or array[:, 0].'
        )
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        values = list(values)
        for index, value in enumerate(values):
            if isinstance(value, str):
                if SURROGATE.search(value):
                    raise ValueError(
                        f"`{name}[{index}]` holds half of a character: {value!r:.60}. "
                        "Mend the text, or leave the pair out."
                    )
            elif str(value) in ("None", "nan", "<NA>"):
                raise ValueError(
                    f"`{name}[{index}]` is missing ({value}). Leave such rows out, as "
                    'frame.dropna() does. If the file has a text such as "NA" there, read it with '
                    "read_table, or with keep_default_na=False in pandas."
                )
    return [str(text) for text in checks.texts(name, values)]


def _shared_reading(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """The files of both readings, and the other entries on which they agree."""
    shared = {key: value for key, value in first.items() if (key, value) in second.items()}
    # The sources of a sum have tags if those of either part do.
    if (features := (second | first).get("features")) is not None:
        shared["features"] = features
    if files := first.get("files", []) + second.get("files", []):
        shared["files"] = list(dict.fromkeys(files))
    return shared | {"swapped": first["swapped"] and second["swapped"]}


def take_groups(groups: list[list[int]], size: int) -> tuple[list[list[int]], list[list[int]]]:
    """The first groups that fit into `size`, at least one, and the others."""
    taken, left, room = [], [], size
    for group in groups:
        if len(group) <= room:
            taken.append(group)
            room -= len(group)
        else:
            left.append(group)
    return (left[:1], left[1:]) if size and not taken else (taken, left)
