"""The table of an audit: disputed rows, sources with several targets, and what occurs only once."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

from rapidfuzz import fuzz, process

from kseq2seq.data.tags import tags_of
from kseq2seq.pairs.corpus import Corpus, text_of
from kseq2seq.pairs.kinds import are_spaced_phonemes
from kseq2seq.text.patterns import canonical
from kseq2seq.tool.runs.planning import Plan

REASONS = {
    "disputed": "are disputed by a model that never saw them",
    "conflict": "have a source with another target too",
    "rare": "hold a character, a phone or a tag that occurs nowhere else",
}

_LEAST_DOUBT_OF_A_SENTENCE = 0.6
_MOST_SUPPORTED = 2_000


def columns(has_tags: bool) -> list[str]:
    """Those of the table."""
    tags = ["tags"] if has_tags else []
    return ["line", "source", "target", "suggestion", *tags, "reason", "doubt", "evidence"]


def listed_rows(
    corpus: Corpus, suggestions: list[str], doubts: list[float], plan: Plan
) -> list[dict[str, Any]]:
    """Each different pair is listed at most once, under the first of the `REASONS` that applies."""
    verdicts = dict(zip(corpus, zip(suggestions, doubts, strict=True), strict=True))
    corpus = corpus.select(sorted(range(len(corpus)), key=corpus.lines.__getitem__)).distinct()
    targets_of: dict[str, dict[str, int]] = defaultdict(dict)
    for line, (source, target) in zip(corpus.lines, corpus, strict=True):
        targets_of[canonical(source)].setdefault(canonical(target), line)
    has_phones = plan.preset == "g2p" and are_spaced_phonemes(corpus)
    symbols = [{*_symbols(*pair, plan.settings.tags, has_phones)} for pair in corpus]
    counts = Counter(symbol for own in symbols for symbol in own)
    least = 0 if plan.has_words else _LEAST_DOUBT_OF_A_SENTENCE

    rows: list[dict[str, Any]] = []
    for line, (source, target), own in zip(corpus.lines, corpus, symbols, strict=True):
        (suggestion, doubt), targets = verdicts[source, target], targets_of[canonical(source)]
        evidence = [
            f"line {at}: {other}" for other, at in targets.items() if other != canonical(target)
        ]
        rare = [f"only here: {symbol}" for symbol in sorted(own) if counts[symbol] == 1]
        # If the model writes one of a word's targets, the others are variants and no typos.
        is_disputed = doubt > least and not (plan.has_words and canonical(suggestion) in targets)
        if is_disputed or evidence or rare:
            text, _, tags = source.partition("\t") if plan.settings.tags else (source, "", "")
            rows.append(
                {"line": line, "source": text, "target": target, "suggestion": suggestion}
                | {"tags": tags, "doubt": round(doubt, 2), "evidence": evidence + rare}
                | {"reason": "disputed" if is_disputed else "conflict" if evidence else "rare"}
            )
    rows.sort(key=lambda row: ([*REASONS].index(row["reason"]), -row["doubt"]))
    for row in rows[:_MOST_SUPPORTED]:
        if plan.has_words and row["reason"] == "disputed":
            row["evidence"] = [*_support(row, corpus), *row["evidence"]]
    return [row | {"evidence": "; ".join(row["evidence"])} for row in rows]


def _symbols(source: str, target: str, has_tags: bool, has_phones: bool) -> Iterator[str]:
    text = (text_of(source) if has_tags else source) + ("" if has_phones else target)
    yield from (f"{c!r}" for c in unicodedata.normalize("NFD", text.lower()) if not c.isspace())
    yield from (f"the phone {phone}" for phone in (canonical(target).split() if has_phones else ()))
    yield from (f"the tag {tag}" for tag in (tags_of(source) if has_tags else ()))


def _support(row: dict[str, Any], corpus: Corpus) -> list[str]:
    """The two nearest rows with the same tags that read as the suggestion does where it differs."""
    cut = str.split if " " in row["suggestion"] else list  # Into phones, or letters.
    glue = " " if cut is str.split else ""
    target, suggestion = (["^", *cut(row[name]), "$"] for name in ("target", "suggestion"))
    start = len(commonprefix([target, suggestion]))
    end = len(suggestion) - len(commonprefix([target[start:][::-1], suggestion[start:][::-1]]))
    # The stretch has a neighbour on each side, or failing that on one.
    for first, last in ((start - 1, end + 1), (start - 1, end), (start, end + 1)):
        stretch = glue.join(["", *suggestion[max(0, first) : last], ""])
        others = {
            index: text_of(source)
            for index, (source, other) in enumerate(corpus)
            if stretch in glue.join(["", "^", other, "$", ""])
            and source.partition("\t")[2] == row["tags"]
            and corpus.lines[index] != row["line"]
        }
        if others:
            break
    nearest = process.extract(row["source"], others, scorer=fuzz.ratio, limit=2)
    return [f"line {corpus.lines[i]}: {text} → {corpus.targets[i]}" for text, _, i in nearest]
