"""`target_text`: text in the target's language, and the pairs that a reverse model makes of it.

Back-translation gives each target a synthetic source. Those sources have mistakes, but the targets
are real, and the targets are what a model learns to write.
"""

import os
import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice
from typing import Any, NamedTuple

from kseq2seq.common import checks
from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.kinds import are_single_words
from kseq2seq.text.patterns import ADDRESS, COMMON, canonical, script_of
from kseq2seq.text.word_list import WORD_END, WORD_START, ngrams_of
from kseq2seq.tool.documents.files import name_of
from kseq2seq.tool.documents.lines import read_lines
from kseq2seq.tool.documents.plain_text import words_of_table
from kseq2seq.tool.runs.planning import Plan

MAX_LINES = 2_000_000

_MARKER = "\x01 "
"""It begins each synthetic sentence, so that the model can tell those from the real ones."""

_TEMPERATURE = 0.7
_JOINERS = "-'’_"


class TargetText(NamedTuple):
    """What a run takes from the text."""

    entries: list[str]
    """Its different words, for a model of words; and otherwise its different lines."""

    may_ship: Callable[[str], bool] = bool
    """Whether an export may spell out some letters, or a word with the marks of both its ends."""


def read_target_text(text: Any, encoding: str = "utf-8") -> list[str]:
    """The lines of a file, or the texts of a list, without the blank ones."""
    is_file = isinstance(text, str | os.PathLike)
    name = name_of(text) if is_file else "`target_text`"
    given = read_lines(text, encoding) if is_file else checks.texts("target_text", text)
    lines = [*islice(filter(None, map(str.strip, given)), MAX_LINES + 1)]
    if not 0 < len(lines) <= MAX_LINES:
        raise ValueError(
            f"{name} has {f'over {MAX_LINES:,} lines' if lines else 'no text'}. It should have "
            f"from 1 to {MAX_LINES:,} lines, each with a word, a sentence or a paragraph."
        )
    if 2 * sum("\t" in line for line in words_of_table(lines) or lines) > len(lines):
        raise ValueError(
            f"{name} has columns. Keep only the text in the target's language; or, if these are "
            "pairs, pass them as `extra_pairs`."
        )
    return lines


def target_text_of(lines: list[str], plan: Plan) -> TargetText:
    """For a model of words, a list may be shipped whole. Of running text, only the common may."""
    targets = plan.sample.sample(2000).targets
    if not plan.has_words:
        return TargetText(_checked_entries(lines, targets))
    lines = words_of_table(lines) or lines
    if are_single_words(targets):
        # In a list, a form may have several words. In running text, a short line is no entry.
        rows, longest = _words_in(lines), 3
        is_list = 4 * sum(len(row) == 1 for row in rows) >= 3 * len(rows)
        phrases = [" ".join(row) for row in rows if is_list and len(row) in (2, 3)]
        entries = [*chain(*rows), *phrases]
    else:
        rows, longest = [line.split() for line in lines], max(len(to.split()) for to in targets)
        is_list, entries = 4 * sum(len(row) <= longest for row in rows) >= 3 * len(rows), lines
    entries = _checked_entries(entries or [""], targets)
    has_repeats = len(set(lines)) < 0.7 * len(lines)  # As a text has with one word to a line.
    if is_list and not has_repeats and all(len(row) <= longest for row in rows):
        return TargetText(entries)

    texts_with: dict[str, set[int]] = defaultdict(set)
    for number, row in enumerate(rows if is_list else dict.fromkeys(map(tuple, rows))):
        is_listed = is_list and not has_repeats and len(row) <= longest
        for word in [*row, " ".join(row)] if is_listed else row:
            if len(texts := texts_with[canonical(word).lower()]) < COMMON:
                texts.update(range(-COMMON, 0) if is_listed else [number])
    return TargetText(entries, _common_spellings(texts_with).__contains__)


def _common_spellings(texts_with_word: dict[str, set[int]]) -> set[str]:
    """The words and the n-grams that at least `COMMON` different texts hold."""
    texts_with: dict[str, set[int]] = defaultdict(set)
    for word, numbers in texts_with_word.items():
        for spelling in (WORD_START + word + WORD_END, *ngrams_of(word)):
            if len(texts_with[spelling]) < COMMON:
                texts_with[spelling] |= numbers
    return {spelling for spelling, numbers in texts_with.items() if len(numbers) >= COMMON}


def _checked_entries(lines: list[str], targets: list[str]) -> list[str]:
    entries = [*filter(None, dict.fromkeys(map(canonical, lines)))]
    scripts, sample = {*map(script_of, "".join(targets))}, entries[:: 1 + len(entries) // 2000]
    foreign = [
        text for text in sample if not scripts.issuperset(filter(None, map(script_of, text)))
    ]
    if 2 * len(foreign) >= len(sample):
        raise ValueError(
            f"`target_text` is not written like the targets: it has {(foreign or lines)[0]!r:.40}, "
            f"and they have {targets[0]!r:.40}. It must be in the language that the model writes."
        )
    return entries


def back_translated(reverse: Seq2Seq, entries: list[str], plan: Plan, most: int) -> Corpus:
    """Synthetic pairs for at most `most` of the entries, drawn at random."""
    seed, tokenizer = plan.settings.seed, reverse.source_tokenizer
    targets = random.Random(seed).sample(entries, min(most, len(entries)))
    if not plan.has_words:
        # A sentence that is also a validation target would make the validation score a lie.
        held_out = {canonical(text).lower() for text in plan.valid.targets}
        segments = reverse.translator.card.pipeline().segments
        sentences = (
            part.source
            for text in targets
            if text.lower() not in held_out
            for part in segments(text)
        )
        targets = [text for text in dict.fromkeys(sentences) if text.lower() not in held_out][:most]
    targets = [
        text
        for text, ids, unseen in zip(
            targets, tokenizer.to_ids(targets), tokenizer.unseen_tokens(targets), strict=True
        )
        if len(ids) <= reverse.max_training_length // 2 and not unseen
    ]
    options: dict[str, Any] = {"split_sentences": False, "verbose": False}
    if plan.has_words:  # Samples vary as real spellings do.
        sources = reverse.sample(targets, temperature=_TEMPERATURE, seed=seed, **options)
    else:
        sources = reverse.translate(targets, beam_size=1, **options)
    synthetic = Corpus(sources, targets).filled()
    if not synthetic:
        raise ValueError(
            "No line of `target_text` can be used: each is too long, is a validation target, or "
            "has tokens that the pairs lack. Give other text, and a new folder."
        )
    marker = _MARKER if isinstance(reverse.target_tokenizer, SubwordTokenizer) else ""
    return Corpus([marker + source for source in synthetic.sources], synthetic.targets)


def _words_in(lines: list[str]) -> list[list[str]]:
    """The words of each line, without addresses, numbers and punctuation."""
    text = re.sub(ADDRESS, " ", "\n".join(lines), flags=re.ASCII)
    others = {c for c in set(text) if unicodedata.category(c)[0] not in "LM"} - {*_JOINERS, "\n"}
    lines = text.translate(dict.fromkeys(map(ord, others), " ")).split("\n")
    return [[word.strip(_JOINERS) for word in line.split()] for line in lines]
