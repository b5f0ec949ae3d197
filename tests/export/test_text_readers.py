"""The browser's and plain Python's readers of text, against each other and TensorFlow's."""

import json
import random
import re
import shutil
import subprocess

import pytest
from text.test_pipeline import CASES, HIDDEN, PIECES, SHOWN, card, pipeline_of
from toys import ROOT, animals

import kseq2seq as ks
from kseq2seq.export.description import _described
from kseq2seq.pairs.training_pairs import TrainingPairs
from kseq2seq.text.pipeline import joined, rewrite
from kseq2seq.text.word_list import WordList
from kseq2seq.training.migrations import subwords_of_format_2
from kseq2seq.translator.memory import Memory


def node(module, function, *arguments):
    """What a JavaScript function returns for a browser module and these arguments."""
    if not shutil.which("node"):
        pytest.skip("It needs Node.js.")
    script = f"""
        import {{ readFileSync }} from "node:fs";
        import * as module from "{(ROOT / "kseq2seq/export/browser" / module).as_uri()}";
        console.log(JSON.stringify(({function})(module, ...JSON.parse(readFileSync(0)))));"""
    command = ["node", "--input-type=module", "--eval", script]
    done = subprocess.run(command, input=json.dumps(arguments).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def random_texts(pieces, count):
    draw = random.Random(0)
    return ["".join(draw.choices(pieces, k=draw.randint(0, 20))) for _ in range(count)]


@pytest.fixture(scope="module")
def cases():
    """Each case, with its rules as an export holds them."""
    named = [(name, case) for name in CASES for case in CASES[name]]
    rules = json.dumps([pipeline_of(name, case).rules._asdict() for name, case in named])
    return [*zip(json.loads(rules), (case for _, case in named), strict=True)]


READ_AND_RESTORE = """({ Pipeline, joined }, jobs) => jobs.flatMap(([rules, sources, writes]) => {
    const pipeline = new Pipeline(rules);
    return sources.map((source) => {
        const segments = pipeline.segments(source);
        const texts = segments.map(({ text, answer }) => (answer ? "" : text));
        const outputs = texts.map((text) => text && (writes?.shift() ?? text));
        const restored = segments.map((segment, at) => pipeline.restore(segment, outputs[at]));
        return [texts.filter(Boolean), joined(segments, restored)];
    });
})"""


def test_the_browser_passes_each_case(cases):
    jobs = [
        (rules, [case["source"]], [text.translate(HIDDEN) for text in case.get("writes", ())])
        for rules, case in cases
    ]
    found = node("pipeline.js", READ_AND_RESTORE, jobs)
    for (_, case), (texts, output) in zip(cases, found, strict=True):
        assert [text.translate(SHOWN) for text in texts] == case["reads"]
        assert output == case.get("output", case["source"])


def test_the_browser_reads_any_text_as_python_does():
    sources = random_texts([*PIECES, *"𐐨𝔸\ud800\r\u2028Σİ", " Constructor", "__proto__"], 200)
    sources += ["constructor", "toString", "𐐨 cat"]
    memory, jobs, expected = {"a": "B.", "Cat.": "chat."}, [], []
    for name in ("english", "korean", "spellings", "marks"):
        pipeline = card(name).pipeline(glossary={"a 1": "X", "#~": "$&"})
        pipeline = pipeline.with_memory(
            Memory(card(name), TrainingPairs(), None, ()).table(memory.items())
        )
        jobs.append((pipeline.rules._asdict(), sources, None))
        for segments in map(pipeline.segments, sources):
            texts = [each.text for each in segments if each.text and not each.answer]
            outputs = [pipeline.restore(each, each.text) for each in segments]
            expected.append([texts, joined(segments, outputs)])
    assert node("pipeline.js", READ_AND_RESTORE, jobs) == expected


def test_the_browser_reads_pythons_dialect_of_patterns():
    """A user's own rule may hold any of these, and JavaScript would refuse or misread each."""
    patterns = [r"\[a+]", "{a}", "a{}", "a{,2}1", "[]a]+", r"[^]\-\s]", r"\S\s", r"\Aa", "a$"]
    patterns += ["a.", "(?s)a.", re.escape("# -&~\n"), r"\b\w", "[$.]"]
    texts = ["[aa] {a} a{} aaa1", "a\u2028a\ra\xa0a\n", "é🐱# -&~\n$a🐱"]
    rewrites = [[[pattern, r"<\00$1>"]] for pattern in patterns]
    script = "(m, rewrites, texts) => rewrites.map((r) => texts.map((t) => m.rewrite(r, t)))"
    expected = [[rewrite(each, text) for text in texts] for each in rewrites]
    assert node("patterns.js", script, rewrites, texts) == expected


def test_the_browser_and_plain_python_tokenize_as_tensorflow_does():
    texts = (
        animals(60).sources + ["고양이가 잔다 aaa aaaa"] * 5 + ["고양이 aaaaa" + x for x in "12345"]
    )
    tokenizers = [
        ks.SubwordTokenizer.train(texts, placeholders=True),
        subwords_of_format_2(texts, lowercase=True, normalization="NFD"),
        ks.WordTokenizer.train(texts),
        ks.CharacterTokenizer.train(texts, normalization="NFD"),
    ]
    pieces = [
        *"aaa  ▁\0\x1c\xa0é🐱\ufdd0\ufeff",
        "the",
        " sees",
        "THE",
        "고양이",
        "<unk>",
        "<0x41>",
    ]
    sources = [*texts[:9], *random_texts(pieces, 200)]
    ids = [tokenizer.tokenize(sources).to_list() for tokenizer in tokenizers]
    script = """({ Tokenizer }, sides, sources) => sides.map((side) => {
        const tokenizer = new Tokenizer(side), ids = sources.map((text) => tokenizer.encode(text));
        return [ids, ids.map((row) => tokenizer.decode(row))];
    })"""
    found = node("tokenizer.js", script, [*map(_described, tokenizers)], sources)
    for tokenizer, rows, (found_rows, found_texts) in zip(tokenizers, ids, found, strict=True):
        plain_rows = tokenizer.plain.to_ids(sources)
        assert found_rows == rows == [row.tolist() for row in plain_rows]
        assert found_texts == tokenizer.plain.to_texts(plain_rows)
        assert found_texts == [text.decode() for text in tokenizer.detokenize(rows).numpy()]


def test_plain_python_reads_tags_as_tensorflow_does():
    tagged = ks.TaggedTokenizer(ks.CharacterTokenizer(list("ab")), ["V", "é", "1 SG"])
    sources = random_texts([*"abA \t\t;;VX", "e\u0301", "1  SG"], 300)
    assert [row.tolist() for row in tagged.plain.to_ids(sources)] == tagged.tokenize(
        sources
    ).to_list()


def test_the_browser_gives_a_word_the_same_bonus():
    ngrams = {"\tc": 0.5, "at": 0.25, "t\n": 2.0, "\t𐐨at\n": 4.0, "struct": 8.0, "nstruct": 9.0}
    words = WordList({"cat": 3.0}, ngrams, per_letter=-1.0)
    outputs = ["Cat", "atat", "𐐀at", "constructor", ""]
    script = "(m, weights, outputs) => outputs.map((x) => new m.WordList(weights).bonus(x))"
    assert node("word_list.js", script, words._asdict(), outputs) == [*map(words.bonus, outputs)]
