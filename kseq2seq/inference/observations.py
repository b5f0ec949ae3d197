"""What a model knows of its training pairs apart from its weights: counts, and the pairs too."""

import base64
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.data.batching import to_ids
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.stream import Pairs
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.inference.shortlist import Shortlist

_MOST_PAIRS = 100_000
"""Of a larger corpus, a sample of this size is remembered."""

_HASH_BYTES = 6


@dataclass
class Observations:
    """`fit` fills these in. A model of format 1, or one fitted on a dataset, has none.

    Only the first two go into a model's file, since that file is handed to others.
    """

    shortlist: Shortlist | None = None

    paragraph_share: float | None = None
    """The share of the sources that have several sentences."""

    source_hashes: frozenset[bytes] = frozenset()
    """What a file of format 2 held in place of the pairs: a short hash of each source's ids."""

    _pairs: Corpus | Path = field(default_factory=lambda: Corpus([], []))

    @property
    def pairs(self) -> Corpus:
        """The pairs that the model is known to have trained on. They may be none."""
        if isinstance(self._pairs, Path):
            rows = []
            # The file is missing in older folders, and only its owner may read it.
            with suppress(FileNotFoundError, PermissionError), self._pairs.open("rb") as file:
                rows = [json.loads(line) for line in file]
            self._pairs = Corpus([row["source"] for row in rows], [row["target"] for row in rows])
        return self._pairs

    def find_pairs_in(self, file: Path) -> None:
        """Takes the pairs from a training folder's file, which is read when they are needed."""
        self._pairs = file.absolute()

    def remember(self, pairs: Pairs) -> None:
        """Adds the pairs of one more `fit`."""
        sample, known = pairs.sample(_MOST_PAIRS).filled(), set(self.pairs)
        self._pairs = self.pairs + sample.select(
            i for i, pair in enumerate(sample) if pair not in known
        )

    def has_seen(self, sources: list[str], tokenizer: Tokenizer) -> list[bool]:
        """Which sources equal a training source, as the tokenizer reads both."""
        seen = self.source_hashes | {*map(_hash, to_ids(tokenizer, self.pairs.sources))}
        return [_hash(ids) in seen for ids in to_ids(tokenizer, sources)]

    def get_config(self) -> dict[str, Any]:
        """What a model's file holds."""
        shortlist = self.shortlist and self.shortlist.get_config()
        return {"shortlist": shortlist, "paragraph_share": self.paragraph_share}

    def restore(self, config: dict[str, Any]) -> None:
        """The reverse of `get_config`."""
        self.shortlist = config["shortlist"] and Shortlist.from_config(config["shortlist"])
        self.paragraph_share = config["paragraph_share"]
        joined = base64.b64decode(config.get("fingerprints", ""))
        starts = range(0, len(joined), _HASH_BYTES)
        self.source_hashes = frozenset(joined[start : start + _HASH_BYTES] for start in starts)


def _hash(ids: np.ndarray) -> bytes:
    return hashlib.blake2b(ids.astype("<i4").tobytes(), digest_size=_HASH_BYTES).digest()
