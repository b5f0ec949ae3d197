"""One HTML page on a model's mistakes. This gathers its figures, and page.html lays them out."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any
from unicodedata import category, east_asian_width

import jinja2
import numpy as np

from kseq2seq import metrics
from kseq2seq.common.writing import OutputKind, replacing
from kseq2seq.text.patterns import canonical
from kseq2seq.text.tags import text_of
from kseq2seq.tool.reports.scoring import Scored
from kseq2seq.translator.baselines import NAMES
from kseq2seq.translator.flags import MEANINGS

REPORT = OutputKind("a report", b"<title>kseq2seq evaluation")

_Split = Callable[[str], list[str]]

_EXAMPLES = 20
_POOR_CHRF = 50
"""A sentence with a higher chrF may well be good, although it differs from its references."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def write_page(
    path: Path,
    name: str,
    origin: str,
    summary: dict[str, Any],
    rows: list[Scored],
    chrf: metrics.Metric,
    writes_symbols: bool,
    has_chances: bool,
) -> None:
    """Writes the page. A model `writes_symbols` if its tokens are not subwords of sentences.

    It `has_chances` if a confidence is the chance of being right.
    """
    wrong = [row for row in rows if not row.is_right]
    # A source with nothing to translate, such as "42", has an output but no confidence.
    translated = [row for row in rows if not math.isnan(row.confidence)]
    ranked = [row for row in wrong if text_of(row.source).strip()]
    poor_chrf = None if writes_symbols else _POOR_CHRF
    poor = [r for r in translated if not r.is_right and (not poor_chrf or r.chrf < poor_chrf)]
    sources = [text_of(row.source) for row in rows]
    lengths = [len(text if writes_symbols else text.split()) for text in sources]

    signature = summary["signatures"]["token_error_rate"]
    stretches = partial(_stretches, ignores_case="case:lc" in signature)
    by_character = "tok:char" in signature
    # Confusions are counted in the tokens of the error rate: characters, or what spaces separate.
    split, separator = (list, "") if by_character else (str.split, " ")
    confusions = Counter(
        (separator.join(wanted), separator.join(written))
        for row in (wrong if writes_symbols else ())
        for wanted, written in stretches(row, split)
        if wanted != written
    )
    page = _TEMPLATES.get_template("page.html").render(
        name=name,
        origin=origin,
        summary=summary,
        baselines={key: NAMES[key] for key, scores in summary["baselines"].items() if scores},
        wrong_count=len(wrong),
        untranslated_count=len(rows) - len(translated),
        writes_symbols=writes_symbols,
        has_chances=has_chances,
        by_length=list(_bins(lengths, rows, chrf)),
        by_confidence=list(_bins([row.confidence for row in translated], translated, chrf)),
        worst=sorted(ranked, key=lambda row: row.chrf),
        confident=sorted(poor, key=lambda row: -row.confidence),
        poor_chrf=poor_chrf,
        confusions=confusions.most_common(),
        most=_EXAMPLES,
        flags={key: MEANINGS[key] for row in wrong for key in row.flags},
        separator=separator,
        stretches=partial(stretches, split=list if by_character else _words_and_marks),
    )
    with replacing(path, REPORT) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")


def _bins(values: Sequence[float], rows: list[Scored], chrf: metrics.Metric) -> Iterator[Any]:
    """For each fifth of the rows by value: its least and greatest value, its rows, and its chrF."""
    for places in metrics.rows_by_bin(np.array(values)) if rows else ():
        group, binned = [rows[i] for i in places], np.take(values, places)
        score = chrf([row.output for row in group], [row.references for row in group]).score
        yield binned.min(), binned.max(), group, score


def _stretches(row: Scored, split: _Split, ignores_case: bool) -> list[tuple[list[str], list[str]]]:
    """The pieces of the closest reference and of the output, in stretches that correspond."""
    output, *references = (
        split(canonical(text.lower() if ignores_case else text))
        for text in (row.output, *row.references)
    )
    matchers = [(SequenceMatcher(None, each, output, False), each) for each in references]
    matcher, reference = max(matchers, key=lambda candidate: candidate[0].ratio())
    return [
        (reference[start:end], output[output_start:output_end])
        for _, start, end, output_start, output_end in matcher.get_opcodes()
    ]


def _words_and_marks(text: str) -> list[str]:
    """Words, and each other character alone. So is each character of Chinese, Japanese or Korean.

    >>> _words_and_marks("French. 불어")
    ['French', '.', ' ', '불', '어']
    """

    def is_in_word(character: str) -> bool:
        return category(character)[0] in "LMN" and east_asian_width(character) != "W"

    runs = groupby(text, is_in_word)
    return [piece for is_word, run in runs for piece in (["".join(run)] if is_word else run)]
