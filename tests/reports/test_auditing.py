"""An audit lists what is doubtful, in a table, and leaves the user's file alone."""

import csv
import io
import os
import random
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from toys import PLAINEST_FLAGS, ROOT, animals, tsv, verbs

import kseq2seq as ks
from kseq2seq.pairs.twins import draw_folds
from kseq2seq.tool.cli import process
from kseq2seq.tool.reports import fold
from kseq2seq.tool.reports.findings import listed_rows
from kseq2seq.tool.runs.planning import plan


def test_folds_are_equal_and_keep_twins_together():
    corpus = animals(60)
    corpus += ks.Corpus([text.upper() for text in corpus.sources[:9]], ["other"] * 3 + [*"abcdef"])
    folds = draw_folds(corpus, 3, seed=0, by_target=True)
    assert sorted(index for fold in folds for index in fold) == [*range(69)]
    assert [*map(len, folds)] == [23] * 3
    assert all((index in fold) == (60 + index in fold) for fold in folds for index in range(9))


def test_a_typo_is_disputed_and_a_second_pronunciation_is_not():
    words = [a + b + c for a in "bdkt" for b in "aio" for c in "lmn"]
    corpus = ks.Corpus([*words, "bal", "tøn"], [*map(" ".join, words), "b a ɫ", "t o n"])
    corpus.targets[4] = "b u m"
    suggestions = [*map(" ".join, words), "b a l", "t o n"]
    doubts = [9.0 * (x != y) for x, y in zip(suggestions, corpus.targets, strict=True)]
    typo, *others = listed_rows(corpus, suggestions, doubts, plan(corpus, "g2p", None, {}))
    assert [*typo.values()][:4] == [5, "bim", "b u m", "b i m"]
    assert typo["reason"] == "disputed"
    assert typo["evidence"] == "line 4: bil → b i l; line 6: bin → b i n; only here: the phone u"
    assert [(row["line"], row["reason"], row["evidence"]) for row in others] == [
        (37, "conflict", "line 1: b a l; only here: the phone ɫ"),
        (1, "conflict", "line 37: b a ɫ"),
        (38, "rare", "only here: 'ø'"),
    ]


def test_what_cannot_be_audited_is_refused(write, tmp_path):
    pairs = write("pairs.tsv", tsv(animals(40)))
    with pytest.raises(ValueError, match="holds the pairs themselves"):
        ks.audit(pairs, pairs)
    with pytest.raises(ValueError, match="is not an audit of kseq2seq's"):
        ks.audit(pairs, write("mine.csv", "a,b"))
    with pytest.raises(ValueError, match="at least 30 different sources"):
        ks.audit(animals(9), tmp_path / "out.csv")


def test_evidence_cites_the_words_other_forms_first():
    cells = {"V;PRS": "t", "V;PST": "te", "V;INF": "en"}
    stems = ["sag", "wag", "leb"]
    pairs = [(f"{stem}en\t{tags}", stem + end) for stem in stems for tags, end in cells.items()]
    corpus, suggestions = ks.Corpus(*zip(*pairs, strict=True)), [form for _, form in pairs]
    corpus.targets[1] = "sakte"
    doubts = [9.0 * (x != y) for x, y in zip(suggestions, corpus.targets, strict=True)]
    typo = listed_rows(corpus, suggestions, doubts, plan(corpus, "words", None, {"tags": True}))[0]
    assert typo["evidence"].startswith("line 1: V;PRS → sagt; line 5: wagen → wagte")


def test_a_row_of_a_wide_table_names_its_cell():
    corpus = ks.read_table(ROOT / "tests" / "inputs" / "wide_paradigms.csv").filled()
    suggestions, corpus.targets[1] = [*corpus.targets], "hablaz"
    doubts = [9.0 * (x != y) for x, y in zip(suggestions, corpus.targets, strict=True)]
    typo = listed_rows(corpus, suggestions, doubts, plan(corpus, "words", None, {}))[0]
    assert (typo["line"], typo["cell"], typo["suggestion"]) == (2, "PRS.2SG", "hablas")


def test_a_source_with_many_targets_gets_a_few_rows_of_evidence():
    corpus = ks.Corpus(["a"] * 3000, [f"b{number}" for number in range(3000)])
    planned = plan(animals(40), "translation", None, {})
    rows = listed_rows(corpus, ["b0"] * 3000, [0.0] * 3000, planned)
    assert [row["evidence"].count("line") for row in rows] == [3] * 3000


def test_the_command_resumes_in_processes_and_leaves_only_its_table(
    run, write, tmp_path, monkeypatch
):
    """The first fold trains in this process, which spares it the import of TensorFlow."""
    pairs, out, begun = write("pairs.tsv", tsv(animals(45))), tmp_path / "doubtful.csv", []

    def start(command, **options):
        begun.append(Path(command[-1]).name)
        if begun == ["fold-1"]:
            fold.main(Path(command[-1]))
            return SimpleNamespace(poll=lambda: 0, returncode=0, stdin=io.BytesIO())
        if begun == ["fold-1", "fold-2"]:
            raise KeyboardInterrupt
        return subprocess.Popen(command, **options)

    watched = SimpleNamespace(Popen=start, PIPE=subprocess.PIPE)
    monkeypatch.setattr("kseq2seq.tool.reports.auditing.subprocess", watched)
    arguments = "audit", pairs, "--out", out, "--epochs=1", *PLAINEST_FLAGS
    run(*arguments, status=130)
    said = run(*arguments)
    assert begun == ["fold-1", "fold-2", "fold-2", "fold-3"]
    assert all(part in said for part in ("copy", "lookup", "95%: ", "are disputed"))
    assert out.read_text("utf-8-sig").startswith("line,source,target,suggestion,")
    assert (set(tmp_path.iterdir()), pairs.read_text()) == ({pairs, out}, tsv(animals(45)))

    out.write_bytes(out.read_bytes() + b"checked\n")
    with pytest.raises(ValueError, match="doubtful.csv has been edited"):
        ks.audit(pairs, out)


def test_the_command_lets_a_gpus_memory_grow(monkeypatch):
    monkeypatch.setattr(process, "os", SimpleNamespace(environ=(environment := {})))
    monkeypatch.setattr(process.compile_cache, "open_cache", lambda: None)
    monkeypatch.setattr(process, "keep_freed_memory", lambda: None)
    process.prepare("audit")
    assert environment == {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}


def test_a_fold_stops_once_its_audit_is_gone(tmp_path):
    """A killed audit closes its pipes. Nothing else could end a fold whose job never arrives."""
    os.mkfifo(tmp_path / "job.json")
    command = [sys.executable, "-m", fold.__name__, tmp_path]
    assert subprocess.run(command, input=b"", timeout=300).returncode == 128 + signal.SIGHUP


@pytest.mark.slow
def test_planted_typos_come_first(tmp_path):
    corpus, typos = verbs(300), random.Random(0).sample(range(300), 5)
    for index in typos:
        corpus.targets[index] = corpus.targets[index][:-1] + "m"
    settings = {"units": 32, "embedding_dim": 32, "dropout": 0.05, "learning_rate": 0.015}
    report = ks.audit(corpus, out := tmp_path / "out.csv", epochs=35, batch_size=16, **settings)
    with out.open(encoding="utf-8-sig") as file:
        listed = [int(row["line"]) - 1 for row in csv.DictReader(file)]
    assert set(typos) <= set(listed[:15])
    assert report["interval"][0] < report["score"] < 25 < report["baselines"]["copy"]
