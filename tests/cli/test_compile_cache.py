"""XLA's disk cache: private, bounded, harmless if damaged, and found by a second run."""

import os
import stat

import pytest
from toys import python, tsv, verbs

from kseq2seq.tool.cli import compile_cache


@pytest.fixture
def opened(tmp_path, monkeypatch):
    def opened(flags=""):
        monkeypatch.setenv("TF_XLA_FLAGS", flags)
        return compile_cache.open_cache()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return opened


def test_only_whole_and_recent_entries_stay(opened, monkeypatch):
    folder = opened()
    assert f'directory="{folder}"' in os.environ["TF_XLA_FLAGS"]
    for age, name in enumerate(["damaged", "whole", "old"]):
        (folder / f"{name}.pb").write_text("0123456789")
        os.utime(folder / f"{name}.pb", (0, 1000 - age))
    compile_cache.seal(folder)
    (folder / "damaged.pb").write_text("0123456780")
    compile_cache.seal(folder)
    (folder / "unsealed.pb").write_text("")
    monkeypatch.setattr(compile_cache, "_MOST_BYTES", 25)
    assert opened() == folder
    assert {file.name.partition(".")[0] for file in folder.iterdir()} == {"whole"}


def test_the_folder_is_private_and_suits_the_flags_or_there_is_none(opened, monkeypatch):
    folder = opened()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    folder.parent.chmod(0o755)  # As the download of a web export leaves it.
    assert opened() == folder
    assert opened("--tf_xla_persistent_cache_directory=") is None
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    assert opened() != folder
    folder.parent.chmod(0o777)
    assert opened() is None
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert opened() is None


@pytest.mark.slow
def test_a_run_with_more_rows_compiles_nothing_and_a_damaged_entry_is_made_again(write, tmp_path):
    def entries_after(rows, out):
        flags = ["--units=8", "--embedding-dim=8", "--epochs=1", "--steps-per-epoch=800"]
        command = ["train", write("verbs.tsv", tsv(verbs(rows))), "--out", tmp_path / out, *flags]
        environment = {"TF_XLA_FLAGS": "", "XDG_CACHE_HOME": str(tmp_path / "my cache")}
        python("-m", "kseq2seq", *command, "--preset=words", "--metric=loss", env=environment)
        return {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.pb")}

    first = entries_after(200, "first")
    assert len(first) >= 2
    (damaged := min(first, key=os.path.getsize)).write_bytes(b"rubbish")
    second = entries_after(204, "second")
    assert second.pop(damaged) > first.pop(damaged)
    assert second == first
