"""Pairs that are read chunk by chunk: from files too large for memory, or from several corpora."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from kseq2seq.common import checks
from kseq2seq.pairs.corpus import Corpus, gather, swapped_reading


class Stream:
    """Pairs that are read from their files at each pass. `fit` takes it in place of a `Corpus`.

    `stream_table` and `stream_parallel` make one. `len` counts the pairs, which takes a pass.
    `reading` and `notes` are those of a `Corpus`. With several shards, `reading` lists every file
    and describes the first.
    """

    def __init__(self, read: Callable[[], Iterator[Corpus]], origin: str) -> None:
        self._read, self.origin = read, origin
        self.reading: dict[str, Any] = {"swapped": False}
        self.notes: tuple[str, ...] = ()
        self._count: int | None = None

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return (pair for chunk in self.chunks() for pair in chunk)

    def __len__(self) -> int:
        return sum(map(len, self.chunks())) if self._count is None else self._count

    def __repr__(self) -> str:
        return f"<Stream from {self.origin}>"

    @property
    def has_tags(self) -> bool:
        """Whether the sources have tags, from a column that `features` names."""
        return "features" in self.reading

    def chunks(self) -> Iterator[Corpus]:
        """One pass, some thousands of pairs at a time."""
        count = 0
        for chunk in self._read():
            count += len(chunk)
            yield chunk
        self._count = count

    def swap(self) -> "Stream":
        """The same pairs, from target to source."""
        swapped = self._with_each_chunk(Corpus.swap)
        swapped.reading = swapped_reading(self.reading)
        return swapped

    def without(self, held_out: Corpus) -> "Stream":
        """The pairs whose sources are not among those of `held_out`."""
        checks.instance("held_out", held_out, Corpus, "stream.sample(1000)")
        return self._with_each_chunk(lambda chunk: chunk.without(held_out))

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
        return gather((pair for _, pair in sorted(kept)), self.origin, self.reading, self.notes)

    def _with_each_chunk(self, change: Callable[[Corpus], Corpus]) -> "Stream":
        """A stream of the changed chunks, with this one's origin, reading and notes."""
        stream = Stream(lambda: map(change, self.chunks()), self.origin)
        stream.reading, stream.notes = dict(self.reading), self.notes
        return stream


Pairs = Corpus | Stream


class Mixture(Stream):
    """Several corpora to train on together. `fit` and `train` take it in place of a `Corpus`.

    Validation pairs are split off the primary corpus alone, and `train` takes the settings from it
    alone. The vocabularies are learned from all the corpora.

    >>> sentences, words = Corpus(["Hi."], ["안녕."]), Corpus(["cat", "dog"], ["고양이", "개"])
    >>> len(Mixture(sentences, words, weights=[2, 0.5]))
    3

    Args:
        primary: The pairs of the task itself, as a `Corpus` or a `Stream`.
        *others: Further pairs, such as a dictionary.
        weights: For each corpus, how often an epoch trains on each of its pairs: 2 is twice, and
            0.5 is a random half, drawn anew in each epoch. By default all are 1.
    """

    def __init__(
        self, primary: Pairs, *others: Pairs, weights: Sequence[float] | None = None
    ) -> None:
        corpora = [primary, *others]
        weights = [1] * len(corpora) if weights is None else weights
        checks.same_length(corpora=corpora, weights=weights)
        if any(isinstance(each, Mixture) or not isinstance(each, Pairs) for each in corpora):
            raise ValueError("Each part of a Mixture must be a Corpus or a Stream from files.")
        self.parts = [(c, checks.positive("weights", weights[i])) for i, c in enumerate(corpora)]
        origin = " and ".join(corpus.origin for corpus in corpora)
        super().__init__(lambda: (chunk for each in corpora for chunk in chunks_of(each)), origin)
        self.reading = dict(primary.reading)
        self.notes = tuple(note for corpus in corpora for note in corpus.notes)

    def swap(self) -> "Mixture":
        return self._with_each_part(lambda corpus: corpus.swap())

    def without(self, held_out: Corpus) -> "Mixture":
        return self._with_each_part(lambda corpus: corpus.without(held_out))

    def _with_each_part(self, change: Callable[[Pairs], Pairs]) -> "Mixture":
        corpora, weights = zip(*self.parts, strict=True)
        return Mixture(*map(change, corpora), weights=weights)


def parts_of(pairs: Pairs) -> list[tuple[Pairs, float]]:
    """Each corpus with its weight, the primary first. A lone corpus is its own primary."""
    return pairs.parts if isinstance(pairs, Mixture) else [(pairs, 1.0)]


def chunks_of(pairs: Pairs) -> Iterator[Corpus]:
    """One pass over the pairs. A corpus is one chunk."""
    return pairs.chunks() if isinstance(pairs, Stream) else iter([pairs])
