"""`train`: what it says, what it records, fine-tuning, and the choices of its presets."""

import json
import os
import shutil
import signal
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from toys import FEW, PLAINEST, PLAINEST_SETTINGS, ROOT, animals, compiled, numbers, tiny_model, tsv

import kseq2seq as ks
from kseq2seq import plots
from kseq2seq.common import progress
from kseq2seq.tool.cli import main
from kseq2seq.tool.runs import narration, presets

INPUTS = ROOT / "tests" / "inputs"


def stop_in_epoch_2(monkeypatch):
    def interrupt(self, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(ks.Checkpoint, "on_epoch_begin", interrupt)


def test_a_run_talks_records_and_draws_as_it_goes(write, tmp_path, capfd, monkeypatch):
    pairs, out, marked = write("pairs.tsv", tsv(numbers(60))), tmp_path / "run", []
    draw = plots.history
    monkeypatch.setattr(plots, "history", lambda h, **o: marked.append(o) or draw(h, **o))
    monkeypatch.setattr(narration, "_SECONDS_BEFORE_ESTIMATE", 0)
    monkeypatch.setattr("kseq2seq.tool.runs.recording._SECONDS_BETWEEN_PLOTS", 0)
    monkeypatch.setattr(progress, "_SECONDS_IN_A_LOG", 0.05)
    corpus = ks.read_table(pairs).swap()
    corpus.notes = ("A doubt.",)
    ks.train(corpus, out, epochs=2, metric="loss", **PLAINEST_SETTINGS)
    said, logged = capfd.readouterr()
    parts = [
        "Read 60 pairs",
        "Note: A doubt.",
        "validating on 6",
        "weights",
        "on the CPU",
        "so far)",
    ]
    parts += ["will take about", "Epoch 1/2", "(reference: ", "last epoch is 2", f"translate {out}"]
    assert [part for part in parts if part not in said] == []
    assert "LOG(" not in logged
    assert marked == [{"best_epoch": 1}, {"best_epoch": 2}]
    record = json.loads((out / "settings.json").read_text())
    assert (record["version"], record["reading"]["swapped"]) == (ks.__version__, True)


def test_a_stopped_run_keeps_its_settings_when_its_preset_changes(write, tmp_path, monkeypatch):
    pairs, out = write("pairs.tsv", tsv(numbers(60))), tmp_path / "run"
    options = {"epochs": 2, "metric": "loss", "verbose": 0, **PLAINEST_SETTINGS}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        stop_in_epoch_2(patch)
        ks.train(pairs, out, **options)
    record = json.loads((out / "settings.json").read_text())
    del record["embedding_rate"]  # As if the setting had come with a later release.
    (out / "settings.json").write_text(json.dumps(record))
    later = {"dropout": 0.9, "batch_size": 3, "patience": 1, "embedding_rate": 0.5}
    monkeypatch.setitem(presets.PRESETS, "sequence", lambda *_: later)
    model = ks.train(pairs, out, **options)
    assert (model.decoder.dropout, model.optimizer.embedding_rate) == (0.1, 1)
    assert len((out / "history.csv").read_text().splitlines()) == 3


def test_fine_tuning_adds_new_symbols_and_resumes_after_a_move(tmp_path, monkeypatch):
    letters, phones = ks.CharacterTokenizer(list("bdkmlnt")), ks.WordTokenizer(list("BDKMLNT"))
    base = tiny_model(tokenizer=letters, target_tokenizer=phones, **PLAINEST)
    (home := tmp_path / "home").mkdir()
    base.save(home / "base.keras")
    pairs = INPUTS / "finetune_new_symbols.tsv"
    options = {"epochs": 2, "learning_rate": 1e-9, "metric": "loss", "verbose": 0}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        stop_in_epoch_2(patch)
        ks.train(pairs, home / "run", init_from=home / "base.keras", **options)
    moved = shutil.move(home, tmp_path / "moved")
    tuned = ks.train(pairs, moved / "run", init_from=moved / "base.keras", **options)
    assert set(tuned.source_tokenizer.vocabulary[11:]) == {"ø", "ß"}
    assert set(tuned.target_tokenizer.vocabulary[11:]) == {"OE", "SS"}
    for old, new in zip(base.core.weights, tuned.core.weights, strict=True):
        np.testing.assert_allclose(new.numpy()[: old.shape[0]], old, atol=1e-5)
    tiny_model(**PLAINEST).save(tmp_path / "other.keras")
    with pytest.raises(ValueError, match="checksum of init_from"):
        ks.train(pairs, moved / "run", init_from=tmp_path / "other.keras", **options)


def test_spellings_of_several_words_are_split_into_characters():
    corpus = ks.read_table(INPUTS / "p2g_spaced_spellings.tsv")
    assert "word" in ks.inspect(corpus, preset="g2p")["target vocabulary"]
    assert "character" in ks.inspect(corpus.swap(), preset="g2p")["target vocabulary"]


def test_validation_targets_that_cannot_be_written_are_noticed():
    valid = ks.Corpus(["1", "2"], ["1", "2 x"])
    with pytest.warns(UserWarning, match=r"1 of the 2 validation targets \(line 2\).*'x'"):
        compiled().fit(FEW, validation_data=valid, epochs=0)


@pytest.mark.parametrize("target", [None, "ខ្ញុំ ស្រលាញ់ អ្នក ណាស់ ណា", "ຂ້ອຍ ຮັກ ເຈົ້າ ຫຼາຍ ໆ"])
def test_scripts_that_do_not_space_their_words_are_judged_by_chrf(target):
    corpus = ks.Corpus(animals(24).sources, [target] * 24) if target else INPUTS / "thai.tsv"
    assert ks.inspect(corpus)["training"].endswith("chrf")


def test_unspaced_targets_get_the_character_error_rate(monkeypatch):
    model = tiny_model(tokenizer=ks.CharacterTokenizer.train(["하나둘 onetwa"]), **PLAINEST)
    outputs = [("one", False), ("two", False)]
    monkeypatch.setattr(type(model.translator), "translate_with_cuts", lambda *_, **__: outputs)
    for options, rate in (
        ({}, 100 / 3),
        ({"tokenize": "char"}, 100 / 3),
        ({"tokenize": "none"}, 100),
    ):
        report = ks.evaluate(model, INPUTS / "unspaced_targets.tsv", **options)
        assert report["token_error_rate"] == pytest.approx(rate)


def test_messages_name_the_real_cause():
    with pytest.raises(ValueError, match="All 100 pairs .* have the same source"):
        ks.inspect(ks.Corpus(["a"] * 100, ["b"] * 100))
    tokenizers = (ks.WordTokenizer(["a"], normalization=form) for form in ("NFC", "NFD"))
    with pytest.raises(ValueError, match="normalization is NFD in model 2 and NFC in model 1"):
        ks.Ensemble([tiny_model(tokenizer=tokenizer, **PLAINEST) for tokenizer in tokenizers])


def test_an_evaluator_task_is_refused(monkeypatch, capsys):
    config = {"cluster": {"worker": ["localhost:1"]}, "task": {"type": "evaluator", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert main(["train", "pairs.tsv", "--out", "run"]) == 1
    assert "'evaluator', which would train alone" in capsys.readouterr().err


def test_a_signal_is_acknowledged_while_the_step_still_compiles(tmp_path, capfd):
    model, may_end, has_ended = compiled("sgd"), threading.Event(), threading.Event()
    model.jit_compile = True
    model.make_train_function()

    def compile_slowly(batch):
        os.kill(os.getpid(), signal.SIGTERM)
        may_end.wait(30)
        has_ended.set()

    model.train_function.graph = SimpleNamespace(get_concrete_function=lambda: compile_slowly)
    with pytest.raises(SystemExit, match="143"):
        model.fit(FEW, callbacks=[ks.Checkpoint(tmp_path)], verbose=0)
    assert not has_ended.is_set()
    may_end.set()
    assert "Stopping" in capfd.readouterr().err
