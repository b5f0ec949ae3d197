"""Which row is the header and which columns are the pair, and what a corpus says about that."""

import json
from types import SimpleNamespace

import pytest
from toys import ROOT

import kseq2seq as ks
from kseq2seq.tool.documents.table import read_entries
from kseq2seq.tool.reports.outputs import write_outputs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

INPUTS = ROOT / "tests" / "inputs"


def table(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "doubt", "columns", "pair"),
    [
        ("date_first.csv", "a date", ("english", "korean"), ("Hi.", "안녕.")),
        ("category_first.csv", "a label", ("english", "korean"), ("Hi.", "안녕.")),
        ("language_key.jsonl", "a label", ("en", "de"), ("Hi.", "Hallo.")),
    ],
)
def test_dates_and_labels_do_not_become_sources(name, doubt, columns, pair):
    with pytest.raises(ValueError, match=f"0 looks like {doubt}.*1: '{columns[0]}'.*`columns="):
        ks.read_table(INPUTS / name)
    assert ks.read_table(INPUTS / name, columns=columns)[0] == pair


@pytest.mark.parametrize("first", ["greeting", "5.1.2024", "2024-01-05T10:00:00Z"])
def test_dates_and_labels_are_noticed_without_a_header(write, first):
    with pytest.raises(ValueError, match="column 0 looks like a"):
        ks.read_table(write("a.tsv", table([(first, "Hi.", "Salut."), (first, "Go.", "Va.")])))


def test_a_date_may_be_a_source_where_no_other_pair_could_be_meant(write):
    rows = [("2024-01-05", "5 January", "en"), ("2024-01-06", "6 January", "en")]
    assert list(ks.read_table(write("a.tsv", table(rows)))) == [row[:2] for row in rows]


@pytest.mark.parametrize("read", [ks.read_table, ks.stream_table])
@pytest.mark.parametrize(
    ("name", "tags", "pair"),
    [
        ("inflection.tsv", 2, ("blorv\tV;PST", "blorved")),
        ("tags_in_the_middle.tsv", 1, ("blick\tV;PST", "blicked")),
    ],
)
def test_morphological_tags_are_read_as_tags_unless_columns_are_chosen(read, name, tags, pair):
    found, named = read(INPUTS / name), read(INPUTS / name, features=tags)
    assert (list(found), found.reading) == (list(named), named.reading)
    assert (list(found)[1], named.notes) == (pair, ())
    assert ["read as tags" in note for note in found.notes] == [True]
    assert not read(INPUTS / name, columns=(0, 1)).has_tags


def test_tags_need_no_equal_sources_but_two_other_columns(write):
    rows = [("lemma", "form", "tags"), ("go", "went", "V;PST"), ("cat", "cats", "N;PL")]
    assert ks.read_table(write("a.tsv", table(rows))).sources == ["go\tV;PST", "cat\tN;PL"]
    analyses = write("b.tsv", table(row[1:] for row in rows[1:]))
    assert ks.read_table(analyses).targets == ["V;PST", "N;PL"]


@pytest.mark.parametrize("name", ["leipzig.csv", "leipzig_gloss.csv"])
def test_leipzigs_glosses_are_tags(name):
    corpus = ks.read_table(INPUTS / name)
    assert (len(corpus), corpus[0]) == (40, ("hablar\t1;SG;PRS", "hablo"))


@pytest.mark.parametrize(
    ("cell", "tags"),
    [("3pl.pst", "3;pl;pst"), ("2SG", "2;SG")]
    + [(kept, kept) for kept in ("V.PTCP", "V.PTCP;PST", "PL.POSS.1SG", "example.org", "past")],
)
def test_only_a_gloss_is_taken_apart_and_a_header_may_name_the_tags(write, cell, tags):
    path = write("a.tsv", table([("lemma", "tags", "form"), ("go", cell, "went")]))
    assert list(ks.read_table(path)) == [(f"go\t{tags}", "went")]


def test_tags_are_no_target_where_every_form_is_blank(write):
    path = write("a.csv", "lemma,gloss,form\nhablar,1SG.PRS,\n")
    assert list(ks.read_table(path)) == [("hablar\t1;SG;PRS", "")]


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_the_columns_are_found_below_many_blank_targets(write, order):
    rows = [("go", "", "V;PST")] * 300 + [("be", "was", "V;PST")]
    corpus = ks.read_table(write("a.tsv", table([row[i] for i in order] for row in rows)))
    assert list(corpus.filled()) == [("be\tV;PST", "was")]


def test_most_lines_of_a_tsv_may_end_before_their_target(write):
    corpus = ks.read_table(write("a.tsv", "Well, go.\n" * 30 + "Stay.\tReste.\n"))
    assert (len(corpus), list(corpus.filled())) == (31, [("Stay.", "Reste.")])


def test_a_column_that_says_which_rows_are_blank_is_not_taken_for_tags(write):
    rows = [(word, *rest) for word in ("cat", "dog") for rest in [(word, "done"), ("", "open")]]
    assert len(ks.read_table(write("a.tsv", table(rows))).filled()) == 2


def test_a_note_is_not_taken_for_the_lemma_that_stands_further_right(write):
    path = write("a.csv", "notes,form,tags,lemma\nrare,went,V;PST,go\n")
    with pytest.raises(ValueError, match="the lemma and the form are not the first.*`columns="):
        ks.read_table(path)
    assert ks.read_table(path, columns=("lemma", "form"), features="tags")[0][1] == "went"


def test_the_pair_is_what_several_columns_of_tags_leave(write):
    path = write("a.tsv", table([("go", "V", "PST", "went"), ("cat", "N", "", "cat")]))
    corpus = ks.read_table(path, features=[1, 2])
    assert list(corpus) == [("go\tV;PST", "went"), ("cat\tN", "cat")]
    assert corpus.reading["features"] == [1, 2]


def test_another_column_that_tells_equal_sources_apart_must_be_chosen_or_left_out(write):
    rows = [("Go.", "Va.", "plain"), ("Go.", "Allez.", "polite")]
    path = write("a.tsv", table(rows + [("Be.", "Sois.", "plain"), ("Be.", "Soyez.", "polite")]))
    with pytest.raises(ValueError, match="column 2 .*tells equal.*`features=2`.*`columns=.0, 1.`"):
        ks.read_table(path)
    assert ks.read_table(path, features=2)[1] == ("Go.\tpolite", "Allez.")
    assert ks.read_table(path, columns=(0, 1))[1] == ("Go.", "Allez.")


def test_a_glossarys_first_entry_is_noted_if_it_is_taken_for_the_header():
    [note] = ks.read_table(INPUTS / "glossary_first_row.tsv").notes
    assert "('단어', 'word') was taken for the header" in note


@pytest.mark.parametrize("further", ["CC-BY #{n}", "{parity}", "everyday"])
def test_attributions_numbers_and_constants_are_not_reported(write, further):
    rows = [(f"Go {n // 2}.", f"Va {n}.", further.format(n=n, parity=n % 2)) for n in range(20)]
    assert len(ks.read_table(write("a.tsv", table(rows)))) == 20


REVIEWED = ("여권을 잃어버렸어.", "I lost your passport.", "I lost my passport.")


@pytest.mark.parametrize("read", [ks.read_table, read_entries])
def test_a_draft_is_never_the_target_beside_a_column_of_corrections(write, read):
    names = ("Original", "Machine translation", "Corrected")
    record = dict(zip(("source", "output", "post_edit"), REVIEWED, strict=True))
    others = write("a.tsv", table([names, REVIEWED])), write("a.jsonl", json.dumps(record))
    for path in (INPUTS / "three_columns.csv", *others):
        with pytest.raises(ValueError, match="the target could be column .* 2: .*`columns="):
            read(path)
        assert list(read(path, columns=(0, 2))) == [REVIEWED[::2]]


@pytest.mark.parametrize("above", [[], [("source", "target", "better")], [("a", "b", "")] * 300])
def test_a_third_column_of_text_is_ignored_in_training_but_not_in_entries(write, above):
    path = write("a.tsv", table([*above, REVIEWED]))
    assert ks.read_table(path)[-1] == REVIEWED[:2]
    with pytest.raises(ValueError, match="the target could be column"):
        read_entries(path)
    assert list(ks.read_table(INPUTS / "corrections_with_note.tsv")) == [("jédel", "jedel")]


@pytest.mark.parametrize(
    "rows",
    [
        [("Go.", "Va.", "CC-BY 2.0 (France) Attribution: example.org #1")],
        [("Go.", "Va.", "0.9", "2024-01-05")],
        [("source", "target", "notes", "author"), ("Go.", "Va.", "checked", "Ana")],
        [("source", "corrected", "english"), ("Go.", "Va.", "Vas.")],
    ],
)
def test_entries_may_have_columns_that_plainly_hold_no_target(write, rows):
    path = write("a.tsv", table(rows))
    assert list(read_entries(path)) == [("Go.", "Va.")]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
def test_the_outputs_of_evaluate_are_read_only_by_chosen_columns(tmp_path, suffix):
    corpus, path = ks.Corpus(["3", "'tis"], ["drei", "-ung"]), tmp_path / f"outputs{suffix}"
    scores = {"output": "wrong", "is_right": False, "chrf": 0, "confidence": 0.5, "flags": ()}
    write_outputs(path, corpus, [SimpleNamespace(source=s, **scores) for s in corpus.sources])
    for read in (ks.read_table, read_entries):
        with pytest.raises(ValueError, match="1: 'reference', 2: 'output'.*`columns="):
            read(path)
        assert read(path, columns=("source", "reference")) == corpus


def test_a_stray_tab_is_refused_whether_or_not_columns_are_chosen(write):
    for columns in (None, (0, 1)):
        with pytest.raises(ValueError, match="line 2: 4 cells where the table has 3"):
            ks.read_table(INPUTS / "stray_tab.tsv", columns=columns)
    rows = [("Q", "A", "remark"), ("a", "b"), ("c", "d", "rare"), ("e", "f")]
    assert ks.read_table(write("a.tsv", table(rows)), columns=(0, 1)).sources == ["a", "c", "e"]


@pytest.mark.parametrize(
    ("name", "sources", "note", "header", "overruled"),
    [
        ("pair_like_header.tsv", ["cat", "dog", "it"], "('it', 'es') was taken for the", False, 4),
        ("word_above_numbers.tsv", ["one", "two", "three"], "`header=False`", False, 4),
        ("unusual_header.tsv", ["English", "Hi.", "Go."], "`header=True`", True, 2),
    ],
)
def test_an_uncertain_header_is_noted_until_the_option_settles_it(
    name, sources, note, header, overruled
):
    corpus = ks.read_table(INPUTS / name)
    assert corpus.sources == sources
    assert [note in text for text in corpus.notes] == [True]
    settled = ks.read_table(INPUTS / name, header=header)
    assert (len(settled), settled.notes) == (overruled, ())


def test_an_unusual_header_is_noted_below_a_title_too(write):
    text = "My phrases\n" + (INPUTS / "unusual_header.tsv").read_text("utf-8")
    [note] = ks.read_table(write("a.tsv", text)).notes
    assert note.startswith("Line 2 of")


def test_a_header_that_was_asked_for_below_comments_is_noted():
    [note] = ks.read_table(INPUTS / "comments.tsv", header=True).notes
    assert "('blorvin', '블로빈') was taken for the header" in note


@pytest.mark.parametrize(
    "rows",
    [
        [("source", "target"), ("cat", "Katze")],
        [("English", "German"), ("cat", "Katze")],
        [("en", "ko"), ("cat", "고양이")],
        [("it", "es"), ("Va bene.", "Está bien.")],
        [("word", "ipa"), ("cat", "k æ t")],
    ],
)
def test_a_certain_header_needs_no_note_and_its_repeats_are_dropped(write, rows):
    corpus = ks.read_table(write("a.tsv", table(rows + rows[1:] * 3 + rows)))
    assert (list(corpus), corpus.notes) == (rows[1:] * 5, ())


@pytest.mark.parametrize("read", [ks.read_table, read_entries])
@pytest.mark.parametrize("names", ["term,translation", "Old,Modern", "wrong,right"])
def test_two_names_that_go_together_are_a_header_and_tell_the_direction(write, read, names):
    corpus = read(write("a.csv", f"{names}\nvnd,und\n"))
    assert (list(corpus), corpus.notes) == ([("vnd", "und")], ())
    backwards = write("b.csv", ",".join(names.split(",")[::-1]) + "\nund,vnd\n")
    with pytest.raises(ValueError, match="not the first two columns.*`columns="):
        read(backwards)
    assert read(backwards, columns=names.split(",")) == corpus


def test_entries_lose_a_certain_header_and_keep_a_doubtful_one_with_a_note():
    assert list(read_entries(INPUTS / "terms.csv")) == [("여권", "passport")]
    assert read_entries(INPUTS / "blanks.csv")[0] == ("sagen\tV;IND;PST;3;SG", "sagte")
    doubtful = read_entries(INPUTS / "glossary_first_row.tsv")
    assert doubtful[0] == ("단어", "word")
    assert ["was taken for a pair" in note for note in doubtful.notes] == [True]


def test_an_object_named_translation_is_no_target(write):
    record = {"source": "web", "translation": {"en": "Hi.", "de": "Hallo."}, "id": 1}
    assert list(ks.read_table(write("a.jsonl", json.dumps(record)))) == [("Hi.", "Hallo.")]


def test_joined_files_lose_their_byte_order_marks(write):
    assert list(ks.read_table(INPUTS / "joined_with_bom.tsv")) == [
        ("Hi.", "Salut."),
        ("Go.", "Va."),
    ]
    for name, part in {"a.csv": '"Q","A"\na,b\n', "a.jsonl": '["a", "b"]\n'}.items():
        assert list(ks.read_table(write(name, f"\ufeff{part}" * 2))) == [("a", "b")] * 2
    assert ks.read_parallel(write("a", "\ufeffx\n" * 2), write("b", "1\n2\n")).sources == ["x", "x"]


def test_a_direction_that_only_the_order_of_keys_gives_is_noted(write):
    path = INPUTS / "nested_translation.jsonl"
    [note] = ks.read_table(path).notes
    assert "'translation.en' was taken for the source" in note
    assert ks.read_table(path, columns=("en", "ko")).notes == ()
    assert ks.read_table(write("a.jsonl", '{"target": "b", "source": "a"}')).notes == ()


def test_the_reading_holds_resolved_values(write):
    path = write("a.csv", "id;Q;A\n1;가;나\n", "cp949")
    reading = ks.read_table(path, columns=("a", "q"), encoding="cp949").reading
    assert json.loads(json.dumps(reading)) == {
        "files": [str(path)],
        "format": "delimited",
        "delimiter": ";",
        "header": True,
        "columns": [2, 1],
        "column_names": ["A", "Q"],
        "quoting": True,
        "encoding": "cp949",
        "swapped": False,
    }
    sides = [write("a", "x\n"), write("b", "y\n")]
    aligned = ks.read_parallel(*sides).reading
    assert (aligned.keys(), aligned["files"]) == (reading.keys(), [*map(str, sides)])
    assert ks.stream_parallel(*sides).reading == aligned


def test_every_part_keeps_the_reading_and_the_notes():
    path = INPUTS / "pair_like_header.tsv"
    plain = ks.read_table(path)
    corpus, stream = plain.swap(), ks.stream_table(path).swap()
    parts = [corpus[1:], corpus.select([0]), corpus.without(corpus[:1]), corpus + corpus]
    parts += [*corpus.split(valid=1), stream, stream.sample(2), stream.without(corpus[:1])]
    for part in [*parts, *stream.chunks()]:
        assert (part.reading, part.notes) == (plain.reading | {"swapped": True}, plain.notes)
    assert stream.swap().reading == plain.reading
    shards = ks.stream_table([INPUTS / "comments.tsv", path])
    assert (shards.reading["files"][1], shards.notes) == (str(path), plain.notes)
