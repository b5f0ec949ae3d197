"""A letter that no training target had is written only for a phrase, or by copying."""

import pytest
import tensorflow as tf
from toys import PLAINEST, compiled, favour, tiny_model

import kseq2seq as ks
from kseq2seq.translator.statistics import Statistics

PAIRS = ks.Corpus(["가 나", "나 다"], ["ab", "ba"])


@pytest.fixture(scope="module")
def tempted():
    """A model of Korean to English that would rather write Hangul, whole or in bytes."""
    model = compiled(tokenizer=ks.SubwordTokenizer.train(PAIRS.sources + PAIRS.targets), eager=True)
    model.fit(PAIRS, verbose=0)
    return favour(model, **{"가": 30, "<0xEA>": 20, "<0x7A>": 15, "a": 10})


def test_no_search_writes_it(tempted):
    options = {"memory": False, "max_length": 4, "verbose": False}
    assert tempted.translate("가", **options) == tempted.sample("가", **options) == "aaaa"


def test_a_prefix_may_hold_it_and_changes_no_neighbour(tempted):
    outputs = tempted.translate(["가", "가"], prefixes=["다", ""], max_length=4, verbose=False)
    assert outputs[0].startswith("다")
    assert outputs[1] == "aaaa"


def test_fine_tuning_adds_letters_and_unknown_targets_lift_the_ban():
    letters = ks.CharacterTokenizer(list("abBc1"))

    def banned(statistics):
        return letters.to_tokens(statistics.foreign_tokens(letters).nonzero()[0])

    first = Statistics(target_ids=()).with_tokens(set(), {4})
    assert banned(first) == ["b", "B", "c"]
    assert banned(first.with_tokens(set(), {5})) == ["c"]
    assert banned(Statistics(target_ids=None).with_tokens(set(), {4})) == []


def test_a_dataset_and_a_copy_gate_lift_the_ban():
    model = compiled(tokenizer=ks.CharacterTokenizer(list("ab")), eager=True)
    model.fit(tf.data.Dataset.from_tensor_slices((["a"], ["b"])).batch(1), verbose=0)
    assert model.statistics.target_ids is None
    copier = tiny_model(
        tokenizer=ks.CharacterTokenizer(list("ab")), copy=True, encoder=PLAINEST["encoder"]
    )
    copier.statistics = Statistics(target_ids=[4])
    assert favour(copier, b=30).translate("b", max_length=2, verbose=False) == "bb"
