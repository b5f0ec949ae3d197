"""Signs of whether an output is right, which need no reference."""

import re

import numpy as np

from kseq2seq.inference.codec import TextCodec
from kseq2seq.text.pipeline import Segment

MEANINGS = {
    "memory": "The output is a correction or a known pair, as written, and not the model's.",
    "similar": "The output is the answer to a similar source among the training pairs.",
    "unseen": "The source has a character that training never showed, and it did not come through.",
    "cut": "The length limit ended the output.",
    "number": "A number of the source is not in the output in digits.",
    "dropped": "A stretch of the source got hardly any attention, so it may be missing.",
}

_DROPPED_TOKENS = 4
_LITTLE_ATTENTION = 0.35


def flags_of(
    codec: TextCodec, segment: Segment, output: str, finished: bool, coverage: np.ndarray | None
) -> list[str]:
    """The flags of a model's output. `coverage` is the attention that each source token got."""
    text = segment.text.partition("\t")[0] if codec.has_tags else segment.text
    keeps_numbers = "numbers" not in codec.habits.rewritten
    are_raised = {
        "unseen": not codec.unseen_characters(text) <= codec.unseen_characters(output),
        "cut": not finished,
        "number": keeps_numbers and not _numbers(text) <= _numbers(output),
        "dropped": coverage is not None and _seems_dropped(coverage),
    }
    return [flag for flag, is_raised in are_raised.items() if is_raised]


def _numbers(text: str) -> set[str]:
    return set(re.findall("[0-9]+", text))


def _seems_dropped(coverage: np.ndarray) -> bool:
    """Whether some tokens in a row got much less attention, over all steps, than is their share."""
    if len(coverage) <= _DROPPED_TOKENS:
        return False
    means = np.lib.stride_tricks.sliding_window_view(coverage, _DROPPED_TOKENS).mean(axis=1)
    return bool(means.min() < _LITTLE_ATTENTION)
