"""Whatever goes wrong while writing, the files that were there stay whole."""

import contextlib
import resource
import signal

import pytest
from released import FORMAT_1
from toys import FEW, PLAINEST, PLAINEST_FLAGS, compiled, tiny_model, tsv

import kseq2seq as ks
from kseq2seq.cli import main
from kseq2seq.storage import replacing


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def full_disk(size):
    """No file can grow beyond this many bytes."""
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", ["valid.jsonl", "settings.json", "history.csv", "curves.png"])
def test_train_refuses_a_folder_whose_files_it_would_replace(name, write, tmp_path, capsys):
    pairs, _ = write("pairs.tsv", tsv(FEW)), write(name, "mine")
    before = contents(tmp_path)
    assert main(["train", str(pairs), f"--out={tmp_path}", *PLAINEST_FLAGS]) == 1
    assert f"would replace its {name}" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("model.keras", lambda model, path: model.save(path)),
        ("model.keras", lambda model, path: ks.Ensemble([model]).save(path)),
        ("serving/variables/variables.index", lambda model, path: model.export(path.parents[1])),
        ("lite/model.tflite", lambda model, path: model.export(path.parent, "litert")),
    ],
    ids=["save", "ensemble", "saved model", "litert"],
)
def test_a_full_disk_leaves_the_old_files_whole(name, save, tmp_path, capfd):
    model, path = tiny_model(**PLAINEST), tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("old")
    with (
        capfd.disabled(),
        full_disk(3000),
        pytest.raises(OSError, match="Cannot write .* is whole"),
    ):
        save(model, path)
    assert contents(tmp_path) == {path: b"old"}


def test_replacing_keeps_other_files_and_links_and_leaves_no_empty_folder(write, tmp_path):
    write("notes.txt", "mine"), write("a", "old"), (tmp_path / "link").symlink_to("a")
    with replacing(tmp_path, is_folder=True) as scratch:
        (scratch / "b").write_text("new")
    with replacing(tmp_path / "link") as scratch:
        scratch.write_text("through")
    with pytest.raises(KeyError), replacing(tmp_path / "failed", is_folder=True):
        raise KeyError
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"notes.txt": "mine", "a": "through", "link": "through", "b": "new"}


def test_an_address_does_not_become_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for action in (tiny_model(**PLAINEST).export, ks.Checkpoint, lambda out: ks.train(FEW, out)):
        with pytest.raises(ValueError, match="gs://bucket/run.*local folder"):
            action("gs://bucket/run")
    assert not list(tmp_path.iterdir())


def test_a_truncated_best_model_of_a_finished_run_is_named(tmp_path):
    model = compiled("sgd")
    model.fit(FEW, callbacks=[ks.Checkpoint(tmp_path)], verbose=0)
    (tmp_path / "model.keras").write_bytes((FORMAT_1 / "subwords.keras").read_bytes()[:999])
    with pytest.raises(ValueError, match=r"model\.keras is truncated"):
        model.fit(FEW, callbacks=[ks.Checkpoint(tmp_path)], verbose=0)
