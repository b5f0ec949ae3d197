"""`target_text`: text in the target's language, and the pairs that a reverse model makes of it.

Back-translation gives each target a synthetic source. Those sources have mistakes, but the targets
are real, and the targets are what a model learns to write.
"""

import os
import random
import re
import unicodedata
from itertools import islice
from typing import Any

from kseq2seq.common import checks
from kseq2seq.data.batching import to_ids
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.kinds import are_single_words
from kseq2seq.data.readers.files import name_of
from kseq2seq.data.readers.lines import read_lines
from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.model import Seq2Seq
from kseq2seq.recipes.planning import Plan
from kseq2seq.text.patterns import ADDRESS, canonical, script_of

MAX_LINES = 2_000_000

_MARKER = "\x01 "
"""It begins each synthetic sentence, so that the model can tell those from the real ones."""

_TEMPERATURE = 0.7
_COUNT_OF_A_WORD = re.compile(r"[\t,;] ?[0-9.]+$")
_JOINERS = "-'’_"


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
    if 2 * sum("\t" in _COUNT_OF_A_WORD.sub("", line) for line in lines) > len(lines):
        raise ValueError(
            f"{name} has columns. Keep only the text in the target's language; or, if these are "
            "pairs, pass them as `extra_pairs`."
        )
    return lines


def entries_of(lines: list[str], plan: Plan) -> list[str]:
    """The different words of the text, for a model of words; and otherwise its different lines."""
    targets = plan.sample.sample(2000).targets
    if plan.has_words:
        lines = [_COUNT_OF_A_WORD.sub("", line) for line in lines]
    if plan.has_words and are_single_words(targets):
        lines = _words_in(lines)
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
        segments = reverse._graphs.codec.pipeline().segments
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
            targets, to_ids(tokenizer, targets), tokenizer.unseen_tokens(targets), strict=True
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


def _words_in(lines: list[str]) -> list[str]:
    """The words, without addresses, numbers and punctuation. An export will hold them all."""
    text = re.sub(ADDRESS, " ", "\n".join(lines), flags=re.ASCII)
    others = {c for c in set(text) if unicodedata.category(c)[0] not in "LM"} - {*_JOINERS, "\n"}
    lines = text.translate(dict.fromkeys(map(ord, others), " ")).split("\n")
    rows = [[word.strip(_JOINERS) for word in line.split()] for line in lines]
    # In a list, a form may have several words. In running text, a short line is no word.
    is_list = 4 * sum(len(row) == 1 for row in rows) >= 3 * len(rows)
    phrases = [" ".join(row) for row in rows if is_list and len(row) in (2, 3)]
    return [word for row in rows for word in row] + phrases
