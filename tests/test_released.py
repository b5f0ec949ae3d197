"""What a release promised: its files open, its runs resume, and its names still exist.

The files in format_1 to format_4 were written by the releases of those formats. Never
write them again.
"""

import base64
import csv
import hashlib
import json
import shutil
from functools import reduce

import pytest
from ai_edge_litert.interpreter import Interpreter
from released import (
    FORMAT_1,
    FORMAT_2,
    FORMAT_3,
    FORMAT_4,
    TRAIN_FLAGS,
    flags,
    script,
    signatures,
    subword_script,
)

import kseq2seq as ks
from kseq2seq.tool.cli import main
from kseq2seq.training.migrations import subwords_of_format_2

RESULTS = json.loads((FORMAT_1 / "results.json").read_text())
RESULTS_2 = json.loads((FORMAT_2 / "results.json").read_text("utf-8"))
RESULTS_3 = json.loads((FORMAT_3 / "results.json").read_text("utf-8"))
RESULTS_4 = json.loads((FORMAT_4 / "results.json").read_text("utf-8"))
SURFACE = json.loads((FORMAT_1 / "surface.json").read_text())


@pytest.mark.parametrize("name", RESULTS["models"])
def test_a_saved_model_opens_whole(name):
    model, saved = ks.load(FORMAT_1 / name), RESULTS["models"][name]
    scores = model.score(RESULTS["sources"], saved["outputs"])
    assert [score.log_prob for score in scores] == pytest.approx(saved["log_probs"], abs=1e-3)
    assert model.translate(RESULTS["sources"]) == saved["outputs"]
    assert [weight.trainable for weight in model.weights] == saved["trainable"]


def test_a_stopped_script_resumes_with_the_same_dropout(tmp_path, capsys):
    history = script(shutil.copytree(FORMAT_1 / "stopped_script", tmp_path / "run"))
    assert "at epoch 2, step 3" in capsys.readouterr().err
    for name in ("loss", "val_loss"):
        assert history[name] == pytest.approx(RESULTS["stopped_script"][name], rel=1e-4)


@pytest.mark.parametrize("name", RESULTS_2["models"])
def test_a_model_of_format_2_opens_whole(name):
    model, saved = ks.load(FORMAT_2 / name), RESULTS_2["models"][name]
    scores = model.score(saved["sources"], saved["outputs"])
    assert [score.log_prob for score in scores] == pytest.approx(saved["log_probs"], abs=1e-3)
    assert model.translate(saved["sources"], fast=True) == saved["fast"]
    assert model.has_trained_on(saved["sources"]) == saved["trained_on"]


def test_a_stopped_script_of_format_2_keeps_its_split_and_its_subwords(tmp_path, capsys):
    folder = shutil.copytree(FORMAT_2 / "stopped_script", tmp_path / "run")
    with pytest.raises(ValueError, match="To resume it, train its tokenizer with"):
        subword_script(folder)
    history = subword_script(folder, train=subwords_of_format_2)
    assert "at epoch 1, step 3" in capsys.readouterr().err
    for name in ("loss", "val_loss"):
        assert history[name] == pytest.approx(RESULTS_2["stopped_script"][name], rel=1e-3)


@pytest.mark.parametrize(
    ("folder", "arguments", "position"),
    [
        (FORMAT_1 / "stopped_command", ["pairs.tsv"], "epoch 2, step 3"),
        (FORMAT_2 / "stopped_words", ["verbs.tsv", "--features=1", "--preset=words"], "epoch 2"),
        (FORMAT_2 / "stopped_early", ["sentences.tsv"], "epoch 1, step 3"),
    ],
    ids=["format 1", "made-up pairs", "before its first model"],
)
def test_a_stopped_train_command_resumes(
    folder, arguments, position, tmp_path, capsys, monkeypatch
):
    out = shutil.copytree(folder, tmp_path / "run")
    monkeypatch.chdir(folder.parent)
    assert main(["train", *arguments, *TRAIN_FLAGS, "--out", str(out)]) == 0
    assert f"at {position}" in capsys.readouterr().err
    with open(out / "history.csv") as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    assert losses == pytest.approx((RESULTS | RESULTS_2)[folder.name], rel=1e-3)


@pytest.mark.parametrize("name", RESULTS_3["models"])
def test_a_model_of_format_3_opens_whole(name):
    """The folder has a backward model, a word list and corrections. The file has a user's rule."""
    model, saved = ks.load(FORMAT_3 / name), RESULTS_3["models"][name]
    assert model.translate(saved["sources"]) == saved["outputs"]
    own = [best for [best] in model.search(saved["sources"], memory=False)]
    assert [best.text for best in own] == saved["own"]
    assert [best.score for best in own] == pytest.approx(saved["scores"], abs=1e-3)
    scores = model.score(saved["sources"], saved["outputs"])
    assert [score.log_prob for score in scores] == pytest.approx(saved["log_probs"], abs=1e-3)
    assert model.has_trained_on(saved["sources"]) == saved["trained_on"]


def test_a_file_of_format_3_has_neither_the_beam_nor_the_score_of_its_folders_word_list():
    folder = FORMAT_3 / "several_models"
    whole, alone = (ks.load(path).translator.tuning for path in (folder, folder / "model.keras"))
    assert (whole.search_defaults["beam_size"], whole.scores["models"]) == (16, 2)
    assert (alone.search_defaults, alone.scores) == ({"beam_size": 8}, None)


def test_a_run_of_format_3_resumes_in_a_later_stage(tmp_path, capsys, monkeypatch):
    out = shutil.copytree(FORMAT_3 / "stopped_in_stage", tmp_path / "run")
    with pytest.warns(UserWarning, match="is unfinished, so its first model answers"):
        ks.load(out)
    monkeypatch.chdir(FORMAT_3)
    assert main(["train", "spellings.tsv", "--target-text=words.txt", "--out", str(out)]) == 0
    assert "with-text-2 at epoch 1, step 3" in capsys.readouterr().err
    with open(out / "stages" / "with-text-2" / "history.csv") as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    assert losses == pytest.approx(RESULTS_3["stopped_in_stage"], rel=1e-3)
    finished = RESULTS_3["models"]["several_models"]
    assert ks.load(out).translate(finished["sources"], memory=False) == finished["own"]


@pytest.mark.parametrize("name", RESULTS_4["models"])
def test_a_model_of_format_4_opens_whole(name):
    """The folder has a backward model, a calibration and a correction."""
    model, saved = ks.load(FORMAT_4 / name), RESULTS_4["models"][name]
    assert model.translate(saved["sources"], verbose=False) == saved["outputs"]
    own = [best for [best] in model.search(saved["sources"], memory=False)]
    assert [best.text for best in own] == saved["own"]
    assert [best.score for best in own] == pytest.approx(saved["scores"], abs=1e-3)
    assert [best.confidence for best in own] == pytest.approx(saved["confidences"], abs=1e-3)
    assert model.has_trained_on(saved["sources"]) == saved["trained_on"]


def test_a_run_of_format_4_resumes(tmp_path, capsys, monkeypatch):
    out = shutil.copytree(FORMAT_4 / "stopped_words", tmp_path / "run")
    monkeypatch.chdir(FORMAT_4)
    assert main(["train", "verbs.tsv", "--out", str(out)]) == 0
    assert "at epoch 2, step 3" in capsys.readouterr().err
    with open(out / "history.csv") as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    assert losses == pytest.approx(RESULTS_4["stopped_words"], rel=1e-3)


@pytest.mark.parametrize("name", ["filled.csv", "filled.xlsx"])
def test_the_marks_of_format_4_are_still_marks(name):
    """Of the seven rows, a person wrote the first three."""
    assert ks.read_table(FORMAT_4 / name).lines == [2, 3, 4]


def test_every_documented_name_exists():
    """`presets.Settings` was named only as the list of `train`'s flags, which are checked below."""
    for path in SURFACE["names"].keys() - {"kseq2seq.presets.Settings"}:
        assert reduce(getattr, path.split(".")[1:], ks), path


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_every_flag_and_choice_exists(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    now = flags(capsys.readouterr().out)
    for flag, choices in SURFACE["commands"][command].items():
        assert set(choices) <= set(now[flag]), flag


def test_every_export_signature_exists(subwords_export, tmp_path):
    model, lite = ks.load(FORMAT_1 / "subwords.keras"), SURFACE["litert"]
    assert signatures(subwords_export).items() >= SURFACE["saved_model"].items()
    model.export(tmp_path / "lite", "litert")
    assert {path.name for path in (tmp_path / "lite").iterdir()} >= set(lite["files"])
    found = Interpreter(str(tmp_path / "lite" / "model.tflite")).get_signature_list()
    assert found.items() >= lite["signatures"].items()


@pytest.mark.parametrize(
    ("train", "options", "digest"),
    [
        (ks.SubwordTokenizer.train, {}, "aeb6811bc7856984"),
        (ks.SubwordTokenizer.train, {"placeholders": True}, "0fd03cb093f7af73"),
        (subwords_of_format_2, {}, "29afc240840529d7"),
        (subwords_of_format_2, {"placeholders": True}, "c21d53ca8b4266af"),
    ],
)
def test_subwords_are_trained_to_the_same_bytes(train, options, digest):
    """A stopped script trains its tokenizer again, and the checkpoint compares the two.

    Each digest is that of the model which the release of format 3 trained.
    """
    corpus = ks.read_table(FORMAT_2 / "sentences.tsv")
    config = train(corpus.sources + corpus.targets, **options).get_config()
    assert hashlib.sha256(base64.b64decode(config["model"])).hexdigest().startswith(digest)
