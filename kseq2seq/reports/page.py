"""One HTML page on a model's mistakes. It has no script, and loads nothing."""

import html
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq import metrics
from kseq2seq.common.writing import OutputKind, replacing
from kseq2seq.data.corpus import canonical
from kseq2seq.data.tags import text_of
from kseq2seq.inference.baselines import NAMES
from kseq2seq.reports.scoring import Scored

REPORT = OutputKind("a report", b"<title>kseq2seq evaluation</title>")

_EXAMPLES = 20

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>kseq2seq evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse }
th, td { border-bottom: 1px solid #ddd; padding: .3rem .8rem .3rem 0; text-align: left }
td { vertical-align: top; overflow-wrap: break-word; max-width: 24rem }
del { background: #fdd } ins { background: #cfc }
meter { width: 12rem } .notice { background: #fff3cd; padding: .5rem .8rem }
</style>
"""


class _Html(str):
    """Markup. Any other text is escaped on its way into the page."""


def write_page(
    path: Path,
    origin: str,
    summary: dict[str, Any],
    rows: list[Scored],
    chrf: metrics.Metric,
    by_character: bool,
    with_confusions: bool,
) -> None:
    """Writes the page. Differences are marked in characters, or else in what spaces separate."""
    count, rows = len(rows), [row for row in rows if not math.isnan(row.confidence)]
    wrong = [row for row in rows if not row.is_right]
    rivals = {name: scores for name, scores in summary["baselines"].items() if scores}
    scores = [
        (
            name.replace("_", " "),
            *(f"{each[name]:.2f}" for each in (summary, *rivals.values())),
            how,
        )
        for name, how in summary["signatures"].items()
    ]
    scores[1:1] = [
        (f"… on {part} ({each['size']:,})", *(f"{each[x]:.2f}" for x in ("model", *rivals)), "")
        for part, each in summary["parts"].items()
    ]
    scores.append(("perplexity", f"{summary['perplexity']:.2f}"))
    # Among sentences, an output may be good and still differ from its references.
    poor = wrong if with_confusions else [row for row in wrong if row.chrf < 50]
    parts = [
        _tag("h1", "Evaluation"),
        _tag("p", f"The {summary['pairs']:,} pairs are from {origin}."),
        _tag("p", f"Of {count:,} outputs, {len(wrong):,} differ from every reference."),
        *(_tag("p", notice, 'class="notice"') for notice in summary["notices"]),
        _table(
            ("Metric", "The model", *(NAMES[name].capitalize() for name in rivals), "Settings"),
            scores,
        ),
        _tag("h2", "By the source's length"),
        _by_length(rows, chrf, in_characters=with_confusions),
        _tag("h2", "By the model's confidence"),
        _by_confidence(rows, chrf),
        _tag("h2", "The worst outputs"),
        _examples(sorted(wrong, key=lambda row: row.chrf), by_character),
        _tag("h2", "Confident, but wrong"),
        _examples(sorted(poor, key=lambda row: -row.confidence), by_character),
    ]
    if with_confusions:
        parts += [_tag("h2", "The commonest confusions"), _confusions(wrong, by_character)]
    with replacing(path, REPORT) as scratch:
        scratch.write_text(_HEAD + "\n".join(parts) + "\n</html>\n", "utf-8", "backslashreplace")


def _by_length(rows: list[Scored], chrf: metrics.Metric, in_characters: bool) -> _Html:
    texts = [text_of(row.source) for row in rows]
    lengths = [len(text if in_characters else text.split()) for text in texts]
    edges = np.quantile(lengths, [0.2, 0.4, 0.6, 0.8])
    return _groups("Characters" if in_characters else "Words", lengths, edges, "{}", rows, chrf)


def _by_confidence(rows: list[Scored], chrf: metrics.Metric) -> _Html:
    confidences = [row.confidence for row in rows]
    edges = np.quantile(confidences, [0.2, 0.4, 0.6, 0.8])
    return _groups("Confidence", confidences, edges, "{:.2f}", rows, chrf)


def _groups(
    title: str,
    values: Sequence[float],
    edges: np.ndarray,
    shown: str,
    rows: list[Scored],
    chrf: metrics.Metric,
) -> _Html:
    """The scores of the rows whose values lie between each two edges."""
    group_of, lines = np.searchsorted(edges, values), []
    for places in (np.flatnonzero(group_of == group) for group in np.unique(group_of)):
        group, own_values = [rows[i] for i in places], np.take(values, places)
        span = "–".join(dict.fromkeys(map(shown.format, (own_values.min(), own_values.max()))))
        score = chrf([row.output for row in group], [row.references for row in group]).score
        right = np.mean([row.is_right for row in group])
        bar = _tag("meter", "", f'max="100" value="{score:.1f}"')
        lines.append((span, len(group), f"{right:.0%}", f"{score:.1f}", bar))
    return _table((title, "Sources", "Exactly right", "chrF", ""), lines)


def _examples(rows: list[Scored], by_character: bool) -> _Html:
    lines = [
        (
            row.source.replace("\t", " ⇥ "),
            *_marked(row, by_character),
            f"{row.chrf:.0f}",
            f"{row.confidence:.2f}",
            " ".join(row.flags),
        )
        for row in rows[:_EXAMPLES]
    ]
    return _table(("Source", "Reference", "Output", "chrF", "Confidence", "Flags"), lines)


def _differences(row: Scored, by_character: bool) -> list[tuple[str, str]]:
    """The closest reference and the output, cut into stretches that correspond."""
    separator = "" if by_character else " "

    def split(text: str) -> list[str]:
        return list(canonical(text)) if by_character else canonical(text).split()

    output = split(row.output)
    matchers = [
        (SequenceMatcher(None, split(text), output, False), split(text)) for text in row.references
    ]
    matcher, reference = max(matchers, key=lambda candidate: candidate[0].ratio())
    return [
        (separator.join(reference[start:end]), separator.join(output[own_start:own_end]))
        for _, start, end, own_start, own_end in matcher.get_opcodes()
    ]


def _marked(row: Scored, by_character: bool) -> list[_Html]:
    """The reference with what the output lacks marked, and the output with what it should lack."""
    stretches = _differences(row, by_character)
    return [
        _Html(
            ("" if by_character else " ").join(
                html.escape(pair[side]) if pair[0] == pair[1] else _tag(mark, pair[side])
                for pair in stretches
                if pair[side]
            )
        )
        for side, mark in enumerate(("ins", "del"))
    ]


def _confusions(rows: list[Scored], by_character: bool) -> _Html:
    counts = Counter(
        pair for row in rows for pair in _differences(row, by_character) if pair[0] != pair[1]
    )
    lines = [
        (*(text.replace(" ", "␣" if by_character else " ") or "(nothing)" for text in pair), count)
        for pair, count in counts.most_common(_EXAMPLES)
    ]
    return _table(("The reference has", "The output has", "Times"), lines)


def _table(header: Iterable[str], rows: Sequence[Iterable[object]]) -> _Html:
    if not rows:
        return _tag("p", "There are none.")
    lines = [[_tag("th", cell) for cell in header]]
    lines += [[_tag("td", cell, 'dir="auto"') for cell in row] for row in rows]
    return _tag("table", _Html("\n".join(_tag("tr", _Html("".join(cells))) for cells in lines)))


def _tag(name: str, content: object, attributes: str = "") -> _Html:
    inner = content if isinstance(content, _Html) else html.escape(str(content))
    return _Html(f"<{' '.join(filter(None, [name, attributes]))}>{inner}</{name}>")
