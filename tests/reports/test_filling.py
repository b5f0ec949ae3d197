"""`fill` as a whole: the user's loop, its files, and the options that it takes from training."""

import csv
import gzip
import json
import shutil

import pytest
from stand_in import StandIn, filled, filled_text
from toys import verbs

import kseq2seq as ks
from kseq2seq.tool.documents.table import read_entries
from kseq2seq.translator.batching import TooLong

TABLE = "source,target\na,\n"


def test_the_loop_of_filling_reviewing_and_correcting(inflector_folder, run, write, tmp_path):
    folder, review = shutil.copytree(inflector_folder, tmp_path / "run"), tmp_path / "review.csv"
    sources = verbs(4, seed=7).sources
    rows = [source.replace("\t", ",") + "," for source in sources]
    path = write("verbs.csv", "lemma,tags,form\nsagen,V;PST,sagte\n" + "\n".join(rows))
    out = tmp_path / "filled.csv"
    assert "Filled 4 of 4" in run("fill", folder, path, "--out", out, "--review", review)
    written = [*csv.DictReader(out.read_text("utf-8").splitlines())][1:]
    best = [own[0] for own in ks.load(folder).search(sources)]
    assert [row["form"] for row in written] == [each.text for each in best]
    assert [row["machine"] for row in written] == [f"{x.confidence:.2f} form" for x in best]
    assert list(ks.read_table(out)) == [("sagen\tV;PST", "sagte")]

    assert "Added nothing" in run("correct", folder, review)
    header, first, *others = review.read_text("utf-8").splitlines()
    lemma, _, tags, _, line, _ = first.split(",")
    review.write_text("\n".join([header, f"{lemma},mended,{tags},,{line},", *others]), "utf-8")
    assert "Added 1 " in run("correct", folder, review)
    run("fill", folder, out, "--out", tmp_path / "again.csv", "--renew")
    again = (tmp_path / "again.csv").read_text("utf-8").splitlines()
    assert again[int(line) - 1] == f"{lemma},{tags},mended,1.00 form"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
@pytest.mark.parametrize("tags", ["", "polite"])
def test_a_review_runs_from_the_least_confident_up_and_is_read_back(write, tmp_path, suffix, tags):
    answers = {"1": [("-en", 0.9)], "2": [('say "a"', 0.2)], "3": ""}
    path = write("a.csv", "source,target,style\n" + "".join(f"{x},,{tags}\n" for x in answers))
    model, review = StandIn(lambda x: answers[x[0]], has_tags=bool(tags)), tmp_path / f"r{suffix}"
    filled(path, model, review=review, columns=(0, 1), features="style" if tags else None)
    unread = read_entries(review)
    assert (len(unread), "left out: 3" in unread.notes[-1]) == (0, True)
    approved = review.read_text("utf-8").replace("0.9", '""').replace("0.2", '""')
    if suffix == ".tsv":
        approved = approved.replace('\t""\n', "\t\n")
    tab = f"\t{tags}" if tags else ""
    pairs = read_entries(write(review.name, approved))
    assert list(pairs) == [(f"2{tab}", 'say "a"'), (f"1{tab}", "-en")]


@pytest.fixture
def trained_on(write, tmp_path):
    """A stand-in for a model that was trained on a table, which was read with some options."""

    def trained_on(name, content, swap=False, **options):
        corpus = ks.read_table(write(name, content, options.get("encoding", "utf-8")), **options)
        reading = (corpus.swap() if swap else corpus).reading
        write("settings.json", json.dumps({"preset": "words", "reading": reading}))
        return StandIn(lambda source: "new", has_tags=corpus.has_tags, folder=tmp_path)

    return trained_on


def test_a_file_of_the_same_kind_is_read_as_trainings_was(trained_on, write):
    options = {"columns": (1, 2), "delimiter": "=", "encoding": "cp949", "swap": True}
    model = trained_on("pairs.txt", "1=cat=고양이\n", **options)
    path = write("a.txt", "2==개\n3=cow=\n", "cp949")
    assert filled(path, model).read_text("cp949") == '2=new=개="machine=0.50 column 1"\n3=cow==\n'
    assert "3=cow=new" in filled(path, model, swap=False).read_text("cp949")
    assert 'msgstr "new"' in filled_text(write("a.po", 'msgid "개"\nmsgstr ""\n'), model)


def test_trainings_columns_are_found_by_name_in_any_format_and_order(trained_on, write):
    options = {"columns": ("ko", "en"), "features": "style"}
    model = trained_on("pairs.csv", "id,en,ko,style\n1,Go.,가.,plain\n", **options)
    text = filled_text(write("a.jsonl", '{"style": "polite", "en": "", "ko": "와요."}\n'), model)
    assert (json.loads(text)["en"], model.asked) == ("new", ["와요.\tpolite"])


def test_a_header_of_its_own_outranks_trainings_positions(trained_on, write):
    model = trained_on("pairs.tsv", "go\twent\tV;PST\n")
    assert "V;PST\tnew\t" in filled_text(write("a.tsv", "lemma\ttags\tform\nbe\tV;PST\t\n"), model)
    assert filled_text(write("a.csv", "be,,V;PST\nam,,V\n"), model, features=2).startswith("be,new")
    with pytest.raises(ValueError, match="trained with tags.*`features`"):
        filled(write("a.csv", TABLE), model)


def test_no_file_is_replaced(write, tmp_path):
    path, earlier = write("a.csv", TABLE), write("earlier.csv", "reviewed by hand")
    (tmp_path / "link.csv").symlink_to(path)
    for taken in (path, earlier, tmp_path / "link.csv"):
        for files in ({"out": taken}, {"out": tmp_path / "new.csv", "review": taken}):
            with pytest.raises(ValueError, match=f"{taken.name}, which exists"):
                ks.fill(StandIn(), path, **files)
    assert (path.read_text(), earlier.read_text()) == (TABLE, "reviewed by hand")


def test_a_failure_leaves_no_file(write, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    path = write("a.csv", TABLE)
    monkeypatch.setattr("kseq2seq.tool.reports.filling.write_rows", fail)
    with pytest.raises(OSError, match="No space left"):
        filled(path, review=tmp_path / "review.csv")
    assert [*tmp_path.iterdir()] == [path]


def test_a_source_that_is_too_long_is_named_by_its_line(write):
    def refuse(source):
        raise TooLong(0, source, 2000)

    with pytest.raises(ValueError, match="a.csv, line 2: a sentence has 2,000 tokens"):
        filled(write("a.csv", TABLE), StandIn(refuse))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TABLE, {"out": "b.xlsx"}, r"in the format of .*ends in \.csv"),
        (TABLE, {"review": "b.csv"}, "differ from `out`"),
        (TABLE, {"review": "b.html"}, r"must end in \.tsv"),
        (TABLE, {"n_best": 2}, "pass `variants`"),
        (TABLE, {"variants": 0}, "`variants`"),
        (TABLE, {"beam": 2}, "`beam` is not a search option"),
        ("source,target,machine\na,,lathe\n", {}, "line 2: the mark would replace 'lathe'"),
    ],
)
def test_bad_arguments(write, tmp_path, monkeypatch, content, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        ks.fill(StandIn(), write("a.csv", content), **{"out": "b.csv"} | options)


def test_blanks_on_the_other_side_and_another_language_are_noted(write):
    with pytest.warns(UserWarning, match="blanks are in column 'source'.*Add `swap=True`"):
        filled(write("a.csv", "source,target\n,a\n"), verbose=True)
    catalogue = write("a.po", 'msgid ""\nmsgstr "Language: de\\n"\n\nmsgid "a"\nmsgstr ""\n')
    with pytest.warns(UserWarning, match="asks for de, but the model writes fr"):
        filled(catalogue, StandIn(languages=["en", "fr"]), verbose=True)


def test_a_zipped_document_comes_back_zipped(write):
    out = filled(write("a.csv.gz", gzip.compress(TABLE.encode())))
    assert gzip.decompress(out.read_bytes()) == b"source,target,machine\na,A,0.50 target\n"
