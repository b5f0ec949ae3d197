"""Reads files that are too large for memory as a `Stream`."""

import os
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.stream import Stream
from kseq2seq.tool.documents.files import is_pipe, name_of
from kseq2seq.tool.documents.lines import open_parallel
from kseq2seq.tool.documents.reader import Reader
from kseq2seq.tool.documents.table import Features, LayoutOptions, open_table

Shards = FilePath | Sequence[FilePath]

_CHUNK_SIZE = 10_000


def stream_table(
    path: Shards,
    *,
    columns: Sequence[str] | Sequence[int] | None = None,
    features: Features = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    paradigms: bool | None = None,
    encoding: str = "utf-8",
) -> Stream:
    """`read_table` as a `Stream`. `path` may be a list of shards; each is a table of its own."""
    options = LayoutOptions(columns, features, delimiter, header, quoting, paradigms)
    return _stream([open_table(shard, options, encoding) for shard in _listed("path", path)])


def stream_parallel(source_path: Shards, target_path: Shards, *, encoding: str = "utf-8") -> Stream:
    """`read_parallel` as a `Stream`. Each side may be a list of shards, aligned one by one."""
    sources, targets = _listed("source_path", source_path), _listed("target_path", target_path)
    checks.same_length(source_path=sources, target_path=targets)
    return _stream(
        [open_parallel(*paths, encoding) for paths in zip(sources, targets, strict=True)]
    )


def _stream(shards: list[Reader]) -> Stream:
    def read() -> Iterator[Corpus]:
        for shard in shards:
            pairs = shard.pairs()
            while chunk := shard.gather(islice(pairs, _CHUNK_SIZE)):
                yield chunk
            for note in shard.notes_of_pass():  # It comes too late for the stream's own notes.
                warnings.warn(note, stacklevel=1)

    for shard in shards:
        next(shard.pairs(), None)  # A wrong path or layout shows now, not in the middle of a pass.
    stream = Stream(read, shards[0].origin + (" and further shards" if shards[1:] else ""))
    files = [file for shard in shards for file in shard.reading["files"]]
    stream.reading = shards[0].reading | {"files": files}
    stream.notes = tuple(note for shard in shards for note in shard.notes)
    return stream


def _listed(name: str, paths: Any) -> list[FilePath]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise ValueError(f"`{name}` is an empty list. Name at least one file.")
    if pipe := next(filter(is_pipe, listed), None):
        raise ValueError(
            f"{name_of(pipe)} is a pipe, which can be read only once, and a stream reads its files "
            "at every pass. Save it to a file, or read it into memory instead of streaming it."
        )
    return listed
