"""Subword dropout changes how training cuts a source up, and nothing else."""

import numpy as np
import pytest
import tensorflow as tf
from toys import PLAINEST, animals, assert_same_weights, compiled, stop_after, tiny_model

import kseq2seq as ks
from kseq2seq.data.subword_dropout import SubwordDropout

CORPUS = animals(40)


@pytest.fixture(scope="module")
def subwords():
    return ks.SubwordTokenizer.train([*CORPUS.sources, *CORPUS.targets, "<0x E A> <0xEA>"] * 3)


def test_a_variant_spells_the_same_text_and_keeps_its_target_and_tags(subwords):
    texts = [f"{source} 고양이\tV;PST" for source in CORPUS.sources]  # The Hangul is in bytes.
    tagged, random = ks.TaggedTokenizer.around(subwords, texts), np.random.default_rng(0)
    recipe, grown = SubwordDropout(subwords, 0.5), 0
    for source, target in zip(tagged.to_ids(texts), subwords.to_ids(CORPUS.targets), strict=True):
        variant, its_target = recipe((source, target), random)
        assert subwords.detokenize(variant[:-2]) == subwords.detokenize(source[:-2])
        assert (variant[-2:].tolist(), its_target.tolist()) == (source[-2:].tolist(), [*target])
        grown += len(variant) > len(source)
    assert grown > 30


def test_a_token_is_cut_at_the_given_rate(subwords):
    [ids], random = subwords.to_ids(["the"]), np.random.default_rng(0)
    recipe = SubwordDropout(subwords, 0.2)
    lengths = np.array([len(recipe((ids, ids), random)[0]) for _ in range(4000)])
    assert np.mean(lengths > 1) == pytest.approx(0.2, abs=0.02)
    assert lengths.max() == len("▁the")


def test_it_changes_training_and_a_resumed_run_repeats_it(subwords, tmp_path):
    def fit(folder, rate, *callbacks):
        model = compiled(tokenizer=subwords, subword_dropout=rate)
        callbacks = [*callbacks, ks.Checkpoint(tmp_path / folder)]
        model.fit(CORPUS, batch_size=8, callbacks=callbacks, verbose=0)
        return model

    alone = fit("alone", 0.3)
    fit("stopped", 0.3, stop_after(2))
    assert_same_weights(fit("stopped", 0.3), alone)
    with pytest.raises(AssertionError):
        assert_same_weights(fit("plain", 0), alone)
    assert ks.load(tmp_path / "alone").subword_dropout == 0.3


def test_it_is_refused_by_name_for_words_and_for_a_dataset(subwords):
    with pytest.raises(ValueError, match="`subword_dropout` does not apply: the source's tokens"):
        tiny_model(subword_dropout=0.1, **PLAINEST)
    strings = tf.data.Dataset.from_tensor_slices((CORPUS.sources, CORPUS.targets))
    with pytest.raises(ValueError, match="`subword_dropout` does not apply to a dataset"):
        compiled(tokenizer=subwords, subword_dropout=0.1).fit(strings)
