"""What a model knows of its training pairs from counting them, and not from its weights."""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kseq2seq.inference.shortlist import Shortlist

_FINGERPRINT_BYTES = 6


@dataclass
class Observations:
    """`fit` fills these in. A model of format 1, or one fitted on a dataset, has none."""

    shortlist: Shortlist | None = None

    paragraph_share: float | None = None
    """The share of the sources that have several sentences."""

    fingerprints: frozenset[bytes] = frozenset()
    """A short hash of each source's ids, or of a sample of them, to notice a test on them."""

    def remember(self, sources: Iterable[np.ndarray]) -> None:
        """Adds the fingerprints of these sources."""
        self.fingerprints |= {*map(_fingerprint, sources)}

    def has_seen(self, source: np.ndarray) -> bool:
        """Whether the model is known to have trained on these ids."""
        return _fingerprint(source) in self.fingerprints

    def get_config(self) -> dict[str, Any]:
        """As JSON can hold it."""
        return {
            "shortlist": self.shortlist and self.shortlist.get_config(),
            "paragraph_share": self.paragraph_share,
            "fingerprints": base64.b64encode(b"".join(sorted(self.fingerprints))).decode(),
        }

    def restore(self, config: dict[str, Any]) -> None:
        """The reverse of `get_config`."""
        self.shortlist = config["shortlist"] and Shortlist.from_config(config["shortlist"])
        self.paragraph_share = config["paragraph_share"]
        joined = base64.b64decode(config["fingerprints"])
        starts = range(0, len(joined), _FINGERPRINT_BYTES)
        self.fingerprints = frozenset(joined[i : i + _FINGERPRINT_BYTES] for i in starts)


def _fingerprint(ids: np.ndarray) -> bytes:
    return hashlib.blake2b(ids.astype("<i4").tobytes(), digest_size=_FINGERPRINT_BYTES).digest()
