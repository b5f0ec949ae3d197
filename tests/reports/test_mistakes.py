"""Confidence, flags, the file of outputs, the page, and `compare`."""

import csv
import json
import math
from html.parser import HTMLParser

import numpy as np
import pytest
import sacrebleu
from toys import FEW, NUMBERS, favour, numbers, tsv

import kseq2seq as ks
from kseq2seq.text.pipeline import Segment
from kseq2seq.tool.reports.outputs import write_rows
from kseq2seq.translator.flags import flags_of

HOSTILE = ["=1+2", "<script>alert(1)</script>", "007", "@a", "-x", "1 2"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text, self.marked = set(), set(), "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data + "|"
        if self.lasttag in ("ins", "del") and data.strip():
            self.marked.append((self.lasttag, data))


def test_translate_adds_confidence_and_flags(run, write, trained, trained_file):
    texts = write("texts", "1 2\n1 x\n\n1 2 3 4 5\n")
    printed = run("translate", trained_file, texts, "--confidence", "--max-length", 4)
    rows = [line.split("\t") for line in printed.splitlines()]
    assert [row[2].split()[:1] for row in rows] == [[], ["unseen"], [], ["cut"]]
    log_probs = trained.score(["1 2"], ["2 1"])[0].token_log_probs
    assert rows[0][:2] == ["2 1", f"{math.exp(np.mean(log_probs)):.3f}"]


def test_a_stretch_without_attention_seems_dropped(namer):
    def flags(attended):
        coverage = np.eye(11)[attended].sum(axis=0)[:10]
        return flags_of(namer.translator.card, Segment("", ""), "", True, coverage)

    assert (flags([0, 1, 2, 3, 10]), flags([0, 1, 2, 4, 5, 6, 8, 9])) == (["dropped"], [])


def test_outputs_hold_each_pair_with_its_scores(trained, tmp_path):
    corpus = ks.Corpus(["1 2 3", "4 5", "1 2 3"], ["3 2 1", "5 5", "9"])
    ks.evaluate(trained, corpus, outputs=tmp_path / "new" / "outputs.jsonl")
    rows = [*map(json.loads, (tmp_path / "new" / "outputs.jsonl").read_text().splitlines())]
    assert [(row["source"], row["reference"]) for row in rows] == list(corpus)
    assert [(row["output"], row["right"]) for row in rows] == [
        ("3 2 1", 1),
        ("5 4", 0),
        ("3 2 1", 1),
    ]
    assert rows[1]["chrf"] == round(sacrebleu.sentence_chrf("5 4", ["5 5"]).score, 2)


@pytest.mark.parametrize(("name", "dialect"), [("a.csv", "excel"), ("a.tsv", "excel-tab")])
def test_text_stays_text_in_a_spreadsheet(name, dialect, trained, tmp_path):
    texts = [*HOSTILE, 'a, "b"\tc', "고양이 1"]
    ks.evaluate(trained, ks.Corpus(texts, texts), outputs=tmp_path / name)
    with open(tmp_path / name, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, dialect=dialect))
    expected = ["'=1+2", HOSTILE[1], "'007", "'@a", "'-x", "'1 2", *texts[-2:]]
    assert [row["source"] for row in rows] == [row["reference"] for row in rows] == expected


def test_what_a_spreadsheet_would_convert_is_guarded(tmp_path):
    converted = ["Mar 1", "3-Jan", "SEPT2", "#N/A", "1 May 2024", "March 1, 2024", "3월 1일", "5 €"]
    kept = ["March", "Mary", "May I?", "3 cats", "Decide 2 things", "C#", "3월에 가요"]
    write_rows(file := tmp_path / "a.tsv", ["text"], [{"text": x} for x in converted + kept])
    assert file.read_text("utf-8").splitlines()[1:] == [f"'{x}" for x in converted] + kept


def test_the_page_marks_differences_and_is_only_text(trained, tmp_path):
    corpus = ks.Corpus(
        [*HOSTILE, "1 2 3", "4 2 3"], [*HOSTILE, "3 7 1", "3 7 4"], origin="<img src=x>"
    )
    summary = ks.evaluate(trained, corpus, report=tmp_path / "report.html", name="<img> run")
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}
    assert "Evaluation of <img> run" in page.text
    assert HOSTILE[1] in page.text
    assert f"{summary['chrf']:.2f}" in page.text
    assert {("ins", "7"), ("del", "2")} <= set(page.marked)
    assert (
        page.text.split("commonest confusions")[1]
        .replace("\n|", "")
        .split("Times|")[1]
        .startswith("7|2|2|")
    )
    assert summary == ks.evaluate(trained, corpus)


def test_overlap_with_the_training_data_is_noticed(trained_file):
    trained = ks.load(trained_file)
    trained.fit(NUMBERS, epochs=0, verbose=0)
    corpus = ks.Corpus(["1 " * 9, NUMBERS.sources[5]], ["1", "1"])
    [notice] = [each for each in ks.evaluate(trained, corpus)["notices"] if "trained on" in each]
    assert "1 of these 2 pairs (line 2)" in notice


def test_a_file_that_would_be_lost_or_misread_is_refused(run, write, trained_file):
    pairs = write("pairs.tsv", tsv(FEW))
    assert "holds the pairs" in run("evaluate", trained_file, pairs, "--outputs", pairs, status=1)
    assert "must end in .html" in run(
        "evaluate", trained_file, pairs, "--report", "a.keras", status=1
    )


def test_compare(run, write, trained, trained_file, tmp_path):
    worse = favour(ks.load(trained_file), **{"7": -50})
    worse.label_smoothing = 0.2
    worse.save(tmp_path / "worse.keras")
    corpus = numbers(60, seed=9)
    arguments = "compare", trained_file, tmp_path / "worse.keras", write("pairs.tsv", tsv(corpus))
    report = ks.compare(trained, worse, corpus)
    assert report["settings"] == {"model.label_smoothing": [0.1, 0.2]}
    sources, references = corpus.references()
    outputs = trained.translate(sources), worse.translate(sources)
    expected = ks.metrics.paired_bootstrap(*outputs, references, metric=ks.metrics.chrf)
    assert report["metrics"]["chrf"]["interval"] == pytest.approx(expected.interval)
    assert expected.interval[0] > 0
    assert all("7" in row["source"] for row in report["outputs"])
    gaps = [abs(row["chrf"][0] - row["chrf"][1]) for row in report["outputs"]]
    assert gaps == sorted(gaps, reverse=True)
    printed = run(*arguments)
    assert "A 0.1, B 0.2" in printed
    assert f"A − B {expected.difference:+6.2f}" in printed
