"""One HTML page on a model's mistakes. This gathers its figures, and page.html lays them out."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from kseq2seq import metrics
from kseq2seq.common.writing import OutputKind, replacing
from kseq2seq.data.corpus import canonical
from kseq2seq.data.tags import text_of
from kseq2seq.inference.baselines import NAMES
from kseq2seq.reports.scoring import Scored

REPORT = OutputKind("a report", b"<title>kseq2seq evaluation</title>")

_EXAMPLES = 20
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def write_page(
    path: Path,
    origin: str,
    summary: dict[str, Any],
    rows: list[Scored],
    chrf: metrics.Metric,
    writes_symbols: bool,
) -> None:
    """Writes the page. A model `writes_symbols` if its tokens are not subwords of sentences."""
    count, rows = len(rows), [row for row in rows if not math.isnan(row.confidence)]
    wrong = [row for row in rows if not row.is_right]
    # Among sentences, an output may be good and still differ from its references.
    poor = wrong if writes_symbols else [row for row in wrong if row.chrf < 50]
    # Differences are marked in the tokens that the error rate counts: characters or words.
    separator = "" if "tok:char" in summary["signatures"]["token_error_rate"] else " "
    sources = [text_of(row.source) for row in rows]
    lengths = [len(text if writes_symbols else text.split()) for text in sources]
    stretches = (pair for row in wrong if writes_symbols for pair in _stretches(row, separator))
    page = _TEMPLATES.get_template("page.html").render(
        origin=origin,
        summary=summary,
        baselines={name: NAMES[name] for name, scores in summary["baselines"].items() if scores},
        count=count,
        wrong_count=len(wrong),
        writes_symbols=writes_symbols,
        by_length=list(_bins(lengths, rows, chrf)),
        by_confidence=list(_bins([row.confidence for row in rows], rows, chrf)),
        worst=sorted(wrong, key=lambda row: row.chrf)[:_EXAMPLES],
        confident=sorted(poor, key=lambda row: -row.confidence)[:_EXAMPLES],
        confusions=Counter(pair for pair in stretches if pair[0] != pair[1]).most_common(_EXAMPLES),
        separator=separator,
        stretches=_stretches,
    )
    with replacing(path, REPORT) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")


def _bins(values: Sequence[float], rows: list[Scored], chrf: metrics.Metric) -> Iterator[Any]:
    """For each fifth of the rows by value: its least and greatest value, its rows, and its chrF."""
    for places in metrics.rows_by_bin(np.array(values)) if rows else ():
        group, own_values = [rows[i] for i in places], np.take(values, places)
        score = chrf([row.output for row in group], [row.references for row in group]).score
        yield own_values.min(), own_values.max(), group, score


def _stretches(row: Scored, separator: str) -> list[tuple[str, str]]:
    """The closest reference and the output, cut into stretches that correspond."""

    def split(text: str) -> list[str]:
        return canonical(text).split() if separator else list(canonical(text))

    output, references = split(row.output), map(split, row.references)
    matchers = [(SequenceMatcher(None, each, output, False), each) for each in references]
    matcher, reference = max(matchers, key=lambda candidate: candidate[0].ratio())
    return [
        (separator.join(reference[start:end]), separator.join(output[own_start:own_end]))
        for _, start, end, own_start, own_end in matcher.get_opcodes()
    ]
