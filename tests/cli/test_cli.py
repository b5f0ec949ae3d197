import csv
import json
import os
import random
import re
import subprocess
import sys
import time

import pytest
from toys import FEW, PLAINEST_FLAGS, assert_same_weights, numbers, python, tsv

import kseq2seq as ks
from kseq2seq.common import native_log
from kseq2seq.common.native_log import without_idle_lines
from kseq2seq.tool.cli import main

COMMAND = [sys.executable, "-m", "kseq2seq"]


def test_the_train_command_with_its_defaults_and_xla_says_nothing_but_its_own(write, tmp_path):
    pairs = write("pairs.tsv", tsv(numbers(60)))
    long_enough = ["--epochs=3", "--steps-per-epoch=170", "--units=16", "--embedding-dim=16"]
    done = python(*COMMAND[1:], "train", pairs, "--out", tmp_path / "run", *long_enough)
    with open(tmp_path / "run" / "history.csv") as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    assert losses[2] < losses[1] < losses[0]
    assert "Compiling the training step" in done.stderr
    assert not re.search(r"(?m)^[IWE]\d{4} |WARNING|Warning|LOG", done.stderr), done.stderr


def test_train_from_a_file_then_again_then_fine_tune(run, write, tmp_path):
    pairs, out = write("pairs.tsv", tsv(numbers(60)) + "empty\t\n"), tmp_path / "run"
    command = ["train", pairs, "--out", out, "--epochs", "2", "--lowercase", *PLAINEST_FLAGS]
    assert run(*command) == f"{out}/model.keras\n"
    files = {path.name: path.stat().st_mtime_ns for path in out.iterdir()}
    assert files.keys() >= {"model.keras", "settings.json", "history.csv", "curves.png"}
    settings = json.loads((out / "settings.json").read_text())
    assert settings.items() >= {"units": 8, "lowercase": True, "preset": "sequence"}.items()
    assert f"val_{settings['metric']}" in (out / "history.csv").read_text()
    assert len(ks.read_table(out / "valid.jsonl")) == 6

    run(*command)
    assert {path.name: path.stat().st_mtime_ns for path in out.iterdir()} == files
    assert "seed was 0 and is now 1" in run(*command, "--seed", "1", status=1)

    tune = ["train", pairs, "--valid", pairs, "--out", tmp_path / "tuned", "--init-from", out]
    assert "--units does not apply" in run(*tune, *PLAINEST_FLAGS, status=1)
    run(
        *tune,
        "--epochs",
        "1",
        "--learning-rate",
        "1e-7",
        "--metric",
        "loss",
        "--max-training-length=99",
    )
    assert ks.load(tmp_path / "tuned").max_training_length == 99
    assert_same_weights(ks.load(out), ks.load(tmp_path / "tuned"), 1e-1)


@pytest.mark.parametrize(
    ("preset", "target", "expected"),
    [
        ("translation", "a sentence of five words", "bleu"),
        ("translation", "word", "chrf"),
        ("translation", "다섯 낱말로 된 문장 입니다", "chrf"),
        ("translation-best", "word", "chrf"),
        ("dialogue", "a sentence of five words", "chrf"),
        ("g2p", "K AE T", "sequence_error_rate"),
    ],
)
def test_the_metric_suits_the_targets(preset, target, expected):
    corpus = ks.Corpus(FEW.sources, [target] * len(FEW))
    assert ks.inspect(corpus, preset=preset)["training"].endswith(expected)


def test_inspect(run, write):
    rows = tsv(numbers(200).select(range(3))) + "1\t\n" + "7 " * 300 + "\t7\n" + "a\tb\n" * 200
    pairs = write("pairs.tsv", "Q\tA\n" + rows)
    report = " ".join(run("inspect", pairs, "--valid", write("valid.tsv", "z\tz\na\tc\n")).split())
    for fact in (
        "with a header, columns 'Q' and 'A'",
        "pairs 205",
        "empty pairs 1 (line 5)",
        "tokens) 1 (line 6)",
        "repeated pairs 199",
        "in training) 1 (line 2)",
    ):
        assert fact in report


@pytest.mark.usefixtures("users_defaults")
def test_translate_evaluate_score_and_plot(
    run, write, trained, trained_file, tmp_path, monkeypatch
):
    texts = write("texts", "1 2 3\n\n4\r5\n")
    assert run("translate", trained_file.parent, "--beam-size", "2", texts) == "3 2 1\n\n5 4\n"
    monkeypatch.setattr(
        "kseq2seq.tool.runs.loading.load", lambda _: trained
    )  # It keeps its graphs.
    lines = run("translate", trained_file, texts, "--n-best", "2").splitlines()
    assert [len(json.loads(line)["hypotheses"]) for line in lines] == [2, 1, 2]

    sides = write("a", "\n".join(FEW.sources)), write("b", "\n".join(FEW.targets))
    report = json.loads(run("evaluate", trained_file, *sides, "--json"))
    sources, references = FEW.references()
    assert report["bleu"] == ks.metrics.bleu(trained.translate(sources), references).score
    assert report["perplexity"] == pytest.approx(trained.evaluate(FEW, verbose=0)[1], rel=1e-4)
    assert "tok:char" in run("evaluate", trained_file, *sides, "--tokenize", "char")
    scores = [*map(float, run("score", trained_file, *sides).split())]
    assert scores == pytest.approx(
        [s.log_prob for s in trained.score(FEW.sources, FEW.targets)], abs=1e-3
    )

    assert run("plot", trained_file, "1 2", "--out", tmp_path / "plot.png") == "2 1\n"
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_several_models_and_a_glossary(run, write, trained, trained_file):
    models, texts = [trained_file, trained_file.parent], write("texts", "1 2 3\n")
    wording = ["--prefixes", "7", "--required", "8", "--required", "9", "--banned", "2"]
    words = run("translate", *models, *wording, texts).split()
    assert words[0] == "7"
    assert {"2", "8", "9"} & set(words) == {"8", "9"}
    sides = texts, write("targets", "3 2 1\n")
    expected = trained.score(["1 2 3"], ["3 2 1"])[0].log_prob
    assert float(run("score", *models, *sides)) == pytest.approx(expected, abs=1e-3)


def test_a_mistake_gives_one_message(run, write, trained_file, tmp_path):
    pairs = write("pairs.tsv", tsv(FEW))
    for arguments, message in [
        (["train", "nowhere.tsv", "--out", tmp_path], "Cannot read nowhere.tsv"),
        (["train", pairs, "--out", tmp_path, "--epochs", "0"], "--epochs must be"),
        (["train", pairs, "--out", pairs, *PLAINEST_FLAGS], "Cannot make the folder"),
        (["train", write("one.tsv", "a\tb\n"), "--out", tmp_path], "at least two"),
        (["inspect", pairs, pairs, "--columns", "0,1"], "--columns does not apply"),
        (["inspect", write("k.tsv", "가\t나\n", "cp949")], "--encoding"),
        (["translate", pairs], "not a .keras model"),
        (["translate", trained_file, pairs, "--beam-size", "0"], "--beam-size must be"),
        (["translate", trained_file, write("long", "1\n" + "1 " * 2000)], "line 2: a sentence"),
        (["plot", trained_file, "", "--out", tmp_path / "a.png"], "blank"),
        (["export", trained_file, pairs], "Cannot make the folder"),
    ]:
        said = run(*arguments, status=1)
        assert message in said.splitlines()[-1]
        assert said.count("error:") == 1


def test_translate_answers_each_line_at_once_and_is_quiet_when_its_pipe_closes(trained_file):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "translate", trained_file], **pipes, bufsize=0) as child:
        for line, answer in [(b"1 2\n", b"2 1\n"), (b"\n", b"\n")]:
            child.stdin.write(line)
            assert child.stdout.readline() == answer
        child.stdout.close()
        child.stdin.write(b"3 4\n")
        assert child.stderr.read() == b""
    assert child.returncode == 141


@pytest.mark.slow
def test_twenty_kills_change_nothing(write, tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")  # They change the rounding, and `python` runs without them.
    pairs = write("pairs.tsv", tsv(numbers(6000)))
    train = ["train", pairs, "--epochs", "12", "--every-minutes", "0", *PLAINEST_FLAGS, "--out"]
    python(*COMMAND[1:], *train, tmp_path / "alone")
    state, draw = tmp_path / "killed" / "checkpoint.npz", random.Random(0)
    for _ in range(20):
        with subprocess.Popen([*COMMAND, *train, state.parent], stderr=subprocess.DEVNULL) as child:
            started = time.time()
            while child.poll() is None and not (
                state.exists() and state.stat().st_mtime > started and state.stat().st_size > 9999
            ):
                time.sleep(0.02)
            time.sleep(draw.uniform(0, 0.4))  # Twenty of these are well under the run's length.
            child.kill()
        assert child.returncode == -9
    python(*COMMAND[1:], *train, state.parent)
    assert_same_weights(ks.load(tmp_path / "alone"), ks.load(state.parent))
    histories = [(tmp_path / run / "history.csv").read_text() for run in ("alone", "killed")]
    assert histories[0] == histories[1]


def test_translate_names_the_lines_with_unseen_tokens(write, trained, capsys, monkeypatch):
    monkeypatch.setattr("kseq2seq.tool.runs.loading.load", lambda _: trained)
    assert main(["translate", "model.keras", str(write("texts", "1\n2 x\n"))]) == 0
    assert "never seen 'x' (line 2)" in capsys.readouterr().err


def test_the_explanation_of_an_abort_is_not_swallowed():
    script = f"""
import os, runpy
with runpy.run_path({native_log.__file__!r})["without_idle_lines"]():
    os.write(2, b"This CPU has no AVX.")
    os.abort()
"""
    assert python("-c", script, check=False).stderr == "This CPU has no AVX."


@pytest.mark.slow
def test_ctrl_c_ends_the_command_without_waiting_for_xla(write, tmp_path):
    """The stand-in for XLA never returns, so an orderly exit would never end."""
    script = """
import os, signal, threading, kseq2seq.tool.cli, kseq2seq.training.precompile as module
def compile_for_ever(*_):
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
class Pool(module.ThreadPoolExecutor):
    def submit(self, *_):
        return super().submit(compile_for_ever)
module.ThreadPoolExecutor = Pool
kseq2seq.tool.cli.main()
"""
    train = ["train", write("a.tsv", tsv(FEW)), "--out", tmp_path / "run", *PLAINEST_FLAGS]
    done = python(
        "-c", script, *train, "--steps-per-epoch=999", "--epochs=9", check=False, timeout=300
    )
    assert done.returncode == 130


@pytest.mark.slow
def test_a_script_that_loads_a_model_shares_one_heap_and_logs_no_idle_line(trained_file):
    script = f"""
import ctypes, kseq2seq as ks
ks.load({str(trained_file)!r}).translate("1 2")
ctypes.CDLL(None).malloc_stats()
"""
    before, after = python("-c", script).stderr.split("Arena 0:")
    assert (before, after.count("Arena") <= 2) == ("", True)


@pytest.mark.parametrize(
    ("logged", "shown"),
    [("failed call to cuInit: UNKNOWN ERROR (303)", False), ("Skipping GPU", True)],
)
def test_tensorflows_own_messages_reach_the_user(logged, shown, monkeypatch, capfd):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    with without_idle_lines():
        os.write(2, logged.encode())
    os.write(2, b"A native crash")
    assert capfd.readouterr().err == logged * shown + "A native crash"
