"""The target tokens that are worth considering for a source, so that a fast search skips the rest.

A source's list holds the commonest tokens, and the likeliest translations of each of its own tokens
(Jean et al., 2015). The output layer then computes only the tokens that a batch lists.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from kseq2seq.data.alignment import Lexicon
from kseq2seq.data.tokenizers import EOS, PAD, Tokenizer

SMALLEST_VOCABULARY = 1_000
"""Below this many target tokens, a list would spare too little."""

_COMMON = 150
_TRANSLATIONS = 40


@dataclass(frozen=True, eq=False)
class Shortlist:
    """What was learned for the lists. Unused places hold `PAD`."""

    common: np.ndarray
    """`[tokens]`: the ids that are on every list."""

    translations: np.ndarray
    """`[source vocabulary, n]`: the ids that each source token adds."""

    @classmethod
    def learn(cls, lexicon: Lexicon, source: Tokenizer, target: Tokenizer) -> "Shortlist":
        """With one vocabulary for both sides, each token also adds itself, so it can be copied."""
        commonest = np.argsort(-np.bincount(lexicon.targets, lexicon.counts), kind="stable")
        common = np.union1d([*range(EOS + 1), *target.placeholder_ids], commonest[:_COMMON])
        is_rare = ~np.isin(lexicon.targets, common)
        best = Lexicon(*(column[is_rare] for column in lexicon)).best(_TRANSLATIONS)
        translations = np.full([source.vocabulary_size, 1 + _TRANSLATIONS], PAD, np.int32)
        translations[best.sources, 1 + best.ranks()] = best.targets
        translations[PAD] = PAD
        if source.untagged() is target:
            translations[: target.vocabulary_size, 0] = range(target.vocabulary_size)
        return cls(common.astype(np.int32), translations)

    def joined(self, older: "Shortlist") -> "Shortlist":
        """For fine-tuning: these tokens and as many older ones; or `older`, if it has them all."""
        new_rows = self.translations.tolist()
        old_rows = older.translations.tolist() + [[]] * (len(new_rows) - len(older.translations))
        lists = [
            (self.common.tolist(), older.common.tolist()),
            *zip(new_rows, old_rows, strict=True),
        ]
        if all(old and set(new) <= {PAD, *old} for new, old in lists):
            return older
        common, *rows = (_new_then_old(new, old) for new, old in lists)
        return Shortlist(np.array(common, np.int32), np.array(rows, np.int32))

    def get_config(self) -> dict[str, Any]:
        """As JSON can hold it."""
        packed = base64.b64encode(zlib.compress(self.translations.astype("<i4").tobytes())).decode()
        return {
            "common": self.common.tolist(),
            "rows": len(self.translations),
            "translations": packed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Shortlist":
        """The reverse of `get_config`."""
        ids = np.frombuffer(zlib.decompress(base64.b64decode(config["translations"])), "<i4")
        return cls(np.array(config["common"], np.int32), ids.reshape(config["rows"], -1))


def lists_for(shortlists: Sequence[Shortlist], sources: Sequence[tf.Tensor]) -> tf.Tensor:
    """`[batch, tokens]`: for each input, the ids that any member lists for its own source ids.

    They rise, and a short row repeats its last id, which the output layer then leaves out.
    """
    batch, parts = tf.shape(sources[0])[0], []
    for shortlist, ids in zip(shortlists, sources, strict=True):
        parts.append(tf.tile(shortlist.common[None], [batch, 1]))
        parts.append(tf.reshape(tf.gather(shortlist.translations, ids), [batch, -1]))
    ids = tf.sort(tf.concat(parts, axis=1))
    is_first = tf.not_equal(ids, tf.pad(ids[:, :-1], [[0, 0], [1, 0]], constant_values=-1))
    lists = tf.ragged.boolean_mask(ids, is_first).to_tensor(-1)
    return tf.where(lists < 0, ids[:, -1:], lists)


def _new_then_old(new: list[int], old: list[int]) -> list[int]:
    """Each id once, in a list twice as long as `new`."""
    ids = [token for token in dict.fromkeys(new + old) if token != PAD]
    return (ids + [PAD] * 2 * len(new))[: 2 * len(new)]
