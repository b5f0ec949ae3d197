import json
import re
import unicodedata

import keras
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorflow.python.framework import random_seed

import kseq2seq as ks
from kseq2seq.data.tokenizers import PLACEHOLDERS

TEXTS = ["안녕 하세요 Hello", "the </s> <pad> <unk> NA null", "ㅋㅋㅠㅠ … ㎡"]
KINDS = [ks.SubwordTokenizer, ks.WordTokenizer, ks.CharacterTokenizer]


def round_trip(tokenizer, texts):
    return [text.decode() for text in tokenizer.detokenize(tokenizer.tokenize(texts)).numpy()]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("normalization", ["NFC", "NFD"])
def test_contract(kind, normalization):
    tokenizer = kind.train(TEXTS, normalization=normalization)
    ids = tokenizer.tokenize(TEXTS).to_list()
    assert tokenizer.vocabulary[:4] == ["<pad>", "<unk>", "<s>", "</s>"]
    assert min(map(min, ids)) >= 4, "text that spells a special token is ordinary text"
    assert round_trip(tokenizer, [*TEXTS, "", " \u3000"]) == [*TEXTS, "", ""]
    assert tokenizer.tokenize([unicodedata.normalize("NFD", t) for t in TEXTS]).to_list() == ids
    assert tokenizer.detokenize([[2, *ids[0], 3, 0]]).numpy()[0].decode() == TEXTS[0]
    assert tf.function(tokenizer)(tf.constant(TEXTS)).to_list() == ids
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(tokenizer)))
    assert keras.saving.deserialize_keras_object(config)(TEXTS).to_list() == ids


@pytest.mark.parametrize("kind", KINDS)
def test_lowercase_changes_only_case(kind):
    tokenizer = kind.train(["ÉCOLE ㅋㅋ ㎡"], lowercase=True)
    assert round_trip(tokenizer, ["École ㅋㅋ ㎡"]) == ["école ㅋㅋ ㎡"]


@pytest.fixture(scope="module")
def subwords():
    return ks.SubwordTokenizer.train(["some plain text"] * 20, vocabulary_size=8000)


@given(st.text(st.characters(exclude_categories=["Cs", "Cn"], exclude_characters="▁")))
def test_subwords_lose_nothing(subwords, text):
    text += " ㅋㅋㅠㅠ…🦜 <unk>"
    assert round_trip(subwords, [text]) == [" ".join(unicodedata.normalize("NFC", text).split())]


def test_few_texts_give_a_smaller_vocabulary(subwords):
    assert 260 < subwords.vocabulary_size < 400


def test_too_small_a_vocabulary_names_the_minimum():
    texts = [chr(0xAC00 + i) for i in range(300)]
    with pytest.raises(ValueError, match=r"at least \d+") as error:
        ks.SubwordTokenizer.train(texts, vocabulary_size=100)
    minimum = int(re.search(r"at least (\d+)", str(error.value))[1])
    assert ks.SubwordTokenizer.train(texts, vocabulary_size=minimum).vocabulary_size == minimum


def test_the_commonest_words_are_kept():
    tokenizer = ks.WordTokenizer.train(["b a b c c c"], vocabulary_size=6)
    assert round_trip(tokenizer, ["a b c"]) == ["<unk> b c"]


@pytest.mark.parametrize("kind", KINDS)
def test_bad_input(kind):
    with pytest.raises(ValueError, match="no text"):
        kind.train(["", " "])
    with pytest.raises(ValueError, match="vocabulary_size.*250,000"):
        kind.train(TEXTS, vocabulary_size=10**9)
    with pytest.raises(ValueError, match="normalization"):
        kind.train(TEXTS, normalization="NFKC")


def test_the_subword_trainer_keeps_its_log_to_itself(capfd):
    ks.SubwordTokenizer.train(["the cat sat on the mat"] * 10)
    assert "trainer" not in capfd.readouterr().err


@pytest.mark.parametrize("kind", [ks.SubwordTokenizer, ks.CharacterTokenizer])
def test_each_placeholder_is_a_token_that_merges_with_nothing(kind):
    tokenizer = kind.train(["a b", "가 1."], placeholders=True)
    holders = [token for token in tokenizer.vocabulary if set(token) & set(PLACEHOLDERS)]
    assert sorted(holders) == list(PLACEHOLDERS)


def test_subwords_outlive_a_new_seed():
    """In tensorflow-text 2.21, setting the seed frees each SentencePiece model that has no name."""
    tokenizer = ks.SubwordTokenizer.train(["a b"])
    random_seed.set_seed(None)  # This is `tf.random.set_seed`, which conftest.py has turned off.
    assert round_trip(tokenizer, ["b a"]) == ["b a"]
