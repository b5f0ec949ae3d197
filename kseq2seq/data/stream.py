"""Pairs that stay in their files, for a corpus that is too large for memory."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from kseq2seq import checks
from kseq2seq.checks import FilePath
from kseq2seq.data.corpus import Corpus, NumberedPair, gather
from kseq2seq.data.readers.lines import open_parallel
from kseq2seq.data.readers.table import open_table

Shards = FilePath | Sequence[FilePath]

_CHUNK_SIZE = 10_000


class Stream:
    """Pairs that are read from their files at each pass. `fit` takes it in place of a `Corpus`.

    `stream_table` and `stream_parallel` make one. `len` counts the pairs, which takes a pass.
    """

    def __init__(self, read: Callable[[], Iterator[Corpus]], origin: str) -> None:
        self._read, self.origin = read, origin
        self._count: int | None = None

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return (pair for chunk in self.chunks() for pair in chunk)

    def __len__(self) -> int:
        return sum(map(len, self.chunks())) if self._count is None else self._count

    def __repr__(self) -> str:
        return f"<Stream from {self.origin}>"

    def chunks(self) -> Iterator[Corpus]:
        """One pass, some thousands of pairs at a time."""
        count = 0
        for chunk in self._read():
            count += len(chunk)
            yield chunk
        self._count = count

    def swap(self) -> "Stream":
        """The same pairs, from target to source."""
        return Stream(lambda: map(Corpus.swap, self.chunks()), self.origin)

    def without(self, held_out: Corpus) -> "Stream":
        """The pairs whose sources are not among those of `held_out`."""
        checks.instance("held_out", held_out, Corpus, "stream.sample(1000)")
        return Stream(lambda: (chunk.without(held_out) for chunk in self.chunks()), self.origin)

    def sample(self, count: int = 100_000, *, seed: int = 0) -> Corpus:
        """At most `count` pairs, each as likely as any other: for a vocabulary, or validation."""
        checks.integer("count", count)
        draw = random.Random(checks.integer("seed", seed, 0))
        pairs = (
            (line, *pair)
            for chunk in self.chunks()
            for line, pair in zip(chunk.lines, chunk, strict=True)
        )
        kept = list(enumerate(islice(pairs, count)))
        for index, pair in enumerate(pairs, count):
            if (place := draw.randrange(index + 1)) < count:
                kept[place] = index, pair
        return gather(self.origin, (pair for _, pair in sorted(kept)))


Pairs = Corpus | Stream


def stream_table(
    path: Shards,
    *,
    columns: Sequence[str] | Sequence[int] | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Stream:
    """`read_table` as a `Stream`. `path` may be a list of shards; each is a table of its own."""
    shards = _listed("path", path)
    return _stream(lambda: (open_table(p, columns, delimiter, header, encoding) for p in shards))


def stream_parallel(source_path: Shards, target_path: Shards, *, encoding: str = "utf-8") -> Stream:
    """`read_parallel` as a `Stream`. Each side may be a list of shards, aligned one by one."""
    sources, targets = _listed("source_path", source_path), _listed("target_path", target_path)
    checks.same_length(source_path=sources, target_path=targets)
    shards = list(zip(sources, targets, strict=True))
    return _stream(lambda: (open_parallel(*paths, encoding) for paths in shards))


def _stream(open_shards: Callable[[], Iterator[tuple[str, Iterator[NumberedPair]]]]) -> Stream:
    def read() -> Iterator[Corpus]:
        for origin, pairs in open_shards():
            while chunk := gather(origin, islice(pairs, _CHUNK_SIZE)):
                yield chunk

    origins = []
    for origin, pairs in open_shards():
        next(pairs, None)  # A wrong path or layout shows now, not in the middle of a pass.
        origins.append(origin)
    return Stream(read, origins[0] + " and further shards" * (len(origins) > 1))


def _listed(name: str, paths: Any) -> list[FilePath]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise ValueError(f"`{name}` is an empty list. Name at least one file.")
    return listed
