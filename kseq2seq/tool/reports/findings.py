"""The table of an audit: disputed rows, sources with several targets, and what occurs only once."""

import unicodedata
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from os.path import commonprefix
from typing import Any

from rapidfuzz import fuzz, process

from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.kinds import are_spaced_phonemes
from kseq2seq.text.patterns import canonical
from kseq2seq.text.tags import split_tags, tags_of, text_of
from kseq2seq.tool.documents.morphology import tags_of_cell
from kseq2seq.tool.runs.planning import Plan

REASONS = {
    "disputed": "are disputed by a model that never saw them",
    "conflict": "have a source with another target too",
    "rare": "hold a character, a phone or a tag that occurs nowhere else",
}

_LEAST_DOUBT_OF_A_SENTENCE = 0.6
_MOST_CITED = 3
"""The evidence of one kind that a row gets."""

_REACH = 50
"""How many neighbours on each side of a word, in each order, are searched for evidence."""


def columns(has_tags: bool, is_wide: bool) -> list[str]:
    """The columns of the audit's table."""
    place, tags = ["line", "cell"] if is_wide else ["line"], ["tags"] if has_tags else []
    return [*place, "source", "target", "suggestion", *tags, "reason", "doubt", "evidence"]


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
    counts = Counter(symbol for of_row in symbols for symbol in of_row)
    least = 0 if plan.has_words else _LEAST_DOUBT_OF_A_SENTENCE

    rows: list[dict[str, Any]] = []
    for line, (source, target), of_row in zip(corpus.lines, corpus, symbols, strict=True):
        (suggestion, doubt), targets = verdicts[source, target], targets_of[canonical(source)]
        others = (f"line {at}: {x}" for x, at in targets.items() if x != canonical(target))
        evidence = [*islice(others, _MOST_CITED)]
        rare = [f"only here: {x}" for x in sorted(of_row) if counts[x] == 1][:_MOST_CITED]
        # If the model writes one of a word's targets, the others are variants and no typos.
        is_disputed = doubt > least and not (plan.has_words and canonical(suggestion) in targets)
        if is_disputed or evidence or rare:
            text, tags = split_tags(source, plan.settings.tags)
            rows.append(
                {"line": line, "source": text, "target": target, "suggestion": suggestion}
                | {"tags": tags, "doubt": round(doubt, 2), "evidence": evidence + rare}
                | {"reason": "disputed" if is_disputed else "conflict" if evidence else "rare"}
            )
    rows.sort(key=lambda row: ([*REASONS].index(row["reason"]), -row["doubt"]))
    witnesses = _Witnesses(corpus if plan.has_words else corpus[:0])
    headers = corpus.reading["column_names"][1:] if corpus.reading.get("paradigms") else []
    cells = sorted(((f";{tags_of_cell(x)}", x) for x in headers), key=lambda cell: -len(cell[0]))
    for row in rows:
        if cells:  # A cell's tags stand last, after those of further columns.
            row["cell"] = next((x for tags, x in cells if f";{row['tags']}".endswith(tags)), "")
        if plan.has_words and row["reason"] == "disputed":
            row["evidence"] = [*witnesses.supporting(row), *row["evidence"]]
    return [row | {"evidence": "; ".join(row["evidence"])} for row in rows]


def _symbols(source: str, target: str, has_tags: bool, has_phones: bool) -> Iterator[str]:
    text = text_of(source, has_tags) + ("" if has_phones else target)
    yield from (f"{c!r}" for c in unicodedata.normalize("NFD", text.lower()) if not c.isspace())
    yield from (f"the phone {phone}" for phone in (canonical(target).split() if has_phones else ()))
    yield from (f"the tag {tag}" for tag in tags_of(source, has_tags))


class _Witnesses:
    """Finds the rows that support a suggestion, in a time that does not grow with the corpus."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._words, self._tags = [], []
        self._forms_of: dict[str, list[int]] = defaultdict(list)
        for index, source in enumerate(corpus.sources):
            word, tags = split_tags(source)
            self._words.append(word)
            self._tags.append(tags)
            self._forms_of[word].append(index)
        # Among rows with the same tags, those that begin alike, and those that end alike.
        self._orders = {
            step: sorted((self._tags[i], word[::step], i) for i, word in enumerate(self._words))
            for step in (1, -1)
        }

    def supporting(self, row: dict[str, Any]) -> list[str]:
        """First the word's two nearest other forms, then two near words with the same tags."""
        corpus, word, tags = self._corpus, row["source"], row["tags"]
        forms = [i for i in self._forms_of[word][: 10 * _REACH] if self._tags[i] != tags]
        neighbours = set[int]()
        for step, order in self._orders.items():
            at = bisect(order, (tags, word[::step]))
            near = order[max(0, at - _REACH) : at + _REACH]
            neighbours |= {i for its_tags, _, i in near if its_tags == tags}
        others = [i for i in sorted(neighbours) if corpus.lines[i] != row["line"]]
        forms = _nearest(row["suggestion"], self._agreeing(row, forms) or forms, corpus.targets)
        others = _nearest(word, self._agreeing(row, others), self._words)
        return [
            *(f"line {corpus.lines[i]}: {self._tags[i]} → {corpus.targets[i]}" for i in forms),
            *(f"line {corpus.lines[i]}: {self._words[i]} → {corpus.targets[i]}" for i in others),
        ]

    def _agreeing(self, row: dict[str, Any], indices: list[int]) -> list[int]:
        """The rows whose targets read as the suggestion does where it differs from the target."""
        cut = str.split if " " in row["suggestion"] else list  # Into phones, or letters.
        glue = " " if cut is str.split else ""
        target, suggestion = (["^", *cut(row[name]), "$"] for name in ("target", "suggestion"))
        start = len(commonprefix([target, suggestion]))
        end = len(suggestion) - len(commonprefix([target[start:][::-1], suggestion[start:][::-1]]))
        texts = {i: glue.join(["", "^", self._corpus.targets[i], "$", ""]) for i in indices}
        # The stretch has a neighbour on each side, or failing that on one.
        for first, last in ((start - 1, end + 1), (start - 1, end), (start, end + 1)):
            stretch = glue.join(["", *suggestion[max(0, first) : last], ""])
            if agreeing := [index for index, text in texts.items() if stretch in text]:
                return agreeing
        return []


def _nearest(text: str, indices: list[int], texts: list[str]) -> list[int]:
    """The two of these indices whose texts are most like the text."""
    choices = {index: texts[index] for index in indices}
    return [index for *_, index in process.extract(text, choices, scorer=fuzz.ratio, limit=2)]
