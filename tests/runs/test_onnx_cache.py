"""The commands answer through a folder's ONNX graphs as Keras would, never through stale ones."""

import re
import shutil

import pytest
from released import FORMAT_2, FORMAT_3, FORMAT_4
from toys import PLAINEST_SETTINGS, animals, assert_alike, python, verbs

import kseq2seq as ks
from kseq2seq.engines.keras_engine import KerasEngine
from kseq2seq.engines.portable_engine import PortableEngine
from kseq2seq.folder import RunFolder
from kseq2seq.tool.runs import onnx_cache
from kseq2seq.tool.runs.opening import translator_of

SOURCES = ["gehen\tV;PST", "", "Ølaben\tPST;X", "laben", *verbs(12, seed=3).sources]


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    """A folder of an earlier release, whose first use has made the cache."""
    folder = shutil.copytree(FORMAT_4 / "two_models", tmp_path_factory.mktemp("cached") / "run")
    assert isinstance(translator_of(folder, {}).engine, PortableEngine)
    return folder


@pytest.fixture
def folder(cached, tmp_path):
    return shutil.copytree(cached, tmp_path / "run")


def test_it_finds_what_keras_finds(cached):
    portable, model = translator_of(cached, {}), ks.load(cached)
    for options in ({"n_best": 3}, {"beam_size": 1, "max_length": 4}):
        found, expected = (
            each.search(SOURCES, return_attention=True, verbose=False, **options)
            for each in (portable, model)
        )
        assert_alike(found, expected)
    assert found[-1][0].attention == pytest.approx(expected[-1][0].attention, abs=1e-4)
    assert portable.notices(SOURCES) == model.notices(SOURCES)
    assert portable.translate("gehen\tV;PST") == "ging"
    assert translator_of(cached / "model.keras", {}).translate("gehen\tV;PST") == "gehte"


@pytest.mark.slow
@pytest.mark.parametrize("old", [FORMAT_2 / "stopped_words", FORMAT_3 / "several_models"])
@pytest.mark.filterwarnings("ignore:The run in")
def test_it_stands_in_for_a_folder_of_any_format(old, tmp_path):
    folder = shutil.copytree(old, tmp_path / "run")
    portable, model = translator_of(folder, {}), ks.load(folder)
    sources = RunFolder(folder).validation_pairs().sources
    assert isinstance(portable.engine, PortableEngine)
    assert_alike(*(each.search(sources, verbose=False) for each in (portable, model)))
    assert portable.has_trained_on(sources) == model.has_trained_on(sources)


@pytest.mark.parametrize(
    "command", ["translate run in.txt", "fill run in.tsv --out out.tsv", "evaluate run pairs.tsv"]
)
def test_a_command_imports_no_tensorflow_and_writes_nothing_at_home(command, folder, write):
    write("in.txt", "laben\tV;PST\n"), write("in.tsv", "laben\t\tV;PST\nloben\tlobt\tV;PRS\n")
    write("pairs.tsv", "laben\tlabte\tV;PST\nloben\tlobt\tV;PRS\n")
    (home := folder.parent / "home").mkdir()
    options = {"cwd": folder.parent, "env": {"HOME": str(home), "ORT_DISABLE_TELEMETRY": ""}}
    done = python("-X", "importtime", "-m", "kseq2seq", *command.split(), **options)
    imported = re.findall(r"(?m)\| +(\w+)$", done.stderr)
    assert "onnxruntime" in imported
    assert not {"tensorflow", "keras", "matplotlib"} & set(imported)
    assert not list(home.iterdir())


def test_an_option_that_needs_keras_gets_it(cached, monkeypatch, trained):
    monkeypatch.setattr("kseq2seq.tool.runs.loading.load", lambda _: trained)
    assert isinstance(translator_of(cached, {"banned": ["x"]}).engine, KerasEngine)


@pytest.mark.parametrize("name", ["weights.bin", "step.onnx", "text.json", "checksums.json"])
def test_a_damaged_or_incomplete_cache_is_not_used(name, folder):
    file = RunFolder(folder).onnx_cache / name
    file.write_bytes(file.read_bytes()[:-2] + b"??")
    assert onnx_cache.read_cache(RunFolder(folder)) is None
    file.unlink()
    assert onnx_cache.read_cache(RunFolder(folder)) is None


def test_another_model_gets_a_new_cache(folder, trained_file):
    shutil.copy(trained_file, folder / "model.keras")
    translator = translator_of(folder / "model.keras", {})
    assert isinstance(translator.engine, PortableEngine)
    assert translator.translate("1 2 3") == "3 2 1"


@pytest.mark.parametrize("error", [PermissionError(13, "Read-only"), ValueError("ONNX lacks it")])
def test_without_a_cache_keras_translates(error, trained, trained_file, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    shutil.copy(trained_file, tmp_path)
    monkeypatch.setattr("kseq2seq.tool.runs.loading.load", lambda _: trained)
    monkeypatch.setattr("kseq2seq.export.exporter.write_onnx_cache", fail)
    with pytest.warns(UserWarning, match="Keras will translate"):
        assert translator_of(tmp_path, {}).translate("1 2 3") == "3 2 1"
    assert [file.name for file in tmp_path.iterdir()] == ["model.keras"]


def test_a_fast_search_adds_a_step_in_eight_bits(namer_file, namer, tmp_path, monkeypatch):
    monkeypatch.setattr("kseq2seq.export.fast_step._SMALLEST_MATRIX", 0)
    monkeypatch.setattr("kseq2seq.tool.runs.loading.load", lambda _: namer)
    shutil.copy(namer_file, tmp_path)
    portable = translator_of(tmp_path, {"fast": True})
    assert b"MatMulIntegerToFloat" in (tmp_path / "onnx_cache" / "fast_step.onnx").read_bytes()
    assert len(portable.engine.fast_bans.token_ids) < namer.target_tokenizer.vocabulary_size * 0.8
    texts = [*animals(40, seed=5).sources, "the Kim sees the 고양이.", "", "the " * 20]
    together, alone = (
        portable.search(texts, fast=True, batch_size=size, verbose=False) for size in (64, 1)
    )
    assert_alike(together, alone)
    assert [best.text for [best] in together[:41]] == namer.translate(texts[:41])
    assert portable.translate(texts, verbose=False) == namer.translate(texts, verbose=False)


def test_train_leaves_the_cache(tmp_path, last_steps):
    briefly = {"epochs": 1, "steps_per_epoch": 2, "metric": "loss", "verbose": 0}
    ks.train(verbs(30), tmp_path, **PLAINEST_SETTINGS, **briefly)
    assert onnx_cache.read_cache(RunFolder(tmp_path))
