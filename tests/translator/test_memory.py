"""What the user has written down is answered as written."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import NUMBERS, ROOT, animals, changed

import kseq2seq as ks
from kseq2seq.pairs import corrections
from kseq2seq.pairs.corpus import from_json_lines, write_json_lines
from kseq2seq.pairs.training_pairs import TrainingPairs
from kseq2seq.text.habits import Habits
from kseq2seq.translator import memory
from kseq2seq.translator.statistics import Statistics
from kseq2seq.translator.tuning import Tuning

INPUTS = ROOT / "tests" / "inputs"

KNOWN = ks.Corpus(["1 2", "1 2", "1 2", "3 4", "5 6"], ["rare", "usual", "usual", "old", "old"])


@pytest.fixture
def folder(trained_file, tmp_path):
    """A training folder whose pairs say other things than its model, which reverses digits."""
    (folder := tmp_path / "run").mkdir()
    shutil.copy(trained_file, folder)
    write_json_lines(folder / "trained_on.jsonl", KNOWN)
    return folder


def test_a_corpus_a_dictionary_and_a_file_give_the_commonest_target(trained, write):
    file = write("memory.csv", "1 2,rare\n1  2,usual\n1 2,usual\n7,\n")
    for pairs in (KNOWN, {"1 2": "usual"}, file, str(file)):
        assert trained.translate(["1\u200b 2", "8 9"], memory=pairs) == ["usual", "9 8"]
    file.write_text("1 2,changed\n")
    assert trained.translate("1 2", memory=file) == "changed"
    assert trained.translate("1 2", memory={"1 2": "one\nline\u00a0!"}) == "one line\u00a0!"
    assert trained.translate("1 2") == "2 1"


def test_search_puts_the_answer_before_the_models_own_outputs(trained):
    own = trained.search("1 2 3", n_best=3)
    for answer, others in (("7 7", own[:2]), (own[0].text, own[1:])):
        best, *rest = trained.search(
            "1 2 3", n_best=3, memory={"1 2 3": answer}, return_attention=True
        )
        assert (best.text, best.flags, best.confidence, best.score) == (answer, ["memory"], 1, 0)
        assert best.attention.shape == (len(best.tokens), len(best.source_tokens))
        assert [each.text for each in rest] == [each.text for each in others]
        np.testing.assert_allclose([x.score for x in rest], [x.score for x in others], atol=1e-5)


def test_corrections_outrank_a_memory_which_outranks_the_training_pairs(folder, run, write):
    model, given = ks.load(folder), {"3 4": "given", "5 6": "given"}
    sources = ["1 2", "3 4", "5 6", "7 8"]
    assert model.translate(sources, memory=given) == ["usual", "given", "given", "8 7"]
    before = (folder / "model.keras").read_bytes()
    run("correct", folder, write("first.tsv", '5 6\twrong\n7 8\t"a" #b\n'))
    run("correct", folder, write("second.csv", "target,source\nright,5 6\n"), "--columns", "1,0")
    # The model that was open already sees them too.
    assert model.translate(sources, memory=given) == ["usual", "given", "right", '"a" #b']
    assert model.translate(sources, memory=False) == ["2 1", "4 3", "6 5", "8 7"]
    assert (folder / "model.keras").read_bytes() == before
    assert (folder / "corrections.tsv").stat().st_mode & 0o077 == 0
    assert ks.load(folder / "model.keras").translate("5 6") == "6 5"

    exported = model.translator.memory.exported_rules(ks.SearchOptions(memory=given))
    assert [[*table] for table in exported.memory] == [["7 8", "5 6"], ["3 4", "5 6"]]


def test_an_answer_yields_only_to_an_option_that_it_breaks(folder):
    write_json_lines(folder / "trained_on.jsonl", KNOWN + ks.Corpus(["7"], ["1 1 1 1"]))
    (folder / "corrections.tsv").write_text("8\t2 2 2 2\n")
    model, text = ks.load(folder), "1 2\n7\n8\n5 3"
    assert model.translate(text, max_length=200) == "usual\n1 1 1 1\n2 2 2 2\n3 5"
    assert model.translate(text, max_length=4) == "usual\n7\n2 2 2 2\n3 5"
    assert model.translate(text, no_repeat_ngram_size=2) == "usual\n7\n2 2 2 2\n3 5"
    assert model.translate(text, banned=["usual", "2 2"]) == "rare\n1 1 1 1\n8\n3 5"


def test_an_unreadable_memory_is_named_and_can_be_done_without(folder, run, write, monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr("kseq2seq.pairs.training_pairs.from_json_lines", refuse)
    monkeypatch.setattr("os.access", lambda *_: False)
    pairs = write("pairs.tsv", "1 2\t2 1\n")
    assert re.search("trained_on.jsonl.*--no-memory", run("evaluate", folder, pairs, status=1))
    assert "chrf" in run("evaluate", folder, pairs, "--no-memory")


def test_a_refused_fit_changes_nothing(folder, tmp_path):
    model = ks.load(folder)
    before = model.translator
    (tmp_path / "history.csv").write_text("Mine")
    for options in ({"epochs": -1}, {"callbacks": ks.Checkpoint(tmp_path)}):
        with pytest.raises(ValueError, match="`epochs` must be|not a training folder"):
            model.fit(NUMBERS, verbose=0, **options)
        assert model.translator is before
    model.fit(NUMBERS[:9], epochs=0, verbose=0)
    assert (before.translate("1 2"), model.translate("1 2")) == ("usual", "2 1")


def test_the_command_flags_an_answer(folder, run, write, trained, monkeypatch):
    monkeypatch.setattr("kseq2seq.tool.runs.loading.load", lambda _: trained)
    table = write("memory.tsv", "1 2\t하나\n", "cp949")
    arguments = "translate", folder, write("in.txt", "1 2\n"), "--confidence", "--encoding=cp949"
    assert run(*arguments, "--memory", table) == "하나\t1.000\tmemory\n"
    assert run(*arguments, "--no-memory").startswith("2 1\t")


def test_similar_sources_propose_answers_and_the_model_ranks_them(folder):
    pairs = ks.Corpus(["1 2 3 4 6", "1 2 3 4 7", "9 9 9"], ["0 0 0 0", "5 4 3 2 1", "nines"])
    write_json_lines(folder / "trained_on.jsonl", pairs)
    model = ks.load(folder)
    changed(model, own_tuning=Tuning(takes_proposals=True))
    sources = ["1 2 3 4 5", "1 2 3 4 6", "8", "9 9"]  # The first is equally like two of them.
    found = [best for [best] in model.search(sources)]
    assert [best.text for best in found] == ["5 4 3 2 1", "0 0 0 0", "8", "nines"]
    assert [best.flags for best in found] == [["similar"], ["memory"], [], ["similar"]]
    assert found[3].confidence < 0.5
    (folder / "corrections.tsv").write_text("9 9 9\tmended\n")
    assert model.translate(["9 9", ""]) == ["mended", ""]
    assert model.translate("9 9", memory=False) == "9 9"


def test_only_the_primary_corpus_of_the_last_fit_is_answered(folder):
    extra = ks.Corpus(["1 2", "5 6", "8"], ["extra", "old", "extra"])
    pairs = (
        ks.load(folder)
        .translator.pairs[0]
        .after(ks.Mixture(ks.Corpus(["1 2", "9"], ["new", "new"]), extra))
    )
    assert list(pairs.last) == [("1 2", "new"), ("9", "new"), ("5 6", "old")]
    assert list(pairs.earlier) == [("3 4", "old"), ("8", "extra")]


def test_an_answers_confidence_is_its_share_among_the_targets(folder):
    usual, rare, own = ks.load(folder).search("1 2", n_best=3)
    assert [usual.text, rare.text, own.text] == ["usual", "rare", "2 1"]
    assert [usual.confidence, rare.confidence] == pytest.approx([2 / 3, 1 / 3])


def test_targets_given_together_are_variants_until_a_later_correction(folder, run, write):
    run("correct", folder, write("first.tsv", "7 8\tone\n7 8\ttwo\n"))
    assert [each.text for each in ks.load(folder).search("7 8", n_best=3)] == ["one", "two", "8 7"]
    run("correct", folder, write("second.tsv", "7  8\tthree\n"))
    assert [each.text for each in ks.load(folder).search("7 8", n_best=2)] == ["three", "8 7"]


def test_corrections_that_are_added_at_once_are_all_kept(tmp_path):
    pairs = [(f"source {number}", "target") for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        [
            *pool.map(
                lambda pair: corrections.add_corrections(
                    tmp_path / "corrections.tsv", [pair], False
                ),
                pairs,
            )
        ]
    assert set(corrections.read_corrections(tmp_path / "corrections.tsv", False)) == set(
        dict(pairs)
    )


def test_a_table_with_the_machines_output_and_its_correction_is_refused(folder, run):
    assert "--columns" in run("correct", folder, INPUTS / "three_columns.csv", status=1)
    assert not (folder / "corrections.tsv").exists()


def test_the_direction_of_corrections_is_judged_from_their_texts(folder, run, write):
    subjects = [f"{noun}{particle}" for noun in ("여권", "물", "책") for particle in "이은을만도"]
    sources = [f"{subject} {verb}." for subject in subjects for verb in ("있어", "없어", "봐")]
    korean = ks.Corpus(sources, animals(45).sources)
    write_json_lines(folder / "trained_on.jsonl", korean)
    forward = write("a.tsv", "여권이 좋아.\tthe bana sees no passport.\n")
    assert "the other way than the training" in run("correct", folder, forward, "--swap", status=1)
    assert "여권이 좋아.' → 'the bana" in run("correct", folder, forward)
    notices = ks.evaluate(ks.load(folder), korean.swap())["notices"]
    assert any("seem to run the other way" in notice for notice in notices)


def test_evaluate_says_when_a_memory_has_answered(trained):
    found = ks.evaluate(trained, KNOWN, memory={"3 4": "old"})
    assert any("have answered 1 of these 3 sources" in notice for notice in found["notices"])


def test_edited_training_pairs_are_read_or_their_line_is_named(write):
    file = write("trained_on.jsonl", '{"source": "a", "target": "b"}\r\n\n')
    assert list(from_json_lines(file)) == [("a", "b")]
    with pytest.raises(ValueError, match="trained_on.jsonl, line 2: this is not"):
        from_json_lines(write("trained_on.jsonl", '\n{"source": "a"}'))


def test_a_note_is_ignored_and_a_line_with_a_blank_side_is_skipped(folder):
    (folder / "corrections.tsv").write_text("7 8\tright\tasked Jo\n8 9\t\n")
    with pytest.warns(UserWarning, match="Line 2 of corrections.tsv is skipped"):
        assert ks.load(folder).translate(["7 8", "8 9"]) == ["right", "9 8"]


def test_corrections_keep_their_tags_and_survive_an_editor(write, tmp_path):
    corrections.add_corrections(
        file := tmp_path / "corrections.tsv", [("go\tV;PST", "went")], has_tags=True
    )
    write(file.name, f"\ufeff{file.read_text()}\n".replace("\n", "\r\n"))
    assert corrections.read_corrections(tmp_path / "corrections.tsv", has_tags=True) == {
        "go\tPST\tV": ["went"]
    }
    write(file.name, '"Hi, ""Jo"""\t"Hi" and "Jo"')  # As a spreadsheet saves it.
    corrections.add_corrections(tmp_path / "corrections.tsv", [('"a"', "b")], has_tags=False)
    found = corrections.read_corrections(tmp_path / "corrections.tsv", False)
    assert found == {'Hi, "Jo"': ['"Hi" and "Jo"'], '"a"': ["b"]}
    write(file.name, "하나\t둘", "cp949")
    with pytest.raises(ValueError, match="is not UTF-8. Save it"):
        corrections.read_corrections(tmp_path / "corrections.tsv", False)


def test_what_cannot_be_remembered_is_refused(trained, folder, run, write, monkeypatch):
    pairs = write("pairs.tsv", "1\t2\n3\t\n")
    assert "line 2: a side is blank" in run("correct", folder, pairs, status=1)
    assert "not a training folder" in run("correct", folder / "model.keras", pairs, status=1)
    assert not (folder / "corrections.tsv").exists()
    with pytest.raises(ValueError, match="`memory` does not apply: a sample"):
        trained.sample("1", memory=KNOWN)
    with pytest.raises(ValueError, match="`memory` must be of type Corpus"):
        trained.translate("1", memory=["1"])
    monkeypatch.setattr(memory, "MAX_PAIRS", 10)
    with pytest.raises(ValueError, match="more than the limit of 10 pairs"):
        trained.translate("1", memory=NUMBERS)


@given(
    st.lists(st.tuples(st.text("iIıİßΣςa. \u200b’'", max_size=4), st.sampled_from("xyZ"))),
    st.booleans(),
    st.sampled_from(["word", "sentence"]),
)
def test_the_lazy_table_answers_as_the_whole_one_does(trained, pairs, is_turkish, unit):
    habits = Habits(unit=unit, stop=" .", opening="upper", capitals="none", words=("ia",))
    habits = replace(habits, scripts=("LATIN", "GREEK"), reads_dotless_i=is_turkish)
    card = replace(trained.translator.card, statistics=Statistics(habits))
    known = memory.Memory(card, TrainingPairs(), None, ())
    whole, lazy = known.table(pairs), memory.LazyTable(known._entries(pairs), known._table_of)
    assert {source: lazy[source] for source in whole} == whole
    assert set(lazy) <= set(whole)
    assert lazy.get("b") is None
