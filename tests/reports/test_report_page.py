"""The report: what it marks, what it ranks, and what it says that it leaves out."""

import os
import re
import shutil

import pytest
from toys import verbs

import kseq2seq as ks
from kseq2seq.tool.reports.page import _stretches, _words_and_marks
from kseq2seq.tool.reports.scoring import Scored


@pytest.mark.parametrize(
    ("reference", "output", "expected"),
    [
        ("I speak French.", "I speak French", [(".", "")]),
        ("Yes, the cat.", "Yes the car.", [(",", ""), ("cat", "car")]),
        ("학교에 간다", "학교로 간다", [("에", "로")]),
        ("वह लड़का है", "वह लड़की है", [("लड़का", "लड़की")]),  # A vowel sign stays on its letter.
        ("Tom left", "tom left", []),
    ],
)
def test_only_what_differs_is_marked(reference, output, expected):
    row = Scored("", ["Something else", reference], output, 0.0, False, 0.5, [])
    stretches = _stretches(row, _words_and_marks, ignores_case=True)
    assert [("".join(a), "".join(b)) for a, b in stretches if a != b] == expected


def test_what_was_not_translated_is_scored_and_each_list_says_what_it_leaves_out(namer, tmp_path):
    pairs = [("42", "42"), ("7", "seven"), ("", "blank")]
    pairs += [(f"the bana sees the dora {number}.", "Wrong") for number in range(21)]
    ks.evaluate(namer, ks.Corpus(*zip(*pairs, strict=True)), report=tmp_path / "a.html")
    text = " ".join(re.sub("<.*?>", " ", (tmp_path / "a.html").read_text("utf-8")).split())
    _, length, confidence, worst, confident = re.split(
        "By the source's length|By the model's confidence|The worst outputs|Confident, but", text
    )
    assert "Of 24 outputs, 23 differ" in text
    assert sum(map(int, re.findall(r"(\d+) \d+%", length))) == 24
    assert sum(map(int, re.findall(r"(\d+) \d+%", confidence))) == 21
    assert "left out here: 3 of 24" in confidence
    assert "except that of a blank source. Of 22 in all, these are the 20" in worst
    assert "7 seven 7 0 none" in worst
    assert "chrF of 50 or more are left out" in confident
    assert "Of 21 in all, these are the 20" in confident
    assert "is not the chance of being right" in text


def test_the_report_of_a_model_of_words_begins_with_the_share_that_is_right(inflector, tmp_path):
    summary = ks.evaluate(inflector, verbs(7, seed=5), report=tmp_path / "a.html")
    text = " ".join(re.sub("<.*?>", " ", (tmp_path / "a.html").read_text("utf-8")).split())
    assert f"a model {100 - summary['sequence_error_rate']:.1f}% right The " in text
    assert "Confidence The chance that the output is right" in text


@pytest.mark.slow
def test_the_report_fits_a_phone(trained, tmp_path):
    from playwright.sync_api import sync_playwright

    corpus = ks.Corpus(["1 2 3", "4 " + "x" * 200], ["y" * 200, "4"], origin="z" * 200)
    ks.evaluate(trained, corpus, report=tmp_path / "a.html", name="n" * 200)
    with sync_playwright() as playwright:
        phone = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        ).new_page(viewport={"width": 375, "height": 740})
        phone.goto((tmp_path / "a.html").as_uri())
        assert phone.evaluate("() => document.documentElement.scrollWidth") == 375
