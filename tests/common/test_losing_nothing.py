"""Whatever goes wrong while writing, the files that were there stay whole."""

import contextlib
import os
import resource
import signal

import pytest
from released import FORMAT_1
from toys import FEW, PLAINEST, PLAINEST_FLAGS, compiled, tiny_model, tsv

import kseq2seq as ks
from kseq2seq.common.writing import OutputKind, replacing
from kseq2seq.export.exporter import FORMATS
from kseq2seq.tool.cli import main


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
        pytest.param(
            "serving/saved_model.pb",
            lambda model, path: model.export(path.parent),
            marks=pytest.mark.slow,
        ),
        ("lite/text.json", lambda model, path: model.export(path.parent, "litert")),
    ],
    ids=["save", "ensemble", "saved model", "litert"],
)
def test_a_full_disk_leaves_the_old_files_whole(name, save, tmp_path, capfd):
    model, path = tiny_model(**PLAINEST), tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(old := b'"length_slack": A text is longer than the limit of 1024 tokens')
    with (
        capfd.disabled(),
        full_disk(3000),
        pytest.raises(OSError, match="Cannot write .* is whole"),
    ):
        save(model, path)
    assert contents(tmp_path) == {path: old}


FOLDER = OutputKind("a folder", b"ours", ("mark", "data", "optional"))


def write_folder(path, **files):
    with replacing(path, FOLDER) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)


def test_an_earlier_folder_is_replaced_and_keeps_the_users_other_files(write, tmp_path):
    write("notes.txt", "mine")
    write_folder(tmp_path, mark="ours 1", data="old", optional="old")
    write_folder(tmp_path, mark="ours 2", data="new")
    with pytest.raises(KeyError), replacing(tmp_path / "failed", FOLDER):
        raise KeyError
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"notes.txt": "mine", "mark": "ours 2", "data": "new"}


def test_a_new_folder_appears_whole_and_a_mark_arrives_last(tmp_path, monkeypatch):
    with replacing(version := tmp_path / "serving" / "1", FOLDER) as scratch:
        (scratch / "mark").write_text("ours")
        assert not version.exists()
    arrivals, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda a, b: arrivals.append(b.name) or replace(a, b))
    write_folder(version, mark="ours", data="new", optional="new")
    assert arrivals[-1] == "mark"


def test_two_writers_do_not_meet_and_only_an_abandoned_scratch_is_removed(tmp_path):
    (abandoned := tmp_path / ".partial-killed").mkdir()
    os.utime(abandoned, (0, 0))
    with replacing(path := tmp_path / "file") as slow, slow.open("w") as file:
        file.write("first half, ")
        with replacing(path) as quick:
            quick.write_text("quick")
        assert path.read_text() == "quick"
        file.write("second half")
    assert contents(tmp_path) == {path: b"first half, second half"}
    assert not abandoned.exists()


@pytest.mark.parametrize(("name", "zipped"), [("model.keras", True), ("unzipped", False)])
def test_saving_again_through_a_link_keeps_the_link_and_the_permissions(name, zipped, tmp_path):
    tiny_model(**PLAINEST).save(tmp_path / name, zipped=zipped)
    for file in contents(tmp_path):
        file.chmod(0o600)
    (link := tmp_path / f"link-{name}").symlink_to(name)
    tiny_model(**PLAINEST, seed=7).save(link, zipped=zipped)
    assert (link.is_symlink(), ks.load(tmp_path / name).seed) == (True, 7)
    assert {file.stat().st_mode & 0o777 for file in contents(tmp_path)} == {0o600}


@pytest.mark.parametrize(
    ("format", "name"), [(format, name) for format, kind in FORMATS.items() for name in kind.files]
)
def test_an_export_replaces_none_of_the_users_files(format, name, trained, write, tmp_path):
    mine = write(name, "mine")
    with pytest.raises(ValueError, match=f"would replace its {name}"):
        trained.export(tmp_path, format)
    assert contents(tmp_path) == {mine: b"mine"}


def test_an_unzipped_model_replaces_none_of_the_users_files(trained, write, tmp_path):
    write("config.json", "{}")
    with pytest.raises(ValueError, match="would replace its config.json"):
        trained.save(tmp_path, zipped=False)


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.jsonl", "a.html"])
def test_evaluate_replaces_only_its_own_earlier_output(name, trained, write):
    mine = write(name, "source,reference,output\n" + tsv(FEW))
    option = {"report" if name == "a.html" else "outputs": mine}
    with pytest.raises(ValueError, match=f"{name} is not a .* would replace it"):
        ks.evaluate(trained, FEW[:2], **option)
    assert mine.read_text().endswith(tsv(FEW))
    mine.unlink()
    for word in ("first", "second"):
        ks.evaluate(trained, ks.Corpus(["1"], [word]), **option)
    assert "second" in mine.read_text("utf-8")


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf"])
def test_plot_replaces_only_its_own_earlier_picture(name, run, trained, write, monkeypatch):
    monkeypatch.setattr("kseq2seq.tool.runs.loading.load", lambda _: trained)
    command = "plot", "model.keras", "1", "--out", (mine := write(name, "mine"))
    assert "would replace it" in run(*command, status=1)
    mine.unlink()
    assert run(*command) == run(*command) == "1\n"


def test_an_address_does_not_become_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for action in (tiny_model(**PLAINEST).export, ks.Checkpoint, lambda out: ks.train(FEW, out)):
        with pytest.raises(ValueError, match="gs://bucket/run.*local folder"):
            action("gs://bucket/run")
    assert not list(tmp_path.iterdir())


def test_a_truncated_best_model_of_a_finished_run_is_named(tmp_path):
    model = compiled("sgd", eager=True)
    model.fit(FEW, callbacks=[ks.Checkpoint(tmp_path)], verbose=0)
    (tmp_path / "model.keras").write_bytes((FORMAT_1 / "subwords.keras").read_bytes()[:999])
    with pytest.raises(ValueError, match=r"model\.keras is truncated"):
        model.fit(FEW, callbacks=[ks.Checkpoint(tmp_path)], verbose=0)
