"""Scores of outputs against references, from 0 to 100.

Every metric takes `hypotheses`, a list of texts, and `references`, which holds for each of them a
text or a list of texts. Texts are compared in NFC.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import sacrebleu
from rapidfuzz.distance import Levenshtein

from kseq2seq.common import checks
from kseq2seq.common.choices import BLEU_TOKENIZERS

References = Iterable[str | Sequence[str]]

BLEU_IS_BLIND = (
    "Most references have fewer than four tokens, and BLEU, which counts runs of four, is blind "
    "to them. Monitor chrf, or sequence_error_rate, instead; or use tokenize='char'."
)


@dataclass(frozen=True)
class Result:
    """A metric's value, and a signature that says how it was computed."""

    name: str
    score: float
    signature: str
    counts: np.ndarray = field(repr=False, compare=False)
    """A row for each sentence; `from_counts` of their sum is the score."""

    from_counts: Callable[[Any], float] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.name} = {self.score:.2f} ({self.signature})"

    def __float__(self) -> float:
        return self.score

    @property
    def each(self) -> list[float]:
        """The score of each sentence alone."""
        return [float(self.from_counts(row)) for row in self.counts]

    @property
    def interval(self) -> tuple[float, float]:
        """Where the score on endless such sentences lies, with 95% confidence, by a bootstrap.

        A bootstrap is too sure of a share near 0 or 100%, so a share of sentences gets Wilson's.
        """
        if self.name == "sequence error rate":
            share, prior = self.score / 100, 1.96**2 / len(self.counts)
            middle, reach = share + prior / 2, (prior * (share * (1 - share) + prior / 4)) ** 0.5
            return 100 * (middle - reach) / (1 + prior), 100 * (middle + reach) / (1 + prior)
        scores = [self.from_counts(x @ self.counts) for x in _resampled(len(self.counts), 1000, 0)]
        low, high = np.percentile(scores, [2.5, 97.5]).tolist()
        return low, high


Metric = Callable[..., Result]


def bleu(
    hypotheses: Iterable[str],
    references: References,
    *,
    tokenize: str = "13a",
    lowercase: bool = False,
    brevity: str = "exponential",
) -> Result:
    """Corpus BLEU, by sacreBLEU.

    >>> round(bleu(["the cat sat on a mat"], ["the cat sat on the mat"]).score, 1)
    53.7

    Args:
        hypotheses: The outputs.
        references: For each output, one or more right answers.
        tokenize: `"13a"`, `"intl"`, `"char"`, `"zh"`, or `"none"` for tokenised text. With
            sacreBLEU's extras installed, also `"ko-mecab"` and `"ja-mecab"`.
        lowercase: Ignore case.
        brevity: The penalty for c output tokens against r: the standard `"exponential"`,
            min(1, e^(1 − r/c)), or `"linear"`, min(1, c/r).
    """
    checks.choice("brevity", brevity, ("exponential", "linear"))
    scorer = _bleu_scorer(tokenize, lowercase)
    result = _sacrebleu("BLEU", scorer, hypotheses, references)
    if brevity == "exponential":
        return result

    def with_linear_penalty(counts: np.ndarray) -> float:
        usual = scorer._compute_score_from_stats(counts.tolist())
        if 0 < usual.bp < 1:
            return usual.score / usual.bp * usual.sys_len / usual.ref_len
        return usual.score

    return _result("BLEU", f"{result.signature}|brevity:linear", result.counts, with_linear_penalty)


def chrf(hypotheses: Iterable[str], references: References, *, lowercase: bool = False) -> Result:
    """chrF, by sacreBLEU: an F-score of character 1- to 6-grams. It suits Korean."""
    return _sacrebleu("chrF", sacrebleu.CHRF(lowercase=lowercase), hypotheses, references)


def sequence_error_rate(
    hypotheses: Iterable[str],
    references: References,
    *,
    tokenize: str = "none",
    lowercase: bool = False,
) -> Result:
    """The share of outputs that equal none of their references: G2P's word error rate."""
    pairs = _tokenized(hypotheses, references, tokenize, lowercase)
    counts = [(output not in answers, 1) for output, answers in pairs]
    return _rate("sequence error rate", counts, tokenize, lowercase)


def token_error_rate(
    hypotheses: Iterable[str],
    references: References,
    *,
    tokenize: str = "none",
    lowercase: bool = False,
) -> Result:
    """Edits for each 100 tokens of the closest references, 100 at most: G2P's phone error rate.

    >>> token_error_rate(["K AE T S"], [["K AA T", "K AE T Z"]]).score
    25.0
    """
    counts = [
        min((Levenshtein.distance(output, answer), len(answer)) for answer in answers)
        for output, answers in _tokenized(hypotheses, references, tokenize, lowercase)
    ]
    return _rate("token error rate", counts, tokenize, lowercase)


METRICS: dict[str, Metric] = {
    metric.__name__: metric for metric in (bleu, chrf, sequence_error_rate, token_error_rate)
}


def sentence_bleu(
    hypothesis: str,
    references: str | Sequence[str],
    *,
    tokenize: str = "13a",
    lowercase: bool = False,
) -> Result:
    """BLEU of one output, by nltk, smoothed: the k-th order with no match counts 1/2ᵏ.

    An output of under four tokens is scored on the orders that it has.
    """
    from nltk.translate import bleu_score  # Importing nltk takes a second, so it waits until now.

    checks.instance("hypothesis", hypothesis, str, "'a cat sat'")
    [(output, answers)] = _tokenized([hypothesis], [references], tokenize, lowercase)
    smoothing = bleu_score.SmoothingFunction().method3
    orders = min(4, len(output)) or 1
    score = 100.0 * bleu_score.sentence_bleu(answers, output, [1 / orders] * orders, smoothing)
    signature = f"{_signature(tokenize, lowercase)}|smooth:exp"
    return _result("sentence BLEU", signature, [[score, 1]], lambda total: total[0] / total[1])


class NgramScores(NamedTuple):
    """From 0 to 100."""

    precision: float
    recall: float
    f1: float


def ngram_scores(
    hypotheses: Iterable[str],
    references: References,
    *,
    n: int = 1,
    tokenize: str = "13a",
    lowercase: bool = False,
) -> NgramScores:
    """Precision, recall and F1 of n-grams, each output against the reference that suits it best.

    >>> ngram_scores(["the the"], ["the cat sat down"])
    NgramScores(precision=50.0, recall=25.0, f1=33.333333333333336)
    """
    from nltk import ngrams

    def overlap(output: list[str], answer: list[str]) -> tuple[int, int, int]:
        written, wanted = Counter(ngrams(output, n)), Counter(ngrams(answer, n))
        return (written & wanted).total(), written.total(), wanted.total()

    def scores(counts: Sequence[int]) -> NgramScores:
        shared, written, wanted = counts
        sizes = (written, wanted, (written + wanted) / 2)
        return NgramScores(*(100 * shared / size if size else 0.0 for size in sizes))

    checks.integer("n", n)
    counts = [
        max((overlap(output, answer) for answer in answers), key=lambda c: scores(c).f1)
        for output, answers in _tokenized(hypotheses, references, tokenize, lowercase)
    ]
    return scores(np.sum(counts, axis=0).tolist())


class LengthBin(NamedTuple):
    """The sources of `shortest` to `longest` words: how many there are, and their score."""

    shortest: int
    longest: int
    size: int
    score: float


def by_length(
    sources: Iterable[str],
    hypotheses: Iterable[str],
    references: References,
    *,
    metric: Metric = bleu,
    bounds: Sequence[int] | None = None,
    length: Callable[[str], int] = lambda text: len(text.split()),
) -> list[LengthBin]:
    """A metric for each range of source lengths.

    Args:
        sources: The inputs.
        hypotheses: The outputs.
        references: For each output, one or more right answers.
        metric: One of the metrics above.
        bounds: The greatest length in each bin but the last. By default five similar bins.
        length: Measures a source. By default it counts words; `len` counts characters.
    """
    lengths = np.array([length(source) for source in checks.texts("sources", sources)])
    outputs, answers = _aligned(hypotheses, references)
    checks.same_length(sources=lengths, hypotheses=outputs)
    bins = []
    for rows in rows_by_bin(lengths, bounds):
        score = float(metric([outputs[i] for i in rows], [answers[i] for i in rows]))
        bins.append(LengthBin(int(lengths[rows].min()), int(lengths[rows].max()), len(rows), score))
    return bins


def rows_by_bin(values: np.ndarray, bounds: Sequence[int] | None = None) -> list[np.ndarray]:
    """The positions of the values in each bin that has any. By default the bins are quintiles."""
    edges = np.quantile(values, [0.2, 0.4, 0.6, 0.8]) if bounds is None else sorted(bounds)
    bin_of = np.searchsorted(edges, values)
    return [np.flatnonzero(bin_of == index) for index in np.unique(bin_of)]


class Comparison(NamedTuple):
    """Two systems' scores, and how sure the difference, first minus second, is."""

    first: float
    second: float
    difference: float
    interval: tuple[float, float]
    """Holds the middle 95% of the resampled differences."""

    p_value: float
    """The chance of so large a difference, either way, between equally good systems."""


def paired_bootstrap(
    first: Iterable[str],
    second: Iterable[str],
    references: References,
    *,
    metric: Metric = bleu,
    resamples: int = 1000,
    seed: int = 0,
) -> Comparison:
    """Whether one system beats another: both are scored on the same resampled test sets."""
    first, answers = _aligned(first, references)
    results = [metric(outputs, answers) for outputs in (first, second)]
    checks.instance("metric(...)", results[0], Result, "that of metrics.bleu")
    differences = np.empty(checks.integer("resamples", resamples))
    for index, drawn in enumerate(_resampled(len(answers), resamples, seed)):
        one, other = (result.from_counts(drawn @ result.counts) for result in results)
        differences[index] = one - other
    observed = results[0].score - results[1].score
    as_large = int((abs(differences - differences.mean()) >= abs(observed)).sum())
    low, high = np.percentile(differences, [2.5, 97.5]).tolist()
    p_value = (as_large + 1) / (resamples + 1)
    return Comparison(results[0].score, results[1].score, observed, (low, high), p_value)


def _resampled(size: int, count: int, seed: int) -> Iterator[np.ndarray]:
    """For each of `count` samples with replacement, how often it holds each sentence."""
    random = np.random.default_rng(seed)
    return (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(count))


def is_bleu_blind(references: Sequence[str], tokenize: str = "13a") -> bool:
    """Whether most references are too short to hold a 4-gram."""
    split = _bleu_scorer(tokenize, False).tokenizer
    return 2 * sum(len(split(text).split()) < 4 for text in references) > len(references)


def _aligned(
    hypotheses: Iterable[str], references: References
) -> tuple[list[str], list[list[str]]]:
    def composed(name: str, texts: Any) -> list[str]:
        return [unicodedata.normalize("NFC", text) for text in checks.texts(name, texts)]

    if isinstance(references, str):
        checks.texts("references", references)
    outputs = composed("hypotheses", hypotheses)
    answers = [
        composed(f"references[{index}]", [answer] if isinstance(answer, str) else answer)
        for index, answer in enumerate(references)
    ]
    checks.same_length(hypotheses=outputs, references=answers)
    if not (answers and all(answers)):
        raise ValueError("Scoring needs at least one hypothesis, and a reference for each.")
    return outputs, answers


def _tokenized(
    hypotheses: Iterable[str], references: References, tokenize: str, lowercase: bool
) -> list[tuple[list[str], list[list[str]]]]:
    tokenizer = _bleu_scorer(tokenize, lowercase).tokenizer

    def split(text: str) -> list[str]:
        return tokenizer(text.lower() if lowercase else text).split()

    pairs = zip(*_aligned(hypotheses, references), strict=True)
    return [(split(output), [split(answer) for answer in answers]) for output, answers in pairs]


def _bleu_scorer(tokenize: str, lowercase: bool) -> Any:
    checks.choice("tokenize", tokenize, BLEU_TOKENIZERS)
    try:
        return sacrebleu.BLEU(tokenize=tokenize, lowercase=lowercase, force=True)
    except RuntimeError:
        raise ValueError(
            f"`tokenize={tokenize!r}` needs `pip install sacrebleu[{tokenize[:2]}]`; "
            "'char' needs nothing."
        ) from None


def _sacrebleu(name: str, scorer: Any, hypotheses: Iterable[str], references: References) -> Result:
    """Counts each sentence's n-grams apart from scoring them, as sacreBLEU's own bootstrap does."""

    def from_counts(total: np.ndarray) -> float:
        return scorer._compute_score_from_stats(total.tolist()).score

    outputs, answers = _aligned(hypotheses, references)
    counts = scorer._extract_corpus_statistics(outputs, list(zip_longest(*answers)))
    return _result(name, str(scorer.get_signature()), counts, from_counts)


def _rate(name: str, counts: Any, tokenize: str, lowercase: bool) -> Result:
    def from_counts(total: np.ndarray) -> float:
        return min(100, 100 * total[0] / max(total[1], 1))

    return _result(name, _signature(tokenize, lowercase), counts, from_counts)


def _signature(tokenize: str, lowercase: bool) -> str:
    return f"case:{'lc' if lowercase else 'mixed'}|tok:{tokenize}"


def _result(name: str, signature: str, counts: Any, from_counts: Callable[[Any], float]) -> Result:
    counts = np.array(counts)
    return Result(name, float(from_counts(counts.sum(axis=0))), signature, counts, from_counts)
