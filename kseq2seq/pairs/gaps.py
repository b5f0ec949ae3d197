"""The two jobs of a model of paradigms: to fill the gaps of known words, and to inflect new ones.

The first is easier, since a word's other forms show its class and its stems.
"""

import random
from collections import defaultdict

from kseq2seq.pairs.corpus import Corpus, take_groups
from kseq2seq.text.tags import text_of

_FEWEST_WORDS = 10
_FEWEST_CELLS = 3
"""What a word must have on average, for tagged pairs to count as paradigms."""


def draw_new_words(corpus: Corpus, size: int, seed: int) -> Corpus | None:
    """About `size` pairs of whole paradigms, unless most of the corpus's blanks are gaps."""
    filled = corpus.filled()
    if not (rows_of := _paradigms(filled)):
        return None
    is_gap = [text_of(source) in rows_of for source, target in corpus if not target.strip()]
    if 2 * sum(is_gap) > len(is_gap):
        return None
    groups = [*rows_of.values()]
    random.Random(seed).shuffle(groups)
    taken, _ = take_groups(groups, size)
    return filled.select(sorted(row for group in taken for row in group))


def job_notice(scored: Corpus, training: Corpus) -> str | None:
    """Says which job a score on these pairs is for, if the training pairs are paradigms."""
    if not (known := _paradigms(training.filled())):
        return None
    share = sum(text_of(source) in known for source in scored.sources) / len(scored)
    job = "filling gaps, which is easier than inflecting new words" if share > 0.5 else "new words"
    return f"The score is for {job}: for {share:.0%} of its forms, training had others of the word."


def _paradigms(corpus: Corpus) -> dict[str, list[int]]:
    """The positions of each word's pairs, or nothing if the pairs are no paradigms."""
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, source in enumerate(corpus.sources):
        rows_of[text_of(source)].append(row)
    has_enough = _FEWEST_WORDS <= len(rows_of) <= len({*corpus.sources}) / _FEWEST_CELLS
    return rows_of if has_enough else {}
