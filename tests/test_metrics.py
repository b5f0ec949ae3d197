import math
import unicodedata

import nltk
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from toys import numbers

from kseq2seq import metrics

SENTENCES = st.lists(st.sampled_from(["a", "b", "C.", "가"]), min_size=1, max_size=9).map(" ".join)


@given(st.lists(st.tuples(SENTENCES | st.just(""), SENTENCES, SENTENCES | st.none()), min_size=1))
def test_bleu_and_chrf_equal_sacrebleu(rows):
    outputs, *streams = map(list, zip(*rows, strict=True))
    references = [[one, other] if other else one for _, one, other in rows]
    assert metrics.bleu(outputs, references).score == sacrebleu.corpus_bleu(outputs, streams).score
    assert metrics.chrf(outputs, references).score == sacrebleu.corpus_chrf(outputs, streams).score


def test_the_textbooks_bleu_and_its_parts():
    """The clipping and the two references are those of Papineni et al. (2002), example 2."""
    references = [["the cat is on the mat", "there is a cat on the mat"]]
    unigrams = metrics.bleu(["the " * 7], references, max_order=1)
    assert (unigrams.name, unigrams.score) == ("BLEU-1", pytest.approx(200 / 7))
    plain = metrics.bleu(["the cat on the rug"], references, smooth=False)
    assert (plain.score, plain.precisions) == (0, pytest.approx([80, 75, 100 / 3, 0]))
    assert (plain.output_length, plain.reference_length) == (5, 6)
    assert plain.brevity_penalty == pytest.approx(math.exp(1 - 6 / 5))
    assert metrics.bleu(["the cat on the rug"], references).precisions[3] == 25


@given(SENTENCES, st.lists(SENTENCES, min_size=1, max_size=3), st.integers(1, 4), st.booleans())
def test_bleu_its_working_and_ngram_scores_agree(output, references, order, is_linear):
    options = {"max_order": order, "brevity": "linear" if is_linear else "exponential"}
    plain = metrics.bleu([output], [references], smooth=False, **options)
    scores = metrics.ngram_scores([output], [references], n=order)
    assert scores.precision == pytest.approx(plain.precisions[-1])
    for smooth in (True, False):
        working = metrics.explain_bleu(output, references, smooth=smooth, **options)
        *_, mean, penalty, score = (float(value) for _, value, _ in working.rows[-3:])
        assert working.score == metrics.bleu([output], [references], smooth=smooth, **options).score
        assert score == pytest.approx(100 * penalty * mean, abs=0.11)


def test_the_working_shows_smoothing_and_keeps_text_as_text():
    working = metrics.explain_bleu("<b> x y", ["<b> x z", "x"], tokenize="none", max_order=3)
    assert "0/1, smoothed: <b> x y 0/1" in str(working)
    assert "<b>" not in working._repr_html_()
    assert "&lt;b&gt; x 1/1" in working._repr_html_()
    assert metrics.explain_bleu("", "a").score == 0


def test_brevity_penalties():
    short, full = ["a b c d"], [["a b c d e f", "x " * 20]]
    assert metrics.bleu(short, full).score == pytest.approx(100 * math.exp(1 - 6 / 4))
    assert metrics.bleu(short, full, brevity="linear").score == pytest.approx(100 * 4 / 6)


@pytest.mark.parametrize("output", ["the cat sat on a mat", "a cat sat", "the mat", "sat"])
def test_sentence_bleu_equals_sacrebleus(output):
    references = ["the cat is on the mat", "a cat sat"]
    expected = sacrebleu.sentence_bleu(output, references).score
    assert metrics.sentence_bleu(output, references).score == pytest.approx(expected)
    assert metrics.sentence_bleu("", references).score == 0


def test_error_rates():
    outputs, references = ["K AE T", "D AO G Z", ""], [["K AA T", "K AE T"], "D AA G", "AY"]
    assert metrics.sequence_error_rate(outputs, references).score == pytest.approx(200 / 3)
    assert metrics.token_error_rate(outputs, references).score == pytest.approx(300 / 7)
    assert metrics.token_error_rate(["가나"], ["가다"], tokenize="char").score == 50


def test_ngram_scores():
    scores = metrics.ngram_scores(["a b a b"], [["x y", "a b c d e"]], n=2)
    assert scores == pytest.approx((100 / 3, 25, 200 / 7))
    assert metrics.ngram_scores(["a b"], [["a x", "b y z"]])[:2] == (100, 50)


def test_by_length():
    bins = metrics.by_length(
        ["x", "x x", "x x x x"],
        ["abc"] * 3,
        ["abc", "no", "abc"],
        metric=metrics.sequence_error_rate,
        bounds=[2, 3],
    )
    assert bins == [(1, 2, 2, 50), (4, 4, 1, 0)]


def test_paired_bootstrap_matches_the_binomial_interval():
    references = numbers(400).targets
    worse = ["wrong"] * 40 + references[40:]
    result = metrics.paired_bootstrap(
        worse, references, references, metric=metrics.sequence_error_rate
    )
    margin = 196 * math.sqrt(0.1 * 0.9 / 400)
    assert result.interval == pytest.approx((10 - margin, 10 + margin), abs=0.5)
    assert result.p_value < 0.01
    assert str(result).startswith("10.00 against 0.00: +10.00 (95%: +7.")
    assert metrics.paired_bootstrap(worse, worse, references, resamples=50).p_value == 1


@pytest.mark.parametrize("metric", metrics.METRICS.values())
def test_every_metric(metric):
    text = "한 글 은 쉽 다"
    assert metric([text], [unicodedata.normalize("NFD", text)]) == metric([text], [text])
    with pytest.raises(ValueError, match="2 `hypotheses` and 1 `references`"):
        metric(["a", "b"], ["a"])
    with pytest.raises(ValueError, match="at least one"):
        metric([], [])


@given(*[st.lists(st.sampled_from("abc"), min_size=1, max_size=8)] * 2)
def test_the_edit_distance_is_nltks(output, answer):
    edits = metrics.token_error_rate([" ".join(output)], [" ".join(answer)]).counts[0, 0]
    assert edits == nltk.edit_distance(output, answer)


def test_the_token_error_rate_takes_our_longest_output():
    assert metrics.token_error_rate(["a " * 4096], ["a " * 3072 + "b " * 1024]).score == 25


def test_an_interval_is_wilsons_for_a_share_and_a_bootstraps_otherwise():
    outputs, references = ["a b"] * 81 + ["a c"] * 182, ["a c"] * 263
    # Wilson's bounds are the two p for which (81/263 − p)² = 1.96² · p(1 − p) / 263.
    bounds = metrics.sequence_error_rate(outputs, references).interval
    assert bounds[0] < 100 * 81 / 263 < bounds[1]
    for p in (bound / 100 for bound in bounds):
        assert (81 / 263 - p) ** 2 == pytest.approx(1.96**2 * p * (1 - p) / 263)
    assert metrics.sequence_error_rate(references, references).interval[1] > 1
    halves = metrics.token_error_rate(outputs, references).interval
    assert halves == pytest.approx([bound / 2 for bound in bounds], abs=0.5)
