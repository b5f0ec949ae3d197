"""Files with one text on each line."""

import pytest
from toys import ROOT

from kseq2seq.tool.documents.plain_text import read_sources, words_of_table

INPUTS = ROOT / "tests" / "inputs"


@pytest.mark.parametrize("has_tags", [False, True])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("half.po", "a gettext catalogue"),
        ("new.conllu", "a treebank"),
        ("blanks.csv", "a table"),
        ("deleted.xlf", "XML"),
    ],
)
def test_a_document_is_refused_by_its_name_or_its_content(write, name, kind, has_tags):
    with pytest.raises(ValueError, match=f"{name} is {kind}.*kseq2seq fill.*one on each line"):
        next(read_sources(INPUTS / name, "utf-8", has_tags))
    with pytest.raises(ValueError, match=f"unnamed is {kind}"):
        list(read_sources(write("unnamed", (INPUTS / name).read_bytes()), "utf-8", has_tags))


@pytest.mark.parametrize(
    ("name", "lines", "has_tags"),
    [
        ("a.txt", ["Question, answer", "Well, yes.", "", "No, 1,000."], False),
        ("a.csv", ["Go.", "Well, yes.", "Stay."], False),
        ("a.txt", ["form\tV;PST;3;SG", "gehen\tV;PRS;1;SG"], True),
        ("a.tsv", ["gehen\tV;PST", "sagen\tV;PRS"], True),
        ("a.txt", ["word\ttext;en;de", "question\tQ;A"], True),
    ],
)
def test_commas_and_tags_make_no_table(write, name, lines, has_tags):
    assert list(read_sources(write(name, "\n".join(lines)), "utf-8", has_tags)) == lines


def test_pairs_are_no_sources_for_a_model_without_tags(write):
    with pytest.raises(ValueError, match="is a table of several columns"):
        next(read_sources(write("a.tsv", "Go.\tVa.\n"), "utf-8", False))


@pytest.mark.parametrize(
    "text",
    [
        "word,count|Hund,12|Katze,7",
        'My words|"Wort";"Anzahl"|"Hund";12|"Katze";0,5',
        "rank\tword\tcount|1\tHund\t12|2\tKatze\t7",
        "Hund\t12|Katze",
        "word,count|Hund ,1.2E+01|,|Katze,1 300",
    ],
)
def test_a_list_loses_its_counts_and_their_header(text):
    assert words_of_table(text.split("|")) == ["Hund", "Katze"]


@pytest.mark.parametrize(
    "text",
    ["Well, hello|He was born in May, 1999", "我喜欢猫。|他是医生。", "the|cat|the|cat|the"],
)
def test_running_text_is_no_table(text):
    assert words_of_table(text.split("|")) == []
