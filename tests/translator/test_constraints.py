"""Prefixes, required and banned phrases, against filtering every sequence in plain Python."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from toys import EXPORT_OPTIONS, FEW, PLAINEST, ROOT, favour, tiny_model

import kseq2seq as ks
from kseq2seq.search.constraints.matcher import PhraseMatcher
from kseq2seq.training.migrations import subwords_of_format_2

SPELLINGS = [b" ", b"a", b"b", b"ab", b"bab", b" a", b"aa "]


def never_undone(phrases):
    return tf.zeros([tf.size(phrases), 1], tf.bool)


@given(st.text("ab ", min_size=1, max_size=5), st.lists(st.integers(1, 6), max_size=6))
def test_an_automaton_finds_what_python_finds(phrase, ids):
    def squeezed(text):
        return squeezed(text.replace("  ", " ")) if "  " in text else text

    matcher = PhraseMatcher.of(tf.constant([["bb", squeezed(phrase)]]), SPELLINGS, 0, never_undone)
    states, text = matcher.first, " "
    for token in ids:
        states, text = (
            matcher.advance(states, tf.constant([token])),
            text + SPELLINGS[token].decode(),
        )
    assert bool(matcher.found[states[0, 1]]) == (squeezed(phrase) in squeezed(text))
    assert bool(matcher.found_at_end[states[0, 1]]) == (squeezed(phrase) in squeezed(text + " "))


@pytest.fixture(scope="module")
def abc():
    """An untrained model, and all its outputs of up to four tokens."""
    keras.utils.set_random_seed(1)
    model = tiny_model(tokenizer=ks.WordTokenizer(["a", "b", "ab"]), **PLAINEST)
    return model, model.search(["a b"], exhaustive=True, n_best=200, max_length=4)[0]


@pytest.mark.parametrize(
    ("prefix", "required", "banned"),
    [
        ("b", ["a"], ["b b"]),
        ("a", ["a b", "b ab"], ["b a"]),
        ("ab", ["a a", "a"], ["b"]),
        ("b a", ["ab", "b", "a"], ["ab ab"]),
    ],
)
def test_a_wide_beam_equals_filtering_every_sequence(abc, prefix, required, banned):
    model, every = abc
    expected = [
        hypothesis
        for hypothesis in every
        if (text := f" {hypothesis.text} ").startswith(f" {prefix} ")
        and all(f" {phrase} " in text for phrase in required)
        and not any(f" {phrase} " in text for phrase in banned)
    ]
    options = {"prefixes": [prefix], "required": [required], "banned": banned, "max_length": 4}
    for exhaustive in (False, True):
        [found] = model.search(["a b"], n_best=60, exhaustive=exhaustive, **options)
        assert [h.tokens for h in found] == [h.tokens for h in expected] != []
        assert [h.score for h in found] == pytest.approx([h.score for h in expected], abs=1e-4)


@pytest.mark.parametrize("beam_size", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_they_are_always_obeyed_whatever_the_neighbours(trained, beam_size):
    draw = random.Random(0)
    prefixes = [" ".join(draw.choices("012", k=draw.randrange(4))) for _ in FEW]
    required = [
        [" ".join(draw.choices("345", k=n)) for n in draw.sample([1, 2, 3], i % 3)]
        for i in range(24)
    ]
    banned = [draw.sample("6789", 2) for _ in FEW]
    options = {"prefixes": prefixes, "required": required, "banned": banned, "beam_size": beam_size}
    found = [best for [best] in trained.search(FEW.sources, **options)]
    scores = trained.score(FEW.sources, [best.tokens for best in found])
    for best, prefix, wanted, unwanted, score in zip(
        found, prefixes, required, banned, scores, strict=True
    ):
        assert best.text.startswith(prefix)
        assert all(phrase in best.text for phrase in wanted)
        assert not any(phrase in best.text for phrase in unwanted)
        total = sum(score.token_log_probs[: len(best.tokens)])
        assert best.score == pytest.approx(total / len(best.tokens), abs=1e-4)
    assert trained.translate(FEW.sources, batch_size=1, **options) == [h.text for h in found]


def test_a_phrase_that_comes_anyway_changes_nothing(trained):
    assert trained.translate(["1 2 3 4"], required=["3 2"], prefixes="4") == ["4 3 2 1"]


def test_samples_obey_too(trained):
    for text in trained.sample(["1 2 3"] * 30, temperature=5, prefixes="7 7", banned=["1", "2"]):
        assert text.startswith("7 7")
        assert not {"1", "2"} & set(text)


def test_no_other_split_into_subwords_evades_a_ban():
    tokenizer = subwords_of_format_2(["ab ab abc"])
    likely = dict.fromkeys(["▁ab", "▁", "a", "b", "ab", "<0x61>", "<0x62>", "<0x20>"], 12)
    model = favour(tiny_model(tokenizer=tokenizer, **PLAINEST), **likely)

    def outputs(banned):
        return [h.text for h in model.search(["a"], n_best=300, max_length=4, banned=banned)[0]]

    assert not any("ab" in text or "b a" in text for text in outputs(["ab", "b a"]))
    words = {word for text in outputs([" ab "]) for word in text.split()}
    assert "ab" not in words
    assert any("ab" in word for word in words)


def test_hangul_is_matched_by_the_syllable_also_when_it_is_split_into_letters():
    tokenizer = ks.CharacterTokenizer.train(["간 나"], normalization="NFD")
    model = tiny_model(tokenizer=tokenizer, **PLAINEST)

    def outputs(**options):
        return {
            h.text
            for h in model.search(["나"], exhaustive=True, n_best=999, max_length=4, **options)[0]
        }

    every = outputs()
    assert outputs(required=["가"]) == {text for text in every if "가" in text}
    assert outputs(banned=["가"]) == {text for text in every if "가" not in text}
    assert {text[0] for text in outputs(prefixes="가")} == {"가"}
    assert {text[:2] for text in outputs(prefixes="가 ")} == {"가", "가 "}


def test_a_ban_leaves_sentences_names_and_the_memory_working(namer_file, tmp_path):
    model = ks.Ensemble([ks.load(namer_file)])
    model.placeholders.protect(":[a-z]+:")
    given = {"memory": {"the dani sees.": "As written."}, "glossary": {"bara": "고양이"}}
    text = "the iPhone sees the :cat:. The dani sees. The bara likes the 35."
    free = model.translate(text, **given)
    assert all(part in free for part in ("iPhone", ":cat:", "As written.", "고양이", "35"))
    assert model.translate(text, banned=["zebra"], **given) == free
    bans = ["zebra", "Phone", "written", "sekil", " 35 "]
    outputs = model.translate([text] * 5, banned=[[ban] for ban in bans], **given)
    for ban, output in zip(bans, outputs, strict=True):
        assert ban not in f" {output} "
        assert ("As written." in output) == (ban != "written")
        assert ("iPhone" in output) == (ban != "Phone")

    model.export(tmp_path, verbose=False, **given)
    served, blank = tf.saved_model.load(tmp_path), tf.constant([""] * 5)
    guided = served.guided([text] * 5, blank, blank[:, None], [[ban] for ban in bans])
    assert [output.decode() for output in guided["text"].numpy()] == outputs


def test_an_export_has_its_own_constraints_and_takes_a_callers(subwords_export):
    model = ks.load(ROOT / "tests" / "format_1" / "subwords.keras")
    served, texts = tf.saved_model.load(subwords_export), ["하나", "둘"]
    own = {"prefixes": ["x", ""], "required": [["🦜"], [""]]}

    def decoded(result):
        return [text.decode() for text in result["text"].numpy()]

    tensors = {name: tf.constant(rows) for name, rows in own.items()}
    guided = served.signatures["guided"](
        text=tf.constant(texts), banned=tf.constant([[""], ["o"]]), **tensors
    )
    assert decoded(guided) == model.translate(
        texts, **EXPORT_OPTIONS | own | {"banned": [["e"], ["e", "o"]]}
    )
    assert "🦜" in decoded(guided)[0]
    none = np.zeros([2, 0], object)
    assert decoded(served.guided(texts, ["", ""], none, none)) == decoded(served.serve(texts))
    with pytest.raises(tf.errors.InvalidArgumentError, match="`prefixes` needs one row"):
        served.guided(texts, [""], none, none)
    with pytest.raises(tf.errors.InvalidArgumentError, match="would cost more .* than the limit"):
        served.guided(texts[:1], [""], [["🦜" * 100]], none[:1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prefixes": ["1", "2"]}, "1 `texts` and 2 `prefixes`"),
        ({"required": "1"}, "`required` must be a list"),
        ({"required": [["x"]]}, "'x', which the model's vocabulary cannot write"),
        ({"prefixes": "x"}, "`prefixes` holds 'x'"),
        ({"required": ["1 2"], "banned": ["2"]}, "`required` holds '2', which is `banned`"),
        ({"required": ["1 2 3"], "max_length": 2}, "no output.*max_length"),
        ({"prefixes": "1 2 3", "max_length": 2}, "no output"),
        ({"required": ["1 " * 200]}, "the limit is 200"),
        ({"required": ["1"], "mbr_samples": 4}, "`required` does not apply"),
    ],
)
def test_what_cannot_be_met_is_refused_with_the_reason(trained, options, message):
    with pytest.raises(ValueError, match=message):
        trained.translate(["1"], **options)
