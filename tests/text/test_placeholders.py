"""Names, numbers, glossaries and paragraphs."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from toys import ROOT, animals, tiny_model

import kseq2seq as ks
from kseq2seq.cli.reading import read_glossary
from kseq2seq.data.corpus import canonical
from kseq2seq.data.placeholders import Glossary, restore, with_originals
from kseq2seq.data.sentences import sentences_of
from kseq2seq.export import litert_runtime
from kseq2seq.recipes.building import with_new_tokens
from kseq2seq.recipes.presets import resolve
from kseq2seq.training.counting import count_corpus

ENGLISH = ks.Placeholders.for_names(
    ks.Corpus(
        ["The cat saw Ann.", *(f"The {letter} of Tom in Germany is 3." for letter in "bcdef")],
        ["Le chat a vu Ann.", *(f"Le {letter} de Tom en Allemagne a 3." for letter in "bcdef")],
    )
)
KOREAN = ks.Placeholders.for_names(ks.Corpus(["고양이가 잔다."], ["The cat sleeps."]))
TO_KOREAN = ks.Placeholders.for_names(ks.Corpus(["The cat sleeps."], ["고양이가 잔다."]))


def hidden(placeholders, text, glossary=None):
    found = placeholders.hide(tf.constant([text, ""]), glossary and Glossary.of(glossary))
    return found.texts.numpy()[0].decode(), [x.decode() for x in found.originals.numpy()[0] if x]


@pytest.mark.parametrize(
    ("placeholders", "text", "expected"),
    [
        (ENGLISH, "The cat, Tom and Germany are 3.", []),
        (ENGLISH, "Ann met Émile Zola's dog.", ["Ann", "Émile Zola"]),
        (ENGLISH, "the AB-12/X costs $1,299.50, at 10:30.", ["AB-12/X", "1,299.50", "10:30"]),
        (ENGLISH, "see https://a.org/b?c=1, or jo.x@a.org.", ["https://a.org/b?c=1", "jo.x@a.org"]),
        (ENGLISH, "a 10-year-old has a zebra", ["10"]),
        (KOREAN, "iphone은 35,000원이고 뷁", ["iphone", "35,000"]),
        (TO_KOREAN, "the zebra is in 부산.", ["부산"]),
    ],
)
def test_what_is_passed_through(placeholders, text, expected):
    assert hidden(placeholders, text)[1] == expected


def test_a_capital_tells_nothing_in_german():
    nouns = [f"der H{a}{b}nd ist" for a in "abcdefghijk" for b in "abcdefghijk"]
    german = ks.Placeholders.for_names(ks.Corpus(nouns, ["the dog is"] * len(nouns)))
    assert hidden(german, "die Hundeleine von BMW")[1] == ["BMW"]


def test_a_term_is_found_as_a_word_and_the_longest_wins():
    glossary = {"cat": "chat", "cat  food": "pâtée", "고양이": "kitty", "말": "horse", "c++": "C++"}
    text = "Cat, category, cat food; 고양이가 정말, 말. c++"
    assert hidden(ENGLISH, text, glossary)[1] == ["chat", "pâtée", "kitty", "horse", "C++"]
    found = hidden(ENGLISH, "आराम, राम, https://a.org/cat", {"राम": "Ram", "cat": "chat"})
    assert found[1] == ["Ram", "https://a.org/cat"]


def test_a_large_glossary_logs_nothing_and_its_longest_term_still_wins(capfd):
    terms = ["".join(chr(0xAC00 + (2 * n + k) % 11_000) for k in range(4)) for n in range(4000)]
    glossary = {term: f"t{n}" for n, term in enumerate(terms)} | {"a b": "short", "a b c": "long"}
    assert hidden(KOREAN, f"{terms[-1]}, a b c, {terms[0]}", glossary)[1] == ["t3999", "long", "t0"]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("unit", ["-", "A-", ".", "a.", "A_"])
def test_patterns_are_linear_in_a_line_that_quadratic_ones_would_not_finish(unit):
    line = unit * 300_000
    assert ks.Placeholders.for_names(ks.Corpus([line], ["a"])).known == []
    assert sentences_of(line) == [line]


def test_a_glossarys_first_row_is_kept_if_it_may_be_an_entry(write):
    assert read_glossary(ROOT / "tests/inputs/glossary_first_row.tsv", "utf-8")["단어"] == "word"
    assert read_glossary(write("a.tsv", "source\ttarget\na\tb\n"), "utf-8") == {"a": "b"}


def test_a_rare_word_that_the_targets_copy_is_still_passed_through():
    names = ks.Placeholders.for_names(
        ks.Corpus(["iphone을 샀다" + "요" * 200], ["I got an iphone."])
    )
    assert hidden(names, "iphone이 있다")[1] == ["iphone"]


@pytest.mark.parametrize(("form", "expected"), [("{2}-{1}-{0}", False), ("am {0}/{1}/{2}", True)])
def test_the_preset_hides_no_numbers_that_are_to_be_rewritten(form, expected):
    dates = [(day, 1 + day % 12, 1990 + day) for day in range(1, 30)]
    corpus = ks.Corpus(*([each.format(*d) for d in dates] for each in ("on {}/{}/{}", form)))
    assert resolve({}, "translation", corpus, len(corpus)).placeholders is expected


def test_fine_tuning_shows_the_model_the_names_that_it_teaches(namer):
    tuned = with_new_tokens(namer, ks.Corpus([f"{n} Busan" for n in range(5)], ["부산"] * 5))
    assert hidden(tuned.placeholders, "Busan, Seoul")[1] == ["Seoul"]
    assert set(tuned.placeholders.known) > set(namer.placeholders.known)


HIDE = tf.function(lambda texts: (h := KOREAN.hide(texts), restore(*h)))


@given(st.text("aB1 .,/@가é\u0301\t:\ufdd0", max_size=30))
def test_restoring_undoes_hiding_and_the_litert_runtime_hides_alike(text):
    (texts, originals), restored = HIDE(tf.constant([text]))
    texts, originals = texts.numpy()[0].decode(), [x.decode() for x in originals.numpy()[0]]
    clean = canonical(text.replace("\ufdd0", "\ufffd"))
    assert restored.numpy()[0].decode() == "".join(with_originals(texts, originals)) == clean
    assert litert_runtime.Placeholders(**KOREAN.get_config(), ids=[]).hide(text) == (
        texts,
        originals,
    )


def test_pairs_of_one_length_leave_room_for_their_longer_variants():
    corpus = animals(600)
    tokenizer = ks.SubwordTokenizer.train(corpus.sources + corpus.targets, placeholders=True)
    names = ks.Placeholders.for_names(corpus)
    model = tiny_model(tokenizer=tokenizer, placeholders=names, made_up=1.0)
    batches = model._feeder.batches(corpus, 32, training=True)
    count_corpus(model, batches)
    labels = [row for _, batch in batches.take(0, None) for row in batch]
    assert np.mean([np.isin(row, tokenizer.placeholder_ids).any() for row in labels]) > 0.5


def test_names_and_numbers_come_through_in_their_places(namer):
    texts = ["the iPhone sees the bana.", "the 35,000 likes the www.a.org/B."]
    assert namer.translate(texts) == ["anabx sees iPhone.", "www.a.org/B sekil 35,000."]
    [best] = namer.search(texts[0], return_attention=True)
    assert "iPhone" in best.tokens
    assert "iPhone" in best.source_tokens
    assert namer.score(texts[:1], [best.tokens])[0].log_prob == pytest.approx(best.log_prob)


@pytest.mark.parametrize("options", [{}, {"fast": True}, {"max_length": 8}])
def test_each_comes_exactly_once_however_many_there_are(namer, options):
    names = [f"N{number}" for number in range(7)]
    output = namer.translate("the " + ", ".join(names) + " sees.", **options)
    assert [output.count(name) for name in names] == [1] * 7


def test_a_glossary_puts_its_term_in_place(namer, namer_file, run, write):
    text = "the bana sees the dano."
    assert namer.translate(text, glossary={"bana": "고양이 A"}) == "onadx sees 고양이 A."
    glossary = write("terms.csv", "bana,cat\n")
    assert (
        run("translate", namer_file, write("texts", text), "--glossary", glossary)
        == "onadx sees cat.\n"
    )
    twice = write("twice.tsv", "bana\tcat\nbana\tdog\n")
    assert "line 2: 'bana' already has" in run(
        "translate", namer_file, "--glossary", twice, status=1
    )


def test_constraints_see_the_real_text(namer):
    outputs = namer.translate(["the Q sees the bana."] * 2, banned=[np.array(["Q", "Z"]), []])
    assert ["Q" in output for output in outputs] == [False, True]


def test_constraints_may_be_arrays(trained):
    assert trained.translate(["1", "2"], prefixes=np.array(["7", "8"]))[1].startswith("8")


def test_what_cannot_apply_is_named(namer, trained, tmp_path):
    for call, message in [
        (
            lambda: trained.translate("1", glossary={"1": "2"}),
            "`glossary` does not apply: this model",
        ),
        (lambda: namer.translate("a", glossary={"a": " "}), "neither blank"),
        (lambda: namer.translate("a", glossary=["a"]), "`glossary` must be of type"),
        (lambda: namer.translate("a", glossary={"a" * 30_000: "b"}), "the limit is 20,000"),
        (
            lambda: namer.translate("a", glossary={"a": "b"}, banned=["c"]),
            "`banned` does not apply",
        ),
        (lambda: namer.search("a", split_sentences=True, n_best=2), "`n_best` does not apply"),
        (lambda: namer.export(tmp_path, split_sentences=True), "`split_sentences` does not apply"),
        (
            lambda: tiny_model(tokenizer=namer.target_tokenizer, placeholders=KOREAN),
            "made-up pairs",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_saved_model_has_names_a_glossary_tags_and_fast_search(namer, tmp_path):
    tagged = ks.TaggedTokenizer(namer.target_tokenizer, ["formal", "Q7"])
    model = tiny_model(
        tokenizer=tagged, units=32, embedding_dim=32, placeholders=namer.placeholders, made_up=0.1
    )
    for new, old in zip(model.weights, namer.weights, strict=True):
        new.assign(np.resize(old.numpy(), new.shape))
    model.observed.shortlist = type(known := namer.observed.shortlist)(
        known.common, np.pad(known.translations, [(0, 2), (0, 0)])
    )
    options = {"glossary": {"bana": "고양이"}, "fast": True}
    texts = [
        "the iPhone sees the bana.",
        "",
        "the A1, B2, C3, D4, E5 sees.",
        "the dani sees the 7.\tQ7",
    ]
    model.export(tmp_path, verbose=False, **options)
    served = tf.saved_model.load(tmp_path)
    found, expected = served.serve(texts), model.search(texts, verbose=False, **options)
    assert [text.decode() for text in found["text"].numpy()] == [best.text for [best] in expected]
    assert found["score"].numpy() == pytest.approx([best.score for [best] in expected], abs=1e-4)
    assert expected[0][0].text == "고양이 sees iPhone."
    assert "Q7" not in expected[3][0].text
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot see the terms"):
        served.guided(["a"], ["x"], [[""]], [[""]])


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Kim paid $3.50 in the U.S. today.", "Why?", "So did I.", "No!"],
        ["안녕하세요.", '"왜?" 하고 물었다.', "몰라요"],
        ["Well... maybe.", '"Stop!"', "He did, e.g. at 3 p.m. on day 2.", "Fine."],
        ["« Non ! »", "Il part."],
        ["I can't.", "It is Tom's.", "Go."],
    ],
)
def test_sentences(sentences):
    assert sentences_of(" ".join(sentences)) == sentences


def test_sentences_without_spaces_and_on_lines():
    assert sentences_of("行く。「はい！」来る\n a") == ["行く。", "「はい！」", "来る", "a"]


def test_a_line_break_always_ends_a_sentence():
    assert sentences_of("Plan B.\nWait...\nok") == ["Plan B.", "Wait...", "ok"]


def test_a_paragraph_is_translated_sentence_by_sentence(namer):
    corpus = animals(200, seed=3)
    paragraph, alone = " ".join(corpus.sources), namer.translate(corpus.sources)
    assert namer.translate([paragraph, ""], split_sentences=True) == [" ".join(alone), ""]
    [best] = namer.search(" ".join(corpus.sources[:2]), split_sentences=True, return_attention=True)
    assert best.text == " ".join(alone[:2])
    assert best.attention.shape == (len(best.tokens), len(best.source_tokens))
    assert best.attention[0, best.source_tokens.index("</s>") + 1 :].sum() == 0


def test_several_sentences_get_a_notice_if_training_had_few(namer, namer_file):
    texts = ["the bana sees.", "the bana sees. the dani sees."]
    with pytest.warns(UserWarning, match=r"gets several \(text 2\)"):
        namer.translate(texts)
    assert namer.notices(texts, split_sentences=True) == []
    used_to_them = ks.load(namer_file)
    used_to_them.fit(ks.Corpus(texts, texts), epochs=0, verbose=0)
    assert used_to_them.notices(texts) == []
