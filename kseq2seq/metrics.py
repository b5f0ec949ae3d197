"""Scores of outputs against references, from 0 to 100.

Every metric takes `hypotheses`, a list of texts, and `references`, which holds for each of them a
text or a list of texts. Texts are compared in NFC.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import zip_longest
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from kseq2seq.common import checks
from kseq2seq.common.choices import BLEU_TOKENIZERS
from kseq2seq.common.working import Working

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


@dataclass(frozen=True)
class BLEUResult(Result):
    """BLEU, which is `brevity_penalty` times the geometric mean of the `precisions`.

    Attributes:
        precisions: Of 1-grams, 2-grams and so on, from 0 to 100, after any smoothing.
        brevity_penalty: 1 unless the outputs are shorter than the references.
        output_length: c, the tokens of all the outputs.
        reference_length: r, the tokens of each output's reference that is closest in length.
    """

    precisions: list[float]
    brevity_penalty: float
    output_length: int
    reference_length: int


Metric = Callable[..., Result]


def bleu(
    hypotheses: Iterable[str],
    references: References,
    *,
    tokenize: str = "13a",
    lowercase: bool = False,
    brevity: str = "exponential",
    smooth: bool = True,
    max_order: int = 4,
) -> BLEUResult:
    """Corpus BLEU, by sacreBLEU and with its defaults.

    >>> result = bleu(["the cat sat on a mat"], ["the cat sat on the mat"])
    >>> round(result.score, 1), [round(precision) for precision in result.precisions]
    (53.7, [83, 60, 50, 33])

    Args:
        hypotheses: The outputs.
        references: For each output, one or more right answers.
        tokenize: `"13a"`, `"intl"`, `"char"`, `"zh"`, or `"none"` for tokenised text. With
            sacreBLEU's extras installed, also `"ko-mecab"` and `"ja-mecab"`.
        lowercase: Ignore case.
        brevity: The penalty for c output tokens against r: the standard `"exponential"`,
            min(1, e^(1 − r/c)), or `"linear"`, min(1, c/r).
        smooth: The k-th order that has no match counts as 1/2ᵏ of a match. Without smoothing, as
            in the textbook's formula, such an order makes the score 0.
        max_order: The longest n-grams that count: 1 gives BLEU-1, 2 gives BLEU-2, and so on.
    """
    is_linear = checks.choice("brevity", brevity, ("exponential", "linear")) == "linear"
    scorer = _bleu_scorer(
        tokenize,
        lowercase,
        smooth_method="exp" if checks.choice("smooth", smooth, (True, False)) else "none",
        max_ngram_order=checks.integer("max_order", max_order, 1, 100),
    )

    def parts_of(total: np.ndarray) -> Any:
        parts = scorer._compute_score_from_stats(total.tolist())
        if is_linear and 0 < parts.bp < 1:
            penalty = parts.sys_len / parts.ref_len
            parts.score, parts.bp = parts.score / parts.bp * penalty, penalty
        return parts

    counts, signature = _sacrebleu_counts(scorer, hypotheses, references)
    parts = parts_of(counts.sum(axis=0))
    return BLEUResult(
        name="BLEU" if max_order == 4 else f"BLEU-{max_order}",
        score=parts.score,
        signature=f"{signature}|brevity:linear" if is_linear else signature,
        counts=counts,
        from_counts=lambda total: parts_of(total).score,
        precisions=parts.precisions,
        brevity_penalty=parts.bp,
        output_length=parts.sys_len,
        reference_length=parts.ref_len,
    )


def explain_bleu(output: str, references: str | Sequence[str], **options: Any) -> Working:
    """The working of one output's `bleu`, with that function's options. Print it to see a table.

    Each n-gram is shown with its clipped count and its count in the output.

    >>> explain_bleu("the the cat", "the cat sat down", max_order=2)
    output            c = 3  the the cat
    reference         r = 4  the cat sat down
    1-gram precision  0.667  2/3: the 1/2, cat 1/1
    2-gram precision  0.500  1/2: the the 0/1, the cat 1/1
    geometric mean    0.577  (0.667 × 0.500)^(1/2)
    brevity penalty   0.717  min(1, e^(1 − r/c))
    BLEU-2            41.37  100 × 0.717 × 0.577
    """
    checks.instance("output", output, str, "'a cat sat'")
    result = bleu([output], [references], **options)
    tokenize, lowercase = options.get("tokenize", "13a"), options.get("lowercase", False)
    [(tokens, answers)] = _tokenized([output], [references], tokenize, lowercase)
    rows = [("output", f"c = {len(tokens)}", " ".join(tokens))]
    for answer in answers:
        is_closest = len(answer) == result.reference_length
        rows.append(("reference", f"r = {len(answer)}" if is_closest else "", " ".join(answer)))
    precisions = [precision / 100 for precision in result.precisions]
    for n, precision in enumerate(precisions, 1):
        written, clipped = _ngram_counts(tokens, n), _clipped_counts(tokens, answers, n)
        each = ", ".join(f"{' '.join(gram)} {clipped[gram]}/{written[gram]}" for gram in written)
        smoothed = ", smoothed" if precision and not clipped else ""
        counted = f"{clipped.total()}/{written.total()}{smoothed}: {each or 'the output has none'}"
        rows.append((f"{n}-gram precision", f"{precision:.3f}", counted))
    mean, penalty = math.prod(precisions) ** (1 / len(precisions)), result.brevity_penalty
    product = " × ".join(f"{precision:.3f}" for precision in precisions)
    formula = "c/r" if options.get("brevity") == "linear" else "e^(1 − r/c)"
    rows += [
        ("geometric mean", f"{mean:.3f}", f"({product})^(1/{len(precisions)})"),
        ("brevity penalty", f"{penalty:.3f}", f"min(1, {formula})"),
        (result.name, f"{result.score:.2f}", f"100 × {penalty:.3f} × {mean:.3f}"),
    ]
    return Working(result.score, rows)


def chrf(hypotheses: Iterable[str], references: References, *, lowercase: bool = False) -> Result:
    """chrF, by sacreBLEU: an F-score of character 1- to 6-grams. It suits Korean."""
    import sacrebleu  # It is slow to import, and most commands score nothing.

    def from_counts(total: np.ndarray) -> float:
        return scorer._compute_score_from_stats(total.tolist()).score

    scorer = sacrebleu.CHRF(lowercase=lowercase)
    counts, signature = _sacrebleu_counts(scorer, hypotheses, references)
    return _result("chrF", signature, counts, from_counts)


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
    """Precision, recall and F1 of n-grams.

    Precision is BLEU's, without smoothing: an n-gram counts at most as often as any one reference
    has it. Recall is against the reference that suits each output best.

    >>> ngram_scores(["the the"], ["the cat sat down"])
    NgramScores(precision=50.0, recall=25.0, f1=33.333333333333336)
    """
    checks.integer("n", n)
    matched = written = recalled = wanted = 0
    for output, answers in _tokenized(hypotheses, references, tokenize, lowercase):
        grams = _ngram_counts(output, n)
        matched += _clipped_counts(output, answers, n).total()
        written += grams.total()
        closest = max(
            (_ngram_counts(answer, n) for answer in answers),
            key=lambda other: (grams & other).total() / max(1, grams.total() + other.total()),
        )
        recalled += (grams & closest).total()
        wanted += closest.total()
    precision, recall = 100 * matched / max(1, written), 100 * recalled / max(1, wanted)
    return NgramScores(precision, recall, 2 * precision * recall / (precision + recall or 1))


def _ngram_counts(tokens: list[str], n: int) -> Counter[tuple[str, ...]]:
    from nltk import ngrams

    return Counter(ngrams(tokens, n))


def _clipped_counts(
    output: list[str], answers: list[list[str]], n: int
) -> Counter[tuple[str, ...]]:
    """The output's n-grams, each at most as often as the reference that has it most."""
    return _ngram_counts(output, n) & reduce(or_, (_ngram_counts(x, n) for x in answers))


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

    def __str__(self) -> str:
        lead = "{:+.2f} (95%: {:+.2f} to {:+.2f})".format(self.difference, *self.interval)
        return f"{self.first:.2f} against {self.second:.2f}: {lead}, p = {self.p_value:.3f}"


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
    # `str` leaves a text as it is, and spares the error rates the import of sacreBLEU.
    tokenizer = str if tokenize == "none" else _bleu_scorer(tokenize, lowercase).tokenizer

    def split(text: str) -> list[str]:
        return tokenizer(text.lower() if lowercase else text).split()

    pairs = zip(*_aligned(hypotheses, references), strict=True)
    return [(split(output), [split(answer) for answer in answers]) for output, answers in pairs]


def _bleu_scorer(tokenize: str, lowercase: bool, **options: Any) -> Any:
    import sacrebleu

    checks.choice("tokenize", tokenize, BLEU_TOKENIZERS)
    try:
        return sacrebleu.BLEU(tokenize=tokenize, lowercase=lowercase, force=True, **options)
    except RuntimeError:
        raise ValueError(
            f"`tokenize={tokenize!r}` needs `pip install sacrebleu[{tokenize[:2]}]`; "
            "'char' needs nothing."
        ) from None


def _sacrebleu_counts(
    scorer: Any, hypotheses: Iterable[str], references: References
) -> tuple[np.ndarray, str]:
    """Each sentence's counts of n-grams, as sacreBLEU's bootstrap takes them, and the signature."""
    outputs, answers = _aligned(hypotheses, references)
    counts = scorer._extract_corpus_statistics(outputs, list(zip_longest(*answers)))
    return np.array(counts), str(scorer.get_signature())


def _rate(name: str, counts: Any, tokenize: str, lowercase: bool) -> Result:
    def from_counts(total: np.ndarray) -> float:
        return min(100, 100 * total[0] / max(total[1], 1))

    return _result(name, _signature(tokenize, lowercase), counts, from_counts)


def _signature(tokenize: str, lowercase: bool) -> str:
    return f"case:{'lc' if lowercase else 'mixed'}|tok:{tokenize}"


def _result(name: str, signature: str, counts: Any, from_counts: Callable[[Any], float]) -> Result:
    counts = np.array(counts)
    return Result(name, float(from_counts(counts.sum(axis=0))), signature, counts, from_counts)
