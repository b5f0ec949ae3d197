"""An audit lists what is doubtful, in a table, and leaves the user's file alone."""

import csv
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from toys import PLAINEST_FLAGS, animals, tsv, verbs

import kseq2seq as ks
from kseq2seq.pairs.twins import draw_folds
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


def in_process(command, **_):
    """Stands in for a fold's process, which would import TensorFlow anew."""
    fold.main(Path(command[-1]))
    return SimpleNamespace(poll=lambda: 0, returncode=0)


def test_the_command_resumes_and_then_leaves_only_its_table(run, write, tmp_path, monkeypatch):
    pairs, out, begun = write("pairs.tsv", tsv(animals(45))), tmp_path / "doubtful.csv", []

    def stopping(command, **options):
        begun.append(Path(command[-1]).name)
        if begun == ["fold-1", "fold-2"]:
            raise KeyboardInterrupt
        return in_process(command)

    monkeypatch.setattr(
        "kseq2seq.tool.reports.auditing.subprocess", SimpleNamespace(Popen=stopping)
    )
    arguments = "audit", pairs, "--out", out, "--epochs=1", *PLAINEST_FLAGS
    run(*arguments, status=130)
    said = run(*arguments)
    assert begun == ["fold-1", "fold-2", "fold-2", "fold-3"]
    assert all(part in said for part in ("copy", "lookup", "95%: ", "are disputed"))
    assert out.read_text("utf-8-sig").startswith("line,source,target,suggestion,")
    assert (set(tmp_path.iterdir()), pairs.read_text()) == ({pairs, out}, tsv(animals(45)))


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
