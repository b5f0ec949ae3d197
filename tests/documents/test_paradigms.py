"""Paradigms in wide tables, and in Paralex's long ones."""

import csv

import pytest
from stand_in import StandIn, filled_text
from toys import ROOT

import kseq2seq as ks
from kseq2seq.tool.documents.table import read_entries

INPUTS = ROOT / "tests" / "inputs"
TENSES = (
    "english,infinitive,mood,tense,tense_english,form_1s,form_2s,gerund\n"
    "to talk,hablar,IND,Presente,Present,hablo,hablas,hablando\n"
    "to talk,hablar,IND,Futuro,Future,hablaré,,hablando\n"
    "to eat,comer,IND,Presente,Present,como,comes,comiendo\n"
    "to eat,comer,IND,Futuro,Future,comeré,comerás,comiendo\n"
)


def inflector(**options):
    return StandIn(lambda source: source.replace("\t", ":"), has_tags=True, **options)


def test_a_wide_table_gives_the_pairs_of_its_long_form(write):
    header, *rows = csv.reader((INPUTS / "wide_paradigms.csv").read_text().splitlines())
    long = [f"{row[0]},{row[i]},{header[i]}\n" for row in rows for i in range(1, 5)]
    wide = ks.read_table(INPUTS / "wide_paradigms.csv")
    assert wide == ks.read_table(write("long.csv", "lemma,form,tags\n" + "".join(long)))
    assert (wide[1], wide.lines[3:5], wide.has_tags) == (
        ("hablar\tPRS;2;SG", "hablas"),
        [2, 3],
        True,
    )
    assert "'lemma' and 4 cells from 'PRS.1SG' to 'PRS.3PL'" in wide.origin
    assert list(ks.stream_table(INPUTS / "wide_paradigms.csv")) == list(wide)
    assert read_entries(INPUTS / "wide_paradigms.csv") == wide.filled()


@pytest.mark.parametrize(
    ("header", "tags"),
    [
        ("Wort,prs.1sg,prs.2sg", "prs;1;sg"),
        ("Wort,form_1s,form_2s", "1;s"),
        ("Wort,V;PRS;1,V;PRS;2", "V;PRS;1"),
        ("Wort,Prs 1sg,Prs 2sg", "Prs;1;sg"),
        ("INF,SG,PL", "SG"),
        ("A title\n\nWort,1sg,2sg", "1;sg"),
    ],
)
def test_a_header_gives_its_cells_tags(write, header, tags):
    corpus = ks.read_table(write("a.csv", f"{header}\nsagen,sage,sagst\nleben,lebe,lebst\n"))
    assert (corpus[0], len(corpus)) == ((f"sagen\t{tags}", "sage"), 4)


def test_further_columns_are_tags_or_are_left_alone(write):
    corpus = ks.read_table(path := write("a.csv", TENSES))
    assert corpus[2] == ("hablar\tIND;Futuro;1;s", "hablaré")
    assert ["'gerund' may hold forms too" in note for note in corpus.notes] == [True]
    assert ks.read_table(path, features="tense_english")[2][0] == "hablar\tFuture;1;s"
    assert ks.read_table(path, paradigms=True)[2][1] == "hablando"
    chosen = ks.read_table(path, paradigms=True, columns=["infinitive", "form_2s", "gerund"])
    assert chosen.targets[:2] == ["hablas", "hablando"]


def test_unclear_columns_are_shown_and_asked_about(write):
    path = write("a.csv", "verbo,yo,tú,él\nhablar,hablo,hablas,habla\ncomer,como,comes,come\n")
    with pytest.raises(ValueError, match="unclear which columns are cells.* 2: 'tú'.*paradigms="):
        ks.read_table(path)
    assert ks.read_table(path, paradigms=True)[1] == ("hablar\ttú", "hablas")
    assert ks.read_table(path, paradigms=False)[1] == ("hablar", "hablo")
    with pytest.raises(ValueError, match="column 3, '1sg', does not tell its cell"):
        ks.read_table(write("b.csv", ",PRS,,PST\nlemma,1sg,2sg,1sg\nsagen,sage,sagst,sagte\n"))
    with pytest.raises(ValueError, match="`paradigms` needs a table with a header"):
        ks.read_table(path, paradigms=True, header=False)


@pytest.mark.parametrize(
    "content",
    [
        "en,de,pl,ind\ndog,Hund,pies,anjing\ncat,Katze,kot,kucing\n",
        "dog,Hund,3.SG,NOM.SG\ncat,Katze,3.SG,NOM.SG\n",
        "color,colour,colors,colours\nhonor,honour,honors,honours\n",
    ],
)
def test_other_tables_are_not_taken_for_paradigms(write, content):
    assert "paradigms" not in ks.read_table(write("a.csv", content)).reading


def test_cells_that_do_not_exist_and_cells_with_variants(write):
    table = "lemma,PRS.1SG,PST.1SG\nrain,#DEF#,–\ndream,#MISSING#,dreamt / dreamed\n"
    path = write("a.csv", table)
    assert ks.read_table(path).targets == ["", "dreamt", "dreamed"]


def test_paralex_is_read_without_options(write):
    assert list(ks.read_table(INPUTS / "paralex_forms.csv")) == [
        ("hablar\tprs;1;sg", "hablo"),
        ("hablar\tprs;3;sg", "habla"),
        ("llover\tprs;3;sg", "llueve"),
        ("cantar\tprs;1;sg", ""),
        ("cantar\tprs;3;sg", ""),
    ]
    cells = ks.read_table(INPUTS / "paralex_cells.csv")
    assert cells[0] == ("tolu\tsubj1;subjsg;past-perfect", "tolum")
    path = write("a.csv", (INPUTS / "paralex_forms.csv").read_text())
    forms = [line.split(",")[3] for line in filled_text(path, inflector()).splitlines()[3:]]
    assert forms == ["#DEF#", "llueve", "cantar:prs;1;sg", "cantar:prs;3;sg"]
