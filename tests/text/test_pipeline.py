"""The file of cases, through the pipeline and through the SavedModel's reader of its rules."""

import random
import re
import tomllib
from collections import defaultdict
from dataclasses import replace
from functools import cache

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from toys import NUMBERS, ROOT, verbs

import kseq2seq as ks
from kseq2seq.export import graph_text
from kseq2seq.pairs.kinds import classify, habits_of, task_of
from kseq2seq.pairs.training_pairs import TrainingPairs
from kseq2seq.text.patterns import characters_of, letters_of, script_of
from kseq2seq.text.pipeline import PLACEHOLDERS, Pipeline, joined
from kseq2seq.text.rules import rules_for
from kseq2seq.text.tags import text_of
from kseq2seq.translator.card import Card
from kseq2seq.translator.memory import Memory
from kseq2seq.translator.statistics import Statistics

CASES = tomllib.loads((ROOT / "tests" / "text" / "cases.toml").read_text("utf-8"))
SHOWN, HIDDEN = str.maketrans(PLACEHOLDERS, "①②③④"), str.maketrans("①②③④", PLACEHOLDERS)

ENGLISH = [
    f"{opening} {word}{stop}"
    for opening in (
        "The cat doesn't see Tom at the",
        "So I do see a cat",
        "See, Tom sees no",
        "A cat sleeps,",
    )
    for word, stop in zip(("why", "why too", "why now", "why so", "why not"), ".?!..", strict=True)
]


def copied(sources):
    return ks.Corpus(sources, sources)


def table(name):
    return ks.read_table(ROOT / "tests" / "inputs" / name)


CORPORA = {
    "dotless": table("dotted_i.tsv"),
    "greek": ks.Corpus(["δρόμοσ", "καλό", "νερό"], ["ð r o m o s", "k a l o", "n e r o"]),
    "marks": table("marks_as_letters.tsv"),
    "attached": ks.Corpus(["oq,", '"ža', "rodis.", "nesi”"], ["become", "he", "do-PST", "his"]),
    "texting": table("digits_as_spelling.tsv"),
    "lemmas": ks.Corpus(["1999-ben"], ["1999"])
    + copied(["dr.", "stb.", "pl.", "én", "te", "ő", "mi", "ti", "ők", "a", "az", "egy"]),
    "some_phrases": table("dictionary_with_phrases.tsv"),
    "mostly_phrases": table("dictionary_mostly_phrases.tsv"),
    "ordinals": table("ordinals.tsv"),
    "imperatives": copied(
        [f"Tom {verb} some {noun}." for verb in ("has", "sees") for noun in "abcde"]
        + [f"We see Tom {noun}." for noun in "ab"]
    ),
    "english": copied(ENGLISH),
    "korean": ks.Corpus(["고양이가 잔다.", "왜?"], ["The cat sleeps.", "Why?"]),
    "spellings": copied(["toraj", "mu", "bukve", "ſo", "v'", ",", "."]),
    "sounds": ks.Corpus(["we're", "cats", "it"], ["wɪɹ", "kæts", "ɪt"]),
    "verbs": verbs(40),
    "glosses": ks.Corpus(["go\t1;SG;PRS", "see\tV.PTCP;PST", "do\t3;PL"], ["go", "seen", "do"]),
    "digits": NUMBERS,
    "emoji": ks.Corpus([chr(0x1F400 + n) for n in range(250)], ["animal"] * 250),
    "phrases": copied(["ice", "cream", "tea", "cake", "iced tea"]),
    "dates": ks.Corpus([f"{day}/1/2020" for day in range(1, 9)], ["January 2020"] * 8),
    "uncased": ks.Corpus([text[:-1].lower() for text in ENGLISH], ENGLISH),
    "paragraphs": copied([f"{text} {text}" for text in ENGLISH]),
    "persian": copied(["من می\u200cروم.", "او می\u200cرود."]),
}


@cache
def card(name):
    corpus, placeholders = CORPORA[name], None
    tokenizer = ks.CharacterTokenizer.train(corpus.targets, normalization="NFD")
    if name in ("greek", "marks", "some_phrases", "mostly_phrases"):
        source = ks.CharacterTokenizer.train(corpus.sources).plain
        target = ks.WordTokenizer.train(corpus.targets).plain
        return Card(
            [source], target, None, Statistics(habits_of(corpus, task_of(corpus), False)), False
        )
    if name in ("english", "korean", "imperatives"):
        placeholders = ks.Placeholders.for_names(corpus)
        placeholders.protect(r":\w+:")
    if name == "spellings":
        placeholders = ks.Placeholders.for_letters(tokenizer)
    if name in ("verbs", "glosses"):
        tokenizer = ks.TaggedTokenizer.around(tokenizer, corpus.sources)
    statistics = Statistics(habits_of(corpus, task_of(corpus), tokenizer.has_tags))
    return Card([tokenizer.plain], tokenizer.untagged().plain, placeholders, statistics, False)


def pipeline_of(name, case):
    pipeline = card(name).pipeline(case.get("split_sentences"), case.get("glossary"))
    layers = [case[layer].items() for layer in ("corrections", "memory") if layer in case]
    table = Memory(card(name), TrainingPairs(), None, ()).table
    return pipeline.with_memory(*map(table, layers)) if layers else pipeline


def written(case, texts):
    """What the stand-in model makes of a case's segments, some of which may be blank."""
    outputs = iter(case.get("writes", case["reads"]))
    return [next(outputs).translate(HIDDEN) if text else "" for text in texts]


@pytest.mark.parametrize(
    ("name", "case"), [(name, case) for name in CASES for case in CASES[name]], ids=str
)
def test_the_pipeline_passes_each_case(name, case):
    pipeline = pipeline_of(name, case)
    segments = pipeline.segments(case["source"])
    texts = ["" if segment.answer else segment.text for segment in segments]
    assert [text.translate(SHOWN) for text in texts if text] == case["reads"]
    outputs = map(pipeline.restore, segments, written(case, texts))
    assert joined(segments, outputs) == case.get("output", case["source"])


@pytest.mark.parametrize("name", CASES)
def test_the_saved_models_reader_passes_each_case(name):
    batches = defaultdict(list)
    for case in CASES[name]:
        batches[pipeline_of(name, case)].append(case)
    for pipeline, cases in batches.items():
        reader, outputs = graph_text.GraphPipeline(pipeline.rules), []
        segments = reader.segments(tf.constant([case["source"] for case in cases]))
        for index, case in enumerate(cases):
            texts = [text.decode() for text in segments.text[segments.owners == index].numpy()]
            assert [text.translate(SHOWN) for text in texts if text] == case["reads"]
            outputs += written(case, texts)
        found = graph_text.joined(segments, reader.restore(segments, tf.constant(outputs)))
        expected = [case.get("output", case["source"]) for case in cases]
        assert [text.decode() for text in found.numpy()] == expected


PIECES = [
    *'aB1 .,/@가é\u0301\t\n:!?~-"’(%$만ß\ufdd0\ufde1\u200d🐱漢ㅋ',
    " cat",
    " TOM",
    "<b>",
    "</b>",
    "{x}",
    "... ",
]


@cache
def echo(name):
    """A graph of the reader, around a model that writes what it reads."""
    reader = graph_text.GraphPipeline(card(name).pipeline(glossary={"a 1": "X"}).rules)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def read_and_restore(sources):
        segments = reader.segments(sources)
        outputs = reader.restore(segments, tf.strings.regex_replace(segments.text, "\t.*", ""))
        return segments.text, graph_text.joined(segments, outputs)

    return read_and_restore


@pytest.mark.parametrize("name", ["english", "korean", "spellings", "marks", "verbs"])
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=20).map("".join), min_size=8))
def test_both_agree_on_any_text_and_leave_no_mark(name, sources):
    pipeline = card(name).pipeline(glossary={"a 1": "X"})
    texts, outputs = ([text.decode() for text in part.numpy()] for part in echo(name)(sources))
    by_source = [*map(pipeline.segments, sources)]
    assert texts == [segment.text for segments in by_source for segment in segments]
    for segments, output in zip(by_source, outputs, strict=True):
        outputs = [pipeline.restore(each, text_of(each.text)) for each in segments]
        assert output == joined(segments, outputs)
        assert not any("\ufdd0" <= character <= "\ufdef" for character in output)


@pytest.mark.parametrize("name", ["english", "korean", "spellings", "greek", "verbs", "digits"])
def test_the_shortcut_for_a_plain_text_changes_nothing(name):
    names, draw = card(name).placeholders, random.Random(0)
    rules = rules_for(card(name).habits, names and replace(names, protected=()), card(name).tags)
    quick, full = Pipeline(rules), Pipeline(rules._replace(plain="(?!)"))
    pieces = [*"aAIςΣ가다ㅋ\u0301\u20e3,'-.?! ", " cat", "Tom", "CAT", "Mr", " Zo", "www"]
    texts = ["".join(draw.choices(pieces, k=draw.randint(1, 5))) for _ in range(1500)]
    assert [*map(quick.segments, texts)] == [*map(full.segments, texts)]
    assert name == "digits" or sum(bool(re.fullmatch(rules.plain, text)) for text in texts) > 20


@pytest.mark.parametrize("script", ["LATIN", "HANGUL", "JAMO", "CJK", "COMBINING"])
def test_the_quick_search_finds_every_letter_of_a_script(script):
    assert set(characters_of(letters_of([script]))) == alphabets()[script]


@cache
def alphabets():
    found = defaultdict(set)
    for character in map(chr, range(0x20000)):
        found[script_of(character)].add(character)
    return found


@pytest.mark.parametrize(
    "unit", ["-", "A-", ".", "a.", "A_", "a", "A", "1", "!", " 🐱", "<a", "{", "%1"]
)
def test_the_rules_are_linear_in_a_line_that_quadratic_ones_would_not_finish(unit):
    line = f"the {unit * 30_000} cat"
    assert ks.Placeholders.for_names(ks.Corpus([line], ["a"])).known == []
    segments = card("english").pipeline().segments(line)
    assert segments[0].text.startswith("The")


@pytest.mark.parametrize("unit", ["1", "1.", "!", "a:", "a ", " ", "'"])
def test_so_are_the_rules_for_words(unit):
    for name in ("marks", "some_phrases"):
        assert card(name).pipeline().segments(f"ka {unit * 30_000} ti")[-1].text == "ti"


@pytest.mark.parametrize(
    ("name", "preset"),
    [("dictionary_mostly_phrases.tsv", "g2p"), ("names_spaced_hangul.tsv", "g2p")],
)
def test_a_dictionary_is_recognised(name, preset):
    assert classify(table(name))[0] == preset


def test_a_large_glossary_logs_nothing_and_its_longest_term_still_wins(capfd):
    terms = ["".join(chr(0xAC00 + (2 * n + k) % 11_000) for k in range(4)) for n in range(4000)]
    glossary = {term: f"t{n}" for n, term in enumerate(terms)} | {"a b": "short", "a b c": "long"}
    reader = graph_text.GraphPipeline(card("korean").pipeline(glossary=glossary).rules)
    segments = reader.segments(tf.constant([f"{terms[-1]}와 a b c와 {terms[0]}는"]))
    assert segments.originals.numpy().tolist() == [[b"t3999", b"long", b"t0"]]
    assert capfd.readouterr().err == ""
