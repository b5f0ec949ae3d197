"""The coverage penalty, the choice among samples, ensembles, and a batch that shrinks."""

import keras
import numpy as np
import pytest
import sacrebleu
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from toys import FEW, PLAINEST, built_search, tiny_model

import kseq2seq as ks
from kseq2seq.engines import graphs
from kseq2seq.search.mbr import pairwise_chrf
from kseq2seq.search.shrinking import run_shrinking


def served(model, folder, texts, **options):
    model.export(folder, verbose=False, **options)
    loaded = tf.saved_model.load(folder)
    return [text.decode() for text in loaded.serve(texts)["text"].numpy()]


def test_a_shrinking_batch_equals_a_whole_one(trained):
    search, state = built_search(trained, FEW.sources, n_best=3)
    unshrunk = search.run(search.start(state, width=5)).best.trimmed()
    for shrunk, whole in zip(run_shrinking(search, state), unshrunk, strict=True):
        assert_allclose(shrunk, whole, atol=1e-4)


def test_the_coverage_penalty_is_the_published_formula():
    model = tiny_model(tokenizer=ks.WordTokenizer(["a", "b"]))
    options = {"coverage_penalty": 0.3, "n_best": 14, "max_length": 3, "return_attention": True}
    found = model.search(["a b b a", "b"], **options)
    for hypothesis in found[0] + found[1]:
        penalty = 0.3 * np.log(np.minimum(hypothesis.attention.sum(axis=0), 1)).sum()
        expected = hypothesis.log_prob / len(hypothesis.tokens) + penalty
        assert hypothesis.score == pytest.approx(expected, abs=1e-4)
    [every] = model.search(["a b b a"], exhaustive=True, **options)
    assert [h.tokens for h in every] == [h.tokens for h in found[0]]
    with pytest.raises(ValueError, match="`coverage_penalty` does not apply"):
        tiny_model(decoder={"attention": None}).translate(["1"], coverage_penalty=1)


chrf_graph = tf.function(pairwise_chrf, [tf.TensorSpec([None], tf.string)], autograph=False)


@given(st.lists(st.text("ab 가", max_size=9), min_size=1, max_size=3))
def test_chrf_in_the_graph_is_sacrebleus(texts):
    expected = [[sacrebleu.sentence_chrf(h, [r]).score for r in texts] for h in texts]
    assert_allclose(chrf_graph(tf.constant(texts)), expected, atol=1e-3)


def test_the_sample_most_like_the_others_is_chosen(tmp_path, monkeypatch):
    model, drawn = tiny_model(**PLAINEST), []

    def watched(samples, texts):
        drawn.extend(text.decode() for text in texts.numpy()[0])

    with monkeypatch.context() as patch:
        patch.setattr(graphs, "choose_by_mbr", watched)
        model.translator.graphs.search(
            ks.SearchOptions(mbr_samples=9),
            graphs.SearchInputs((tf.constant([[5, 6, 3]]),), max_length=6),
        )
    gains = [np.mean([sacrebleu.sentence_chrf(h, [r]).score for r in drawn]) for h in drawn]
    texts = ["3 4 5 6", "1 2"]
    found = [best for [best] in model.search(texts, mbr_samples=9, max_length=6)]
    assert len(set(drawn)) > 3
    assert (found[1].text, found[1].score) == (drawn[np.argmax(gains)], pytest.approx(max(gains)))
    assert served(model, tmp_path, texts, mbr_samples=9, max_length=6) == [
        best.text for best in found
    ]


@pytest.mark.slow
def test_an_ensemble_of_a_model_with_itself_equals_it(trained):
    [alone], [twice] = (
        m.search(["1 2 3"], n_best=4) for m in (trained, ks.Ensemble([trained] * 2))
    )
    assert [h.text for h in twice] == [h.text for h in alone]
    assert [h.score for h in twice] == pytest.approx([h.score for h in alone], abs=1e-5)


def test_an_ensemble_averages_probabilities_and_saves(trained, tmp_path):
    models = [trained, tiny_model(decoder={"attention": "bahdanau", "cell": "gru"}, copy=True)]
    ensemble, texts = ks.Ensemble(models), FEW.sources[:4]
    [[best]] = ensemble.search(["1 2"])
    each = [np.exp(model.score(["1 2"], [best.text])[0].token_log_probs) for model in models]
    assert_allclose(np.exp(best.token_log_probs), np.mean(each, axis=0), atol=1e-5)
    assert best.score == pytest.approx(np.mean(best.token_log_probs), abs=1e-5)
    ensemble.save(tmp_path / "both.keras")
    reloaded = keras.saving.load_model(tmp_path / "both.keras")
    assert reloaded.score(texts, texts) == ensemble.score(texts, texts)


def test_what_an_ensemble_refuses(trained):
    with pytest.raises(ValueError, match="Model 2 has another target vocabulary"):
        ks.Ensemble([trained, tiny_model(tokenizer=ks.WordTokenizer(["a"]))])
    with pytest.raises(ValueError, match="one or more"):
        ks.Ensemble([])
    with pytest.raises(ValueError, match="as `init_from`"):
        ks.Ensemble([trained]).fit(FEW)
