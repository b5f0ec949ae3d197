"""Paradigms in wide tables, and in Paralex's long ones."""

import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_in import StandIn, filled, filled_text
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
    assert filled_text(path, StandIn(lambda _: "dream", has_tags=True)).splitlines()[1:] == [
        "rain,#DEF#,–,",
        "dream,dream,dreamt / dreamed,0.50 PRS.1SG",
    ]
    with pytest.raises(ValueError, match="holds no pairs. All its cells"):
        ks.read_table(write("a.csv", table.partition("dream")[0]))


def test_a_cell_that_no_word_has_is_left_unless_the_pairs_are_too_few_to_tell(write):
    rows = [f"{x}ar,IND,{x}o,{x}as\n{x}ar,IMP,,{x}a\n" for x in ("habl", "cant", "bail")]
    path = write("a.csv", "lemma,mood,form_1s,form_2s\n" + "".join(rows).replace("canto", ""))
    model = inflector()
    model.training_pairs = ks.read_table(path).filled()
    with pytest.warns(UserWarning, match="^No ") as notices:
        out = filled(path, model, verbose=True)
    assert "No word has a form for 1;IMP;s, so" in str(notices[0].message)
    assert [row[2] for row in load(out)[1:]] == ["hablo", "", "cantar:IND;1;s", "", "bailo", ""]

    path = write("a.csv", path.read_text().replace("bailo", ""))
    model.training_pairs = ks.read_table(path).filled()
    assert all(row[2] for row in load(filled(path, model)))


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


def test_a_document_is_read_with_the_columns_of_training(write, tmp_path):
    columns = ["infinitive", "form_2s", "gerund"]
    reading = ks.read_table(write("a.csv", TENSES), paradigms=True, columns=columns).reading
    write("settings.json", json.dumps({"preset": "words", "reading": reading}))
    path = write("b.tsv", "tense\tmood\tinfinitive\tgerund\tform_2s\nFuturo\tIND\tir\t\tirás\n")
    filled(path, model := inflector(folder=tmp_path))
    assert model.asked == ["ir\tIND;Futuro;gerund"]
    with pytest.raises(ValueError, match="only cells can be filled"):
        filled(write("c.csv", TENSES.replace(",hablar,", ",,", 1)), model, swap=True)


def save(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([cell or None for cell in row])
        book.save(path)
    elif path.suffix == ".jsonl":
        path.write_text(
            "".join(json.dumps(dict(zip(rows[0], x, strict=True))) + "\n" for x in rows[1:])
        )
    else:
        csv.writer(
            text := io.StringIO(), "excel" if path.suffix == ".csv" else "excel-tab"
        ).writerows(rows)
        path.write_text(text.getvalue())


def load(path):
    if path.suffix == ".xlsx":
        return [[cell or "" for cell in row] for row in openpyxl.load_workbook(path).active.values]
    lines = path.read_text().splitlines()
    if path.suffix == ".jsonl":
        return [[*json.loads(lines[0])], *([*json.loads(line).values()] for line in lines)]
    return [*csv.reader(lines, "excel" if path.suffix == ".csv" else "excel-tab")]


ACTION = st.sampled_from(["fill", "renew", "edit", "clear", "approve"])
STEPS = st.lists(st.tuples(ACTION, st.integers(2, 3), st.integers(1, 2)), min_size=3, max_size=6)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".xlsx"])
@settings(max_examples=8)
@given(steps=STEPS)
def test_any_sequence_of_filling_editing_and_approving_cells(tmp_path_factory, suffix, steps):
    """`unapproved` holds the cells that the machine has written since their row's approval."""
    path, unapproved = tmp_path_factory.mktemp("wide") / f"a{suffix}", set()
    rows = [["lemma", "PRS.SG", "PST.SG", "note", "machine"], ["go", "goes", "went", "", ""]]
    rows += [["be", "", "was", "odd", ""], ["do", "", "", "", ""]]
    cells = [(line, column) for line in (1, 2, 3) for column in (1, 2)]
    for number, (action, line, column) in enumerate([("fill", 0, 0), *steps]):
        if action == "approve":
            rows[line][4], unapproved = "", {cell for cell in unapproved if cell[0] != line}
        elif action in ("edit", "clear"):
            rows[line][column] = f"person{number}" if action == "edit" else ""
        else:
            save(path, rows)
            model = StandIn(lambda _, text=f"machine{number}": text, has_tags=True)
            out = filled(path, model, renew=action == "renew")
            for i, j in cells:
                if not rows[i][j] or (action == "renew" and (i, j) in unapproved):
                    rows[i][j] = f"machine{number}"
                    unapproved.add((i, j))
                marks = (f"0.50 {rows[0][k]}" for k in (1, 2) if (i, k) in unapproved)
                rows[i][4] = " / ".join(marks)
            assert load(out) == rows
            approved = [rows[i][j] for i, j in cells if (i, j) not in unapproved]
            assert ks.read_table(out).targets == approved
