"""Tells the user of texts that are unlike those that a model was trained on."""

from collections.abc import Sequence
from itertools import chain, compress, islice
from typing import Any

from kseq2seq.common.wording import first_lines
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.tags import is_tagged
from kseq2seq.text.tokenizer import PlainTokenizer
from kseq2seq.translator.card import Card


def unseen_notice(
    tokenizer: PlainTokenizer,
    sources: list[list[str]],
    unit: str,
    numbers: Sequence[int] | None = None,
) -> str | None:
    """What the model has never seen in these sources' segments. `unit` is "text" or "line"."""
    of_segments = iter(tokenizer.unseen_tokens([*chain(*sources)]))
    unseen = [[*chain(*islice(of_segments, len(segments)))] for segments in sources]
    if not any(unseen):
        return None
    places = _places(unseen, unit, numbers)
    reading = f"in {tokenizer.only_case} case, or else " if tokenizer.only_case else ""
    return (
        f"The model has never seen {_listed(unseen)} ({places}), and reads each {reading}as <unk>."
    )


def lost_notice(lost: list[list[str]], unit: str, numbers: Sequence[int] | None) -> str | None:
    """What a model of sounds leaves out of each source, such as a number or a foreign word."""
    if not any(lost):
        return None
    return (
        f"The model has no pronunciation for {_listed(lost)} ({_places(lost, unit, numbers)}), and "
        "writes nothing in that place. Spell it out, or add it as a correction."
    )


def tag_notice(
    card: Card, sources: list[str], unit: str, numbers: Sequence[int] | None = None
) -> str | None:
    """For a model with tags: those that it has never seen or combined, and sources with none."""
    tokenizer, known, sentences = card.source_tokenizers[0], set(card.tags), []
    given = [*map(tokenizer.tags_of, sources)]
    unseen = [[tag for tag in tags if tag not in known] for tags in given]
    if any(uncombined := [card.statistics.uncombined(known.intersection(x)) for x in given]):
        sentences.append(
            f"Training never combined the tags {_listed(uncombined)} "
            f"({_places(uncombined, unit, numbers)}), so the form may be wrong."
        )
    if any(unseen):
        sentences.append(
            f"The model has never seen the tags {_listed(unseen)} "
            f"({_places(unseen, unit, numbers)}), and leaves them out."
        )
    if any(are_bare := [bool(source.strip()) and not is_tagged(source) for source in sources]):
        sentences.append(
            "The model was trained with tags, and none are given "
            f"({_places(are_bare, unit, numbers)}). "
            f"Write the text, a tab, and tags such as {';'.join(tokenizer.tags[:2])!r:.60}."
        )
    return " ".join(sentences) or None


def cut_notice(are_cut: list[bool], unit: str, numbers: Sequence[int] | None = None) -> str | None:
    """Which outputs the length limit has ended."""
    if not any(are_cut):
        return None
    return (
        f"The length limit cut the output ({_places(are_cut, unit, numbers)}). If it is not just "
        "repeating itself, raise `max_length`."
    )


def unwritable_notice(tokenizer: Any, valid: Corpus) -> str | None:
    """How many validation targets the model can never get right, if any."""
    unseen = tokenizer.unseen_tokens(valid.targets)
    if not (lines := [*compress(valid.lines, unseen)]):
        return None
    return (
        f"{len(lines):,} of the {len(valid):,} validation targets ({first_lines(lines)}) hold "
        f"tokens that the model cannot write, such as {_listed(unseen)}. If they are many, split "
        "the targets into characters or subwords."
    )


def _places(found: Sequence[object], unit: str, numbers: Sequence[int] | None) -> str:
    return first_lines([*compress(numbers or range(1, len(found) + 1), found)], unit)


def _listed(unseen: list[list[str]]) -> str:
    tokens = list(dict.fromkeys(chain(*unseen)))
    return ", ".join(f"{token!r:.30}" for token in tokens[:12]) + (
        " and more" if tokens[12:] else ""
    )
