"""Tells the user of texts that a vocabulary does not cover."""

from collections.abc import Sequence
from itertools import chain, compress

from kseq2seq.data.batching import first_lines
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.tokenizers import Tokenizer


def unseen_notice(
    tokenizer: Tokenizer, sources: list[str], unit: str, numbers: Sequence[int] | None = None
) -> str | None:
    """What the model has never seen in these sources, if anything. `unit` is "text" or "line"."""
    unseen = tokenizer.unseen_tokens(sources)
    if not any(unseen):
        return None
    places = first_lines([*compress(numbers or range(1, len(sources) + 1), unseen)], unit)
    reading = f"in {tokenizer.only_case} case, or else " if tokenizer.only_case else ""
    return (
        f"The model has never seen {_listed(unseen)} ({places}), and reads each {reading}as <unk>."
    )


def unwritable_notice(tokenizer: Tokenizer, valid: Corpus) -> str | None:
    """How many validation targets the model can never get right, if any."""
    unseen = tokenizer.unseen_tokens(valid.targets)
    if not (lines := [*compress(valid.lines, unseen)]):
        return None
    return (
        f"{len(lines):,} of the {len(valid):,} validation targets ({first_lines(lines)}) hold "
        f"tokens that the model cannot write, such as {_listed(unseen)}. If they are many, split "
        "the targets into characters or subwords."
    )


def _listed(unseen: list[list[str]]) -> str:
    tokens = list(dict.fromkeys(chain(*unseen)))
    return ", ".join(f"{token!r:.30}" for token in tokens[:12]) + " and more" * (len(tokens) > 12)
