"""`fill --words` and `--variants` add entries to a pronouncing dictionary, in its own layout."""

import csv
import re

import pytest
from stand_in import StandIn, filled, filled_text
from toys import ROOT

import kseq2seq as ks
from kseq2seq.tool.documents.transcripts import Transcript
from kseq2seq.tool.reports.filling import LIKELY_VARIANT

INPUTS = ROOT / "tests" / "inputs"
LIKELY, UNLIKELY = LIKELY_VARIANT * 1.01, LIKELY_VARIANT * 0.99


@pytest.mark.parametrize(
    ("name", "phones", "added"),
    [
        ("lexicon.dict", ["V B", "B V"], ["zed V B", "zed(2) B V"]),
        ("lexicon_variants.tsv", ["V B", "B V"], ["zed\tV B", "zed(2)\tB V"]),
        ("lexiconp_spaces.txt", ["K B", "B K"], ["zed 1.0 K B", "zed 0.5 B K"]),
        ("lexiconp_tab.txt", ["K B", "B K"], ["zed 1.0\tK B", "zed 0.5\tB K"]),
        ("mfa_mixed.dict", ["z ə"], ["zed\t1.0\t0.1\t1.0\t1.0\tz ə"]),
        ("slashes.txt", ["sɛd", "sid"], ["zed\t/sɛd/, /sid/"]),
    ],
)
def test_a_new_word_is_written_as_the_others_are(write, monkeypatch, name, phones, added):
    monkeypatch.setattr("kseq2seq.tool.reports.filling.LIKELY_VARIANT", 0.3)
    path, model = (
        write(name, (INPUTS / name).read_bytes()),
        StandIn({"zed": [*zip(phones, [0.62, 0.31], strict=False)]}),
    )
    known = ks.read_table(path)
    out = filled(path, model, words=[f"“Zed,” {known.sources[0].upper()}."], variants=2)
    assert out.read_text("utf-8") == path.read_text("utf-8") + "".join(f"{x}\n" for x in added)
    assert list(ks.read_table(out)) == [*known, *(("zed", each) for each in phones)]
    assert filled(out, model, words=["zed"]).read_bytes() == out.read_bytes()


def test_a_sorted_dictionary_stays_sorted_and_a_word_without_phones_gets_them(write):
    entries = ";;; A comment\nBAD  [BAD]  B AE D\nCAD # missing\nDAB  [DAB]  D AE B\n"
    model = StandIn(lambda word: " ".join(word).replace("A", "AE").replace("C", "D"))
    lines = filled_text(write("a.dict", entries), model, words=["dad cab, add baa abba"]).split(
        "\n"
    )
    assert [line[:3] for line in lines[1:-1]] == [
        "ABB",
        "ADD",
        "BAA",
        "BAD",
        "CAB",
        "CAD",
        "DAB",
        "DAD",
    ]
    assert lines[6] == "CAD  [CAD]  D AE D # missing"


@pytest.mark.parametrize(
    ("hypotheses", "kept"),
    [
        ([("B", 0.4), ("L", LIKELY), ("R", UNLIKELY)], ["B", "L"]),
        ([("B", 0.5), ("B", LIKELY), ("ZH", LIKELY)], ["B"]),
        ([("B", 0.99, "memory"), ("L", 0.01, "memory"), ("R", 0.9)], ["B", "L"]),
    ],
)
def test_a_variant_is_kept_only_if_it_is_likely_or_written_down(write, hypotheses, kept):
    path = write("a.dict", (INPUTS / "lexicon.dict").read_bytes())
    out = filled(path, StandIn({"zed": hypotheses}), words=["zed"], variants=3)
    assert ks.read_table(out).targets[4:] == kept


def test_what_cannot_be_pronounced_goes_to_the_review_alone(write, tmp_path):
    path, review = write("a.dict", (INPUTS / "lexicon.dict").read_bytes()), tmp_path / "review.csv"
    model = StandIn({"2004": "", "b52": [("B", 0.9, "unseen")], "rouge": "R ZH", "lab": "L  AE1 B"})
    words = write("text.txt", "2004 B52\nrouge lab\n")
    with pytest.warns(UserWarning, match="No output could be written for 3 of the sources"):
        counts = ks.fill(model, path, tmp_path / "new.dict", words=words, review=review)
    assert counts == {"filled": 1, "left": 3}
    assert {*ks.read_table(tmp_path / "new.dict").sources} == {"blorv", "lab", "meska", "tandle"}
    rows = [*csv.DictReader(review.read_text("utf-8-sig").splitlines())]
    assert rows[-1]["target"] == ks.read_table(tmp_path / "new.dict").targets[1] == "L AE1 B"
    assert [row["flags"] for row in rows] == ["unwritten", "unseen unwritten", "unwritten", ""]


def test_a_tsv_of_pronunciations_gets_marks_for_its_new_words_too(write):
    path = write("a.tsv", "blick\tB L IH K\nflorp\tF L AO R P\n")
    assert "\nlick\tL IH K\tmachine=0.50" in filled_text(
        path, StandIn({"lick": "L IH K"}), words=["lick"]
    )


def test_another_table_gets_its_new_words_as_marked_rows(write):
    path = write("a.csv", "note,old,modern\nsure,vnd,und")
    text = filled_text(path, words=["Vnd vff"], columns=("old", "modern"))
    assert text == "note,old,modern,machine\nsure,vnd,und,\n,vff,VFF,0.50 modern\n"
    with pytest.raises(ValueError, match="`variants` is for a pronouncing dictionary"):
        filled(path, variants=2)
    with pytest.raises(ValueError, match="`words` adds rows only to"):
        filled(write("a.po", 'msgid "a"\nmsgstr ""\n'), words=["vff"])


@pytest.mark.parametrize(
    ("text", "known", "missing"),
    [
        ("The end—the 'end' of Rome...", ["Paris", "of"], ["Rome", "end", "the"]),
        ("!kumasi, amusi?", ["!ka", "tiku"], ["!kumasi", "amusi"]),
        ("50% of cafe\u0301s", ["caf\xe9s", "of"], ["50%"]),
        (
            "th' o' goin', 'em 'the end'",
            ["o'", "'em", "th", *["the"] * 200],
            ["end", "goin'", "th'"],
        ),
        ("New_York, new_jersey. “Dr.”", ["dr.", *["new_york"] * 200], ["new_jersey"]),
        ("[laughter], (cat) <unk> [noise].", ["[laughter]", *["cat"] * 200], ["<unk>", "[noise]"]),
    ],
)
def test_a_text_is_cut_into_words_as_the_dictionary_spells_them(text, known, missing):
    assert Transcript([text]).missing_words(known) == missing


def test_words_come_from_kaldis_text_a_literal_list_or_a_folder(write, tmp_path):
    def missing(words):
        return Transcript.read(words, "utf-8").missing_words(["с", "cat"])

    found = missing(INPUTS / "kaldi_text.txt")
    assert {"[laughter]", "(смях)", "facebook", "по-задълбочено"} <= {*found}
    assert not re.search("spk|utt", " ".join(found))
    assert missing(INPUTS / "final_apostrophe.txt") == ["goin'", "o'", "th'"]
    assert missing(write("list", "cat\nU.S.\n\nCat\n")) == ["Cat", "U.S."]
    with pytest.raises(ValueError, match="must be .txt or .lab"):
        missing(tmp_path)
    (tmp_path / "speaker").mkdir()
    write("speaker/a.lab", "Dog."), write("b.txt", "A cat."), write("b.wav", b"\xff")
    assert missing(tmp_path) == ["a", "dog"]


def test_a_dictionary_with_a_line_out_of_order_still_counts_as_sorted(write):
    path = write("a.dict", (INPUTS / "one_out_of_order.dict").read_bytes())
    words = ks.read_table(filled(path, StandIn(lambda _: "B"), words=["bee tea"])).sources
    assert words == ["apple", "bee", "cherry", "stilton", "stilted", "tea", "zebra"]


def test_a_script_gets_only_the_sure_new_entries_on_standard_output(write, tmp_path, capsys):
    path, review = write("a.dict", (INPUTS / "lexicon.dict").read_bytes()), tmp_path / "r.csv"
    model = StandIn({"bee": [("B", 0.9)], "lee": [("L", 0.2)], "[noise]": [("B", 0.9)]})
    options = {"words": ["bee lee [noise]"], "only_new": True, "verbose": False}
    assert ks.fill(model, path, "-", review=review, **options) == {"filled": 1, "left": 2}
    assert capsys.readouterr().out == "bee B\n"
    assert "lee,L,unwritten,,0.2" in review.read_text("utf-8")
    ks.fill(model, path, "-", min_confidence=0.1, **options)
    assert capsys.readouterr().out == "bee B\nlee L\n"
    table = write("a.csv", "source,target\nlee,\n")
    assert "lee,L,0.20" in filled_text(table, model)
    assert filled_text(table, model, min_confidence=0.3) == table.read_text()


def test_a_correction_replaces_the_machines_entries_and_a_persons_only_on_request(write, tmp_path):
    class Corrected(StandIn):
        def search(self, texts, *, memory=None, **options):
            machines = StandIn(lambda _: [("B AE D", 0.6), ("B AE B", 0.3), ("D AE D", 0.1)])
            return (machines if memory is False else super()).search(texts, **options)

    write("corrections.tsv", "bad\tD AE B\ndad\tD AE B\n")
    path = write("a.dict", "bad B AE D\nbad(2) B AE B\ndad D AE D\n")
    model = Corrected(lambda _: [("D AE B", 1.0, "memory")], folder=tmp_path)
    with pytest.warns(UserWarning, match="differ from their corrections.*1, such as 'dad'"):
        text = filled_text(path, model, words=["cab"], verbose=True)
    assert text == "bad D AE B\ncab D AE B\ndad D AE D\n"
    assert filled_text(path, model, renew=True) == "bad D AE B\ndad D AE B\n"


def test_a_refusal_comes_before_the_model_is_opened(write, tmp_path, run):
    table, out = write("a.csv", "word,sound\nlee,\n"), tmp_path / "b.csv"
    for said, arguments in {
        "--only-new is for a pronouncing": [table, "--out", out, "--only-new"],
        "--min-confidence must be from 0 to 1": [table, "--out", out, "--min-confidence", 30],
        "no_words.txt": [table, "--out", out, "--words", tmp_path / "no_words.txt"],
        "which exists": [table, "--out", table],
        "ends in .csv": [table, "--out", tmp_path / "b.po"],
    }.items():
        assert said in run("fill", tmp_path / "no_model", *arguments, status=1)
