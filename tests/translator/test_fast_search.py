from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from nltk.translate import AlignedSent, IBMModel1
from toys import FEW, PLAINEST, animals, built_search, tiny_model

import kseq2seq as ks
from kseq2seq.data.alignment import learn_lexicon
from kseq2seq.data.batching import pad_with_eos, to_ids
from kseq2seq.translator.shortlist import Shortlist, lists_for

TEST = animals(12, seed=5)


def test_the_lexicon_is_nltks_ibm_model_1():
    random = np.random.default_rng(0)  # nltk miscounts a repeated target token, so there is none.
    pairs = [(random.integers(4, 9, 3), random.permutation(np.arange(4, 9))[:2]) for _ in range(20)]
    table = IBMModel1([AlignedSent([*t], [*s]) for s, t in pairs], 5).translation_table
    sources, targets, counts = learn_lexicon(pairs)
    expected = [
        table[target][source or None] for source, target in zip(sources, targets, strict=True)
    ]
    assert counts / np.bincount(sources, counts)[sources] == pytest.approx(expected, abs=1e-6)


def listed(model, text):
    ids = pad_with_eos(to_ids(model.source_tokenizer, [text]))
    return set(lists_for([model.statistics.shortlist], [ids]).numpy()[0])


def test_fit_learns_lists_that_hold_the_translation_and_the_source(namer):
    tokenizer = namer.target_tokenizer
    for source, target in TEST:
        needed = set(tokenizer.tokenize(f"{source} {target}").numpy())
        assert needed <= listed(namer, source)
        assert len(listed(namer, source)) < tokenizer.vocabulary_size / 4


def test_it_agrees_with_exact_search_whatever_its_neighbours(namer):
    texts = [*TEST.sources, "the Kim sees the 고양이.", "", "the " * 20]
    together = namer.search(texts, fast=True, verbose=False)
    alone = namer.search(texts, fast=True, batch_size=1, verbose=False)
    assert [best.text for [best] in together] == [best.text for [best] in alone]
    assert [b.score for [b] in together] == pytest.approx([b.score for [b] in alone], abs=1e-4)
    assert [best.text for [best] in together[:12]] == namer.translate(TEST.sources)


def test_an_input_with_constraints_may_use_any_token_and_changes_no_other(namer):
    texts = TEST.sources[:2]
    free = namer.search(texts, fast=True)
    mixed = namer.search(texts, fast=True, required=[["고"], []], prefixes=["Q", ""])
    assert mixed[0][0].text.startswith("Q")
    assert "고" in mixed[0][0].text
    assert mixed[1][0].score == pytest.approx(free[1][0].score, abs=1e-5)


@pytest.mark.parametrize("copy", [False, True])
def test_a_step_is_the_softmax_over_the_list_alone(copy):
    model = tiny_model(copy=copy, encoder=PLAINEST["encoder"])
    sources = tf.constant([[5, 6, 3], [9, 3, 0]])
    lists = tf.constant([[0, 3, 5, 6, 12], [0, 3, 9, 9, 9]])
    step, state, source = model.core.start(sources, lists)
    found = np.exp(step(tf.constant([2, 2]), state, source)[0])
    for row, ids in enumerate([[0, 3, 5, 6, 12], [0, 3, 9]]):
        model.core.output_layer.bias.assign(np.where(np.isin(range(14), ids), 0, -1e4))
        expected = tf.nn.softmax(model((sources[row : row + 1], tf.constant([[2]]))))[0, 0]
        assert found[row, : len(ids)] == pytest.approx(expected.numpy()[ids], abs=1e-5)


def test_without_a_list_it_only_stops_sooner(trained):
    def steps(fast):
        search, state = built_search(trained, ["1 2 3"], fast=fast)
        return search.run(search.start(state)).prefixes.shape[-1]

    assert trained.statistics.shortlist is None
    assert steps(fast=True) <= 5
    assert steps(fast=True) <= steps(fast=False)
    assert trained.translate(FEW.sources, fast=True) == trained.translate(FEW.sources)


def test_repeats_are_banned_on_a_list_too(namer):
    [best] = namer.search("the the the.", fast=True, no_repeat_ngram_size=1, min_length=12)
    assert len(best.tokens) == len(set(best.tokens)) >= 12


def test_fine_tuning_keeps_the_older_translations_and_repeating_it_changes_nothing():
    def shortlist(*translations):
        return Shortlist(np.array([1, 2, 3]), np.array([[0, 0], translations]))

    old, new = shortlist(7, 8), shortlist(9, 7)
    joined = new.joined(old)
    assert joined.translations[1].tolist() == [9, 7, 8, 0]
    assert new.joined(joined) is joined


def test_an_ensemble_takes_every_members_list(namer, namer_file):
    other = keras.saving.load_model(namer_file)
    other.statistics = replace(
        other.statistics,
        shortlist=Shortlist(np.int32([0, 3]), 0 * other.statistics.shortlist.translations),
    )
    assert ks.Ensemble([other, namer]).translate(TEST.sources, fast=True) == namer.translate(
        TEST.sources
    )


def test_what_keeps_no_beam_refuses_it(trained):
    for call in (
        lambda: trained.sample("1", fast=True),
        lambda: trained.translate("1", fast=True, mbr_samples=4),
        lambda: trained.search("1", fast=True, exhaustive=True),
    ):
        with pytest.raises(ValueError, match="`fast` does not apply"):
            call()
