"""Signs of whether an output is right, which need no reference."""

import re

import numpy as np

from kseq2seq.text.pipeline import Segment
from kseq2seq.text.tags import text_of
from kseq2seq.text.units import may_have_lost_a_unit
from kseq2seq.translator.card import Card

MEANINGS = {
    "memory": "The output is a correction or a known pair, as written, and not the model's.",
    "similar": "The output is the answer to a similar source among the training pairs.",
    "unseen": "The source has a character that the model cannot read, and it did not come through.",
    "name": "A word with a capital was passed through as a name, since the model does not know it.",
    "tags": "The tags are missing, unknown, or a combination that training never had.",
    "cut": "The length limit ended the output.",
    "number": "A number of the source is not in the output in digits.",
    "unit": "A number has a unit, and the output lacks the word that training shows for it.",
    "dropped": "A stretch of the source got hardly any attention, so it may be missing.",
}

_DROPPED_TOKENS = 4
_LITTLE_ATTENTION = 0.35


def flags_of(
    card: Card, segment: Segment, output: str, finished: bool, coverage: np.ndarray | None
) -> list[str]:
    """The flags of a model's output. `coverage` is the attention that each source token got."""
    text = text_of(segment.text, bool(card.tags))
    keeps_numbers = "numbers" not in card.habits.rewritten
    unseen, has_words = card.unseen_characters, card.habits.task.has_words
    are_raised = {
        "unseen": segment.is_lost or not unseen(text) <= unseen(output),
        "name": not has_words and any(_may_be_no_name(each, segment) for each in segment.originals),
        "tags": bool(card.tags and text) and _has_odd_tags(card, segment.text),
        "cut": not finished,
        "number": keeps_numbers and not _numbers(text) <= _numbers(output),
        "unit": bool(segment.originals)
        and may_have_lost_a_unit(segment.source, output, card.habits.units),
        # A word's silent letters, or a date's weekday, rightly get no attention.
        "dropped": not has_words and coverage is not None and _seems_dropped(coverage),
    }
    return [flag for flag, is_raised in are_raised.items() if is_raised]


def _has_odd_tags(card: Card, source: str) -> bool:
    tokenizer = card.source_tokenizers[0]
    tags = tokenizer.tags_of(source)
    return (
        not tags or not set(tags) <= set(tokenizer.tags) or bool(card.statistics.uncombined(tags))
    )


def _may_be_no_name(original: str, segment: Segment) -> bool:
    """Whether a protected span is one word of the source, such as "Okafor" but also "Tuesday"."""
    return original.isalpha() and original.istitle() and original in segment.source


def _numbers(text: str) -> set[str]:
    return set(re.findall("[0-9]+", text))


def _seems_dropped(coverage: np.ndarray) -> bool:
    """Whether some tokens in a row got much less attention, over all steps, than is their share."""
    if len(coverage) <= _DROPPED_TOKENS:
        return False
    means = np.lib.stride_tricks.sliding_window_view(coverage, _DROPPED_TOKENS).mean(axis=1)
    return bool(means.min() < _LITTLE_ATTENTION)
