"""Backward models and a word list rank the beam's outputs as the formula says."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from toys import FEW, PLAINEST, assert_same_weights, changed, compiled, listing, tiny_model

import kseq2seq as ks
from kseq2seq.ensemble import BackwardSeq2Seq
from kseq2seq.export.graph_ranking import RankedSearch
from kseq2seq.text.word_list import WordList

WORDS = WordList({"3 1 2": 9.0, "ça": 2.0}, {"\t1": 0.7, "2 1": -0.4, "a\n": 0.1, "ç": 3}, 0.2)
SOURCES = ["1 2 3", "", "4 5 6 7 1", "2"]


def test_a_backward_model_learns_what_a_plain_one_does_from_reversed_pairs():
    backward, plain = (compiled(eager=True, kind=kind) for kind in (BackwardSeq2Seq, ks.Seq2Seq))
    reversed_pairs = ks.Corpus(*([text[::-1] for text in side] for side in zip(*FEW, strict=True)))
    backward.fit(FEW, verbose=0)
    plain.fit(reversed_pairs, verbose=0)
    assert_same_weights(backward, plain, tolerance=1e-6)
    with pytest.raises(ValueError, match="backward model, which only ranks"):
        backward.translate("1 2")
    with pytest.raises(ValueError, match="must begin with a forward model"):
        ks.Ensemble([backward, plain])


@pytest.fixture(scope="module")
def judged(trained_file):
    """A trained model with a backward one and a list; and a plain twin of the backward one."""
    backward, twin = (tiny_model(kind=kind, **PLAINEST) for kind in (BackwardSeq2Seq, ks.Seq2Seq))
    twin.set_weights(backward.get_weights())
    ensemble = ks.Ensemble([ks.load(trained_file), backward])
    return changed(ensemble, listing=listing(WORDS, beam_size=8, length_penalty=0.5)), twin


def test_the_whole_beam_is_ranked_by_the_formula(judged, trained):
    ensemble, twin = judged
    beams = trained.search(SOURCES, n_best=8, length_penalty=0.5)
    for source, beam, found in zip(SOURCES, beams, ensemble.search(SOURCES, n_best=3), strict=True):
        if not source:
            assert [each.text for each in found] == [""]
            continue
        backward = twin.score([source[::-1]] * 8, [each.text[::-1] for each in beam])
        expected = {
            each.text: ((each.log_prob + other.log_prob) / 2 + WORDS.bonus(each.text))
            / len(each.tokens) ** 0.5
            for each, other in zip(beam, backward, strict=True)
        }
        best = sorted(expected, key=expected.get, reverse=True)[:3]
        assert [each.text for each in found] == best
        np.testing.assert_allclose([x.score for x in found], [*map(expected.get, best)], atol=1e-4)


@pytest.mark.slow
def test_its_file_and_its_saved_model_rank_alike(judged, tmp_path):
    ensemble, memory = judged[0], {"2": "two"}
    expected = ensemble.translate(SOURCES, memory=memory)
    ensemble.save(tmp_path / "model.keras")
    loaded = ks.load(tmp_path / "model.keras")
    changed(loaded, listing=ensemble.translator.listing)
    assert loaded.translate(SOURCES, memory=memory) == expected
    loaded.export(tmp_path / "serving", memory=memory, verbose=False)
    served = tf.saved_model.load(tmp_path / "serving")
    assert [text.decode() for text in served.serve(SOURCES)["text"].numpy()] == expected


@given(st.lists(st.text("123 aÇç가", max_size=9), min_size=1))
def test_the_graphs_bonus_is_the_lists(outputs):
    outputs = [*outputs, "3 1 2", "ÇA"]
    graphs = SimpleNamespace(to_texts=lambda texts: texts)
    found = RankedSearch(graphs, WORDS)._bonuses(WORDS, tf.constant([outputs]))[0]
    np.testing.assert_allclose(found, [*map(WORDS.bonus, outputs)], atol=1e-5)
