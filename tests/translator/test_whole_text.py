"""Outputs are whole characters, and constraints hold in the text, for every kind of tokenizer."""

import functools
import re
import unicodedata

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import PLAINEST, ROOT, favour, tiny_model

import kseq2seq as ks
from kseq2seq.data.utf8 import character_automaton

TEXTS = ["가 간 나. cafe e.", "각 난 é"]
PHRASES = [".", "가", "간", "e", "é", "a e", "e.", "나"]
TRICKS = "\u11ab\u0301é가간e. \u00a0🦜".encode()
KINDS = [
    (kind, form)
    for kind in (ks.SubwordTokenizer, ks.CharacterTokenizer)
    for form in ("NFD", "NFC", None)
]


@pytest.mark.parametrize("form", ["NFC", "NFD", None])
@given(st.binary(min_size=1, max_size=4) | st.characters(codec="utf-8").map(str.encode))
def test_the_automaton_accepts_only_what_python_decodes(form, spelled):
    following, missing = character_automaton(form)
    state = functools.reduce(lambda s, byte: -1 if s < 0 else following[s, byte], spelled, 0)
    text = spelled.decode(errors="replace")
    if state == 0:
        assert "\ufffd" not in text
        assert form is None or unicodedata.is_normalized(form, text)
    elif len(text) == 1 and text.isalpha() and "\ufffd" not in text:
        assert not unicodedata.is_normalized("NFD", text) or 0x1161 <= ord(text) <= 0x11C2
    assert state <= 0 or 1 <= missing[state] <= 3


@functools.cache
def model_of(kind, form):
    keras.utils.set_random_seed(0)
    return tiny_model(tokenizer=kind.train(TEXTS, normalization=form), **PLAINEST)


def tempted(kind, form, seed):
    """A model that likes, at random, its real tokens and the bytes that could evade a ban."""
    model = model_of(kind, form)
    tokens = model.target_tokenizer.vocabulary
    is_tempting = [not t.startswith("<0x") or int(t[3:5], 16) in TRICKS for t in tokens]
    bias = np.random.default_rng(seed).normal(size=len(tokens)) + 8 * np.array(is_tempting)
    model.core.output_layer.bias.assign(bias)
    return model


@pytest.mark.parametrize(
    ("kind", "form"),
    [case if case in KINDS[:2] else pytest.param(*case, marks=pytest.mark.slow) for case in KINDS],
)
@settings(max_examples=12)
@given(st.integers(0, 999), st.lists(st.sampled_from(PHRASES), min_size=1, max_size=2))
def test_bans_hold_and_characters_are_whole(kind, form, seed, banned):
    model = tempted(kind, form, seed)
    try:
        texts = model.sample(["가"] * 60, banned=banned, max_length=9, seed=seed)
    except ValueError:  # An e may begin an accented letter, and this alphabet has only é.
        assert set(banned) == {"e", "é"}
        return
    for text in texts:
        assert "\ufffd" not in text
        letters = re.sub("é(?=[\u0300-\u036f])", "?", text)  # A second accent makes another letter.
        assert not any(phrase in letters for phrase in banned)


def test_the_same_holds_in_a_wide_beam_and_a_required_phrase_may_be_unseen():
    model = tempted(ks.SubwordTokenizer, "NFD", 0)
    options = {"banned": ["."], "required": ["cafè"], "min_length": 9, "max_length": 11}
    [found] = model.search(["가"], n_best=30, **options)
    assert len(found) == 30
    assert all("cafè" in h.text and not {".", "\ufffd"} & set(h.text) for h in found)


def test_no_character_is_begun_in_the_room_that_a_placeholder_needs():
    corpus = ks.Corpus(TEXTS, TEXTS)
    tokenizer = ks.SubwordTokenizer.train(TEXTS, placeholders=True)
    names = {"placeholders": ks.Placeholders.for_names(corpus), "made_up": 0.1}
    model = tiny_model(tokenizer=tokenizer, **names, **PLAINEST)
    favour(model, **{"<0xEA>": 20, "</s>": -20})  # It begins a character of three bytes.
    for length in range(2, 8):
        output = model.translate("가 Kim 나 B52.", beam_size=1, max_length=length, verbose=False)
        assert "Kim" in output
        assert "B52" in output
        assert "\ufffd" not in output


def test_a_new_temperature_needs_no_new_trace_and_a_tiny_one_is_greedy(trained):
    trained.sample(["1 2 3"])
    misses = trained.translator.graphs._trace.cache_info().misses
    assert trained.sample(["1 2 3"] * 9, temperature=1e-38) == ["3 2 1"] * 9
    assert trained.translator.graphs._trace.cache_info().misses == misses


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("가", {"required": list("abcdefghij"), "beam_size": 1000}),
        ("가 " * 300, {"mbr_samples": 512}),
    ],
    ids=["many phrases", "many long samples"],
)
def test_a_search_that_costs_too_much_is_refused(text, options):
    model = model_of(ks.SubwordTokenizer, "NFC")
    with pytest.raises(ValueError, match="the limit of 1,000,000. Lower `beam_size`"):
        model.translate([text], **options)


def test_a_phrase_that_is_far_too_long_is_refused_before_any_graph_is_traced():
    model = model_of(ks.SubwordTokenizer, "NFC")
    misses = model.translator.graphs._trace.cache_info().misses
    with pytest.raises(ValueError, match="the limit of 1,000,000"):
        model.translate("가", required=["🦜" * 200], beam_size=4)
    assert model.translator.graphs._trace.cache_info().misses == misses


def test_a_vocabulary_of_one_case_reads_the_other_and_says_so():
    model = tiny_model(tokenizer=ks.CharacterTokenizer.train(["blorv meska"]), **PLAINEST)
    words = (ROOT / "tests" / "inputs" / "capitals.txt").read_text().split()
    with pytest.warns(UserWarning, match=r"never seen 'B', 'L'.*\(texts 2, 4, 5\).* lower case"):
        outputs = model.translate(words)
    assert outputs == model.translate([word.lower() for word in words])
    upper = ks.WordTokenizer(["AE", "T"])
    assert upper.tokenize("ae T x").numpy().tolist() == [4, 5, 1]
    assert ks.CharacterTokenizer(["a", "B"]).tokenize("Ab").numpy().tolist() == [1, 1]


def test_the_sign_for_a_space_is_the_one_character_that_subwords_change():
    tokenizer = model_of(ks.SubwordTokenizer, "NFC").target_tokenizer
    assert tokenizer.detokenize(tokenizer.tokenize("low▁bar")) == tf.constant("low bar")
    assert "▁" in (ROOT / "docs" / "data.md").read_text("utf-8")
