"""The package's pretrained model of pronunciation, as the start of a user's own.

`examples/pretrain_pronunciation.py` trained it on WikiPron. The user's model has only the user's
letters and phones. Each of those starts from the pretrained vector of the same or a similar symbol.
The weights' credit and terms are in export/licenses/wikipron.txt.
"""

import json
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.data.tokenizers import SPECIAL_TOKENS, UNK
from kseq2seq.model import Seq2Seq

_FILE = Path(__file__).with_suffix(".npz")
_FIRST_ID = len(SPECIAL_TOKENS)


@cache
def header() -> dict[str, Any]:
    """The model's `shape`, as settings; and its `letters`, `phones` and `languages`."""
    with np.load(_FILE) as arrays:
        return json.loads(str(arrays["header"]))


def start_from_pretrained(model: Seq2Seq) -> None:
    """Gives a new model of the pretrained shape its first weights."""
    with np.load(_FILE) as arrays:
        letters, phones, *others = (
            arrays[f"weight_{index}"].astype(np.float32) for index in range(len(model.core.weights))
        )
        # In pretraining, these told the model the direction, and that the language may be any.
        added = arrays["directions"][int(model.is_backward)] + arrays["languages"][0]
    letters[_FIRST_ID:] += added
    sources, targets = (
        model.source_tokenizer.untagged().vocabulary,
        model.target_tokenizer.vocabulary,
    )
    for weight, values in zip(model.core.weights, [letters, phones, *others], strict=True):
        if weight is model.source_embedding.embeddings:
            values = _rows_for(sources, values, weight.numpy(), _similar_letters)
        elif weight is model.target_embedding.embeddings:
            values = _rows_for(targets, values, weight.numpy(), _similar_phones)
        elif weight is model.core.output_layer.bias:
            values = _rows_for(
                targets, values, np.full(len(targets), values[UNK] / 2), _similar_phones
            )
        weight.assign(values)
    model.statistics = replace(model.statistics, is_from_wikipron=True)


def _rows_for(
    tokens: list[str], table: np.ndarray, fresh: np.ndarray, similar: Callable[[str], list[int]]
) -> np.ndarray:
    """The table's mean row for each token. A fresh row tells apart two tokens that got the same."""
    rows, taken = fresh.astype(np.float32), set[tuple[int, ...]]()
    rows[:_FIRST_ID] = table[:_FIRST_ID]
    for index, token in sorted([*enumerate(tokens)][_FIRST_ID:], key=lambda each: len(each[1])):
        if found := tuple(similar(token)):
            rows[index] = table[[*found]].mean(axis=0) + (
                0.3 * rows[index] if found in taken else 0
            )
            taken.add(found)
    return rows


def _similar_phones(phone: str) -> list[int]:
    """The id of the phone's longest known beginning: a rare `aːː` starts as `aː`."""
    known = header()["phones"]
    starts = (phone[:length] for length in range(len(phone), 0, -1))
    return [_FIRST_ID + known.index(start) for start in starts if start in known][:1]


def _similar_letters(letter: str) -> list[int]:
    """The letter's id; or its namesakes' ids, as KHMER LETTER KA has in the scripts of India."""

    def name(character: str) -> str:
        return unicodedata.name(character[0], character).split(" ", 1)[-1]

    known = header()["letters"]
    if letter.lower() in known:
        return [_FIRST_ID + known.index(letter.lower())]
    return [index for index, other in enumerate(known, _FIRST_ID) if name(other) == name(letter)]
