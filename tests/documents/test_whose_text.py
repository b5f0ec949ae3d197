"""No one's work is overwritten, and a machine's text never passes for a person's."""

import csv
import shutil
from types import SimpleNamespace

import pytest
from stand_in import StandIn, filled, filled_text
from toys import ROOT

import kseq2seq as ks
from kseq2seq.tool.documents import delimited
from kseq2seq.tool.reports.outputs import write_outputs

INPUTS = ROOT / "tests" / "inputs"


@pytest.fixture
def copied(tmp_path):
    return lambda name: shutil.copyfile(INPUTS / name, tmp_path / name)


def rows_of(path):
    return [*csv.reader(path.read_text("utf-8").splitlines())][1:]


@pytest.mark.parametrize("renew", [False, True])
def test_filling_one_column_and_then_another_keeps_what_people_wrote(copied, renew):
    english, french = ("korean", "english"), ("korean", "french")
    first = filled(copied("two_targets.csv"), StandIn(lambda _: "new"), columns=english)
    second = filled(first, StandIn(lambda _: "neuf"), columns=french, renew=renew)
    assert rows_of(second)[1:] == [
        ["고양이", "new", "Chat (à la main)", "0.50 english"],
        ["새", "bird", "neuf", "0.50 french"],
    ]
    assert ks.read_table(second, columns=english).targets == ["dog", "bird"]
    assert ks.read_table(second, columns=french).targets == ["chien", "Chat (à la main)"]
    assert ks.read_table(second, columns=("english", "french")).sources == ["dog"]

    model, options = StandIn(lambda _: "new", has_tags=True), {"features": "tags", "renew": renew}
    first = filled(copied("two_columns.csv"), model, columns=("lemma", "plural"), **options)
    second = filled(first, model, columns=("lemma", "checked_plural"), **options)
    assert [row[2:4] for row in rows_of(second)] == [["new", "Zäune"], ["Tische", "new"]]

    first = filled(copied("both_directions.csv"), StandIn(lambda _: "new"))
    second = filled(first, StandIn(lambda _: "새것"), swap=True, renew=renew)
    assert [row[:2] for row in rows_of(second)[1:]] == [
        ["나는 학생이다.", "new"],
        ["새것", "I like tea."],
    ]


def test_a_mark_names_each_filled_cell_from_the_least_confident_up(write):
    first = filled(write("a.csv", "source,de,fr\na,,\n"), StandIn({"a": [("x", 0.9)]}))
    second = filled(first, StandIn({"a": [("y", 0.2)]}), columns=("source", "fr"))
    assert rows_of(second) == [["a", "x", "y", "0.20 fr / 0.90 de"]]


@pytest.mark.parametrize("mark", ["0.93 target", "0.93"])
def test_only_renew_replaces_what_is_still_marked(write, mark):
    path = write("a.csv", f"source,target,machine\na,edited,{mark}\nb,doubted,?\nc,,\n")
    with pytest.warns(UserWarning, match="left as they are: 1. `renew=True`"):
        assert rows_of(filled(path, verbose=True))[0] == ["a", "edited", mark]
    renewed = rows_of(filled(path, renew=True))
    assert renewed[:2] == [["a", "A", "0.50 target"], ["b", "doubted", "?"]]


def test_only_an_empty_mark_approves(write):
    assert list(ks.read_table(INPUTS / "remarks.csv")) == [("dog", "Hund")]
    documents = {
        "a.tsv": "dog\tHund\t\ncat\tKuh\twrong\nfox\tEsel\tmachine=0.41 column 1\n",
        "a.jsonl": '{"q": "dog", "a": "Hund"}\n{"q": "cat", "a": "Kuh", "machine": "?"}\n',
        "renamed.csv": "source,target,machine\ndog,Hund,\ncat,Kuh,0.41 german\n",
    }
    for name, content in documents.items():
        assert list(ks.read_table(write(name, content))) == [("dog", "Hund")], name


def test_the_column_of_the_marks_is_found_wherever_it_is(write):
    for columns in [("source", "target"), (0, 2)]:
        assert ks.read_table(INPUTS / "mark_moved.csv", columns=columns).lines == [2, 4]
    path = write("a.csv", "Wort,machine,Form\ndog,,Hund\ncat,0.93 Form,Kuh\n")
    assert list(ks.read_table(path, columns=(0, 2))) == [("dog", "Hund")]
    with pytest.raises(ValueError, match="column 1 holds `fill`'s marks"):
        ks.read_table(path)


@pytest.mark.parametrize("name", ["apostrophes_approved.csv", "apostrophes_approved.tsv"])
def test_deleting_the_column_of_the_marks_leaves_no_apostrophe_in_the_pairs(write, name):
    text = (INPUTS / name).read_text("utf-8")
    deleted = text.replace(",machine", "").replace(",\n", "\n").replace("\t\n", "\n")
    for path in (INPUTS / name, write(name, deleted)):
        assert ks.read_table(path).targets == ["Hund", "-en", "- Hallo!", "=1+1"]


def test_a_missing_key_is_a_blank(copied, write):
    added = '{"source":"c", "target": "C", "machine": "0.50 target"}'
    assert filled_text(copied("nokey.jsonl")).splitlines()[1] == added
    path = write("a.jsonl", '{"source":"c"}\n{"id":1,"source":"a","target":"b"}\n')
    assert filled_text(path).splitlines()[0] == added
    path = write("b.jsonl", '{"en":"a","de":{"text":"b"},"n":1}\n{"en":"c"}\n')
    assert '"de": {"text": "C"}' in filled_text(path, columns=("en", "de.text"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"Hund", b"Kuh", "line 2 would change, though it has no blank"),
        (b"0.50 target", b"", "line 3 of the copy would pass for a person's work"),
        (b"cat", b"cow", "line 3 would change in more than its blank"),
        (b"CAT", b'"CAT', "the copy could not be read"),
    ],
)
def test_a_writers_fault_becomes_a_refusal(write, tmp_path, monkeypatch, old, new, message):
    sound = delimited._write
    monkeypatch.setattr(delimited, "_write", lambda *given: sound(*given).replace(old, new))
    path = write("a.csv", "source,target\ndog,Hund\ncat,\n")
    with pytest.raises(ValueError, match=f"a.csv cannot be filled safely.*{message}"):
        filled(path)
    assert [*tmp_path.iterdir()] == [path]


@pytest.mark.parametrize("name", ["out", "review"])
def test_of_two_writers_of_one_file_one_is_refused(write, tmp_path, name):
    path, shared = write("a.csv", "source,target\na,\n"), tmp_path / "shared.csv"

    def fill_meanwhile(source):
        with pytest.raises(ValueError, match="which another process is writing"):
            ks.fill(StandIn(), path, **{"out": tmp_path / "second.csv", name: shared})
        shared.write_text("made meanwhile")
        return source

    with pytest.raises(ValueError, match="shared.csv, which exists"):
        ks.fill(StandIn(fill_meanwhile), path, **{"out": tmp_path / "first.csv", name: shared})
    assert ({*tmp_path.iterdir()}, shared.read_text()) == ({path, shared}, "made meanwhile")


def test_a_file_of_outputs_is_replaced_only_until_someone_writes_in_it(tmp_path):
    path, corpus = tmp_path / "outputs.csv", ks.Corpus(["a"], ["b"])
    for output in ("first", "second"):
        row = SimpleNamespace(source="a", output=output, is_right=0, chrf=0, confidence=1, flags=[])
        write_outputs(path, corpus, [row])
    path.write_bytes(edited := path.read_bytes().replace(b"second", b"mended"))
    with pytest.raises(ValueError, match="outputs.csv has been edited"):
        write_outputs(path, corpus, [row])
    assert b"mended" in edited == path.read_bytes()


def test_the_copy_of_a_private_document_is_private(write, tmp_path):
    (path := write("a.csv", "source,target\na,\n")).chmod(0o400)
    out = filled(path, review=tmp_path / "review.csv")
    assert [x.stat().st_mode & 0o777 for x in (out, tmp_path / "review.csv")] == [0o600, 0o600]


def test_approved_rows_that_the_model_has_never_seen_are_counted(write, tmp_path):
    model = StandIn(folder=tmp_path)
    model.training_pairs = ks.Corpus(["trained"], ["x"])
    write("valid.jsonl", '{"source": "held out", "target": "x"}\n')
    path = write("a.csv", "source,target\ntrained,x\nheld out,x\nnew,x\nnewer,x\nblank,\n")
    with pytest.warns(UserWarning, match=r"never seen 2 of .*kseq2seq train .*a.csv --init-from"):
        filled(path, model, verbose=True)
