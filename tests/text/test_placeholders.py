"""Names, numbers, glossaries and paragraphs, with a trained model."""

import re
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from toys import ROOT, animals, tiny_model

import kseq2seq as ks
from kseq2seq.data.alignment import learn_lexicon
from kseq2seq.data.feeding import Feeder
from kseq2seq.data.made_up import HiddenNumbers, WrappedWords
from kseq2seq.text.habits import Habits
from kseq2seq.text.pipeline import PLACEHOLDERS, Pipeline
from kseq2seq.text.rules import rules_for
from kseq2seq.tool.cli.reading import read_glossary
from kseq2seq.tool.documents.table import read_entries
from kseq2seq.tool.runs.building import with_new_tokens
from kseq2seq.training.counting import count_corpus
from kseq2seq.training.migrations import subwords_of_format_2

KOREAN = ks.Placeholders.for_names(ks.Corpus(["고양이가 잔다."], ["The cat sleeps."]))


def hidden(placeholders, text):
    segments = Pipeline(rules_for(Habits(), placeholders)).segments(text)
    return [original for segment in segments for original in segment.originals]


def test_words_in_the_targets_script_are_passed_through():
    to_korean = ks.Placeholders.for_names(ks.Corpus(["The cat sleeps."], ["고양이가 잔다."]))
    assert hidden(to_korean, "the zebra is in 부산.") == ["부산"]


@pytest.mark.parametrize("pattern", ["(", "a*", "(?=a)b", r"(a)\1", "(?i)a", "a++", r"\u00e9", 1])
def test_a_pattern_that_an_export_could_not_read_is_refused(pattern):
    with pytest.raises(ValueError, match="`pattern`"):
        KOREAN.protect(pattern)


def test_a_new_rule_applies_at_once_and_is_saved(namer_file, tmp_path):
    model, text = ks.load(namer_file), "the [[my page]] sees the bana."
    assert "my page" not in model.translate(text)
    model.placeholders.protect(r"\[\[.*?\]\]")
    model.save(tmp_path / "model.keras")
    for each in (model, ks.load(tmp_path / "model.keras")):
        assert each.translate(text) == "anabx sees [[my page]]."


def test_a_capital_tells_nothing_in_german():
    nouns = [f"der H{a}{b}nd ist" for a in "abcdefghijk" for b in "abcdefghijk"]
    german = ks.Placeholders.for_names(ks.Corpus(nouns, ["the dog is"] * len(nouns)))
    assert hidden(german, "die Hundeleine von BMW") == ["BMW"]


def test_a_glossarys_first_row_is_kept_if_it_may_be_an_entry(write):
    assert (
        read_glossary(read_entries(ROOT / "tests/inputs/glossary_first_row.tsv"))["단어"] == "word"
    )
    assert read_glossary(read_entries(write("a.tsv", "source\ttarget\na\tb\n"))) == {"a": "b"}


def test_a_rare_word_that_the_targets_copy_is_still_passed_through():
    names = ks.Placeholders.for_names(
        ks.Corpus(["iphone을 샀다" + "요" * 200], ["I got an iphone."])
    )
    assert hidden(names, "iphone이 있다") == ["iphone"]


def test_fine_tuning_shows_the_model_the_names_that_it_teaches(namer):
    tuned = with_new_tokens(namer, ks.Corpus([f"{n} Busan" for n in range(5)], ["부산"] * 5))
    assert hidden(tuned.placeholders, "Busan, Seoul") == ["Seoul"]
    assert set(tuned.placeholders.known) > set(namer.placeholders.known)


def test_pairs_of_one_length_leave_room_for_their_longer_variants():
    corpus = animals(600)
    tokenizer = ks.SubwordTokenizer.train(corpus.sources + corpus.targets, placeholders=True)
    names = ks.Placeholders.for_names(corpus)
    model = tiny_model(tokenizer=tokenizer, placeholders=names, made_up=1.0)
    batches = Feeder(model.source_tokenizer, model.target_tokenizer, 256).batches(
        corpus, 32, training=True
    )
    count_corpus(model, corpus, batches)
    labels = [row for _, batch in batches.take(0, None) for row in batch]
    assert np.mean([np.isin(row, tokenizer.placeholder_ids).any() for row in labels]) > 0.5


def test_fine_tuning_keeps_a_rule_and_stops_hiding_the_letters_that_it_teaches(inflector_folder):
    model = ks.load(inflector_folder)
    model.placeholders.protect("<3")
    tuned = with_new_tokens(model, ks.Corpus(["løben\tV"], ["løbt"]))
    assert hidden(tuned.placeholders, "løb<3eþ") == ["<3", "þ"]


def variants(make, corpus, pair):
    """The texts that an augmentation makes of a pair, with ① for every placeholder."""
    texts = [*corpus.sources, *corpus.targets, *pair]
    tokenizer = subwords_of_format_2(texts, placeholders=True)
    pairs = [*zip(*(tokenizer.to_ids(x) for x in (corpus.sources, corpus.targets)), strict=True)]
    augmentation, random = make(pairs, tokenizer), np.random.default_rng(0)
    varied = (augmentation(tuple(tokenizer.to_ids(pair)), random) for _ in range(40))
    spelled = ["|".join("".join(tokenizer.to_tokens(ids)) for ids in each) for each in varied]
    return {re.sub(f"[{PLACEHOLDERS}]", "①", text).replace("▁", " ") for text in spelled}


def test_training_hides_a_number_whether_its_target_copies_it_or_spells_it_out():
    counted = ["cats", "dogs", "men"]
    corpus = ks.Corpus([f"3 {x}" for x in counted], [f"trois {x[::-1]}" for x in counted])
    pair = ["3 cats at 10:30 not 3,000", "trois stac à 10:30"]
    assert variants(HiddenNumbers, corpus, pair) == {" ① cats at ① not 3,000| ① stac à ①"}


def test_training_wraps_a_word_and_its_translation_alike():
    def make(pairs, tokenizer):
        return WrappedWords(pairs, learn_lexicon(pairs), tokenizer)

    corpus = animals(1200)
    nouns = Counter(source.split()[1] for source in corpus.sources)
    noun = nouns.most_common()[len(nouns) // 2][0]  # The commonest would count as articles.
    found = variants(make, corpus, [f"the {noun}.", f"{noun[::-1]}x."])
    assert found == {f" the ① {noun}{end}.| ① {noun[::-1]}x{end}." for end in ("①", "")}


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
            lambda: namer.translate("a", glossary={"a": "b"}, required=["c"]),
            "`required` does not apply",
        ),
        (
            lambda: namer.search("a", split_sentences=True, prefixes="b"),
            "`prefixes` does not apply",
        ),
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
    options = {"glossary": {"bana": "고양이"}, "fast": True}
    texts = [
        "the iPhone sees the bana.",
        "",
        "the A1, B2, C3, D4, E5 sees.",
        "the dani sees the 7.\tQ7",
        "🐱 THE DANI SEES THE BANA!!\nthe <b>dani</b> sees the -7... 1 2",
        "1 2 3",
    ]
    model.export(tmp_path, verbose=False, **options)
    served = tf.saved_model.load(tmp_path)
    found, expected = served.serve(texts), model.search(texts, verbose=False, **options)
    assert [text.decode() for text in found["text"].numpy()] == [best.text for [best] in expected]
    assert found["score"].numpy() == pytest.approx([best.score for [best] in expected], abs=1e-4)
    several = model.search(texts, n_best=5, verbose=False, **options)
    assert [
        [text.decode() for text in row if text] for row in served.n_best(texts)["text"].numpy()
    ] == [[each.text for each in row if each.text] for row in several]
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 1024 sentences or words"):
        served.serve(["the bana. " * 1025])
    assert expected[0][0].text == "고양이 sees iPhone."
    assert "Q7" not in expected[3][0].text
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot see the terms"):
        served.guided(["a"], ["x"], [[""]], [[""]])


def test_a_paragraph_is_translated_sentence_by_sentence(namer):
    corpus = animals(200, seed=3)
    paragraph, alone = " ".join(corpus.sources), namer.translate(corpus.sources)
    assert namer.translate([paragraph, ""]) == [" ".join(alone), ""]
    sentences = corpus.sources[:2]
    best, second = namer.search("\n".join(sentences), n_best=2, return_attention=True)
    each_alone = namer.search(sentences, n_best=2)
    assert [best.text, second.text] == [
        f"{a.text}\n{b.text}" for a, b in zip(*each_alone, strict=True)
    ]
    assert [source for source, _ in best.segments] == sentences
    assert best.segments[1].hypotheses[1].confidence == pytest.approx(each_alone[1][1].confidence)
    assert best.attention.shape == (len(best.tokens), len(best.source_tokens))
    assert best.attention[0, best.source_tokens.index("</s>") + 1 :].sum() == 0


def test_fine_tuning_on_paragraphs_has_a_model_read_them_whole(namer_file):
    model, texts = ks.load(namer_file), ["the bana sees. the dani sees."]
    assert len(model.search(texts[0])[0].segments) == 2
    model.fit(ks.Corpus(texts, texts), epochs=0, verbose=0)
    assert len(model.translator.card.pipeline().segments(texts[0])) == 1
