"""Fine-tuning from a folder goes over that folder's pairs and corrections again."""

import re
import shutil

import pytest
from toys import verbs

import kseq2seq as ks

BRIEFLY = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 8, "metric": "loss"}


@pytest.fixture
def base(inflector_folder, tmp_path):
    folder = shutil.copytree(inflector_folder, tmp_path / "base")
    (folder / "corrections.tsv").write_text("mumen\tmamte\tV;PST\nlulen\told\tV;PST\n")
    return folder


def test_the_old_pairs_are_trained_on_and_a_new_pair_outranks_them(base, tmp_path, capsys):
    old = ks.load(base).training_pairs
    new = verbs(9, seed=7) + ks.Corpus([old.sources[0], "lulen\tPST;V"], ["mended", "new"])
    ks.train(new, out := tmp_path / "tuned", init_from=base, **BRIEFLY)
    said = capsys.readouterr().out
    assert f"The {len(old):,} other pairs of {base} are trained on again." in said
    assert re.search(r"earlier run's 20 validation pairs, .* was [\d.]+, and is now [\d.]+", said)
    sources = [*old.sources[:2], "mumen\tV;PST", "lulen\tV;PST"]
    assert ks.load(out).translate(sources) == ["mended", old.targets[1], "mamte", "new"]

    shutil.rmtree(base)  # The run has kept what it needs to resume.
    resumed = ks.train(new, out, init_from=base, verbose=0, **BRIEFLY)
    assert resumed.translate(sources[1]) == old.targets[1]


def test_replay_can_be_turned_off_and_needs_a_folder(base, tmp_path):
    new = verbs(30, seed=7)
    ks.train(new, out := tmp_path / "tuned", init_from=base, replay=False, verbose=0, **BRIEFLY)
    assert set(ks.read_table(out / "trained_on.jsonl")) <= set(new)
    with pytest.raises(ValueError, match="`replay` does not apply: it needs a training folder"):
        ks.train(new, tmp_path / "other", init_from=base / "model.keras", replay=True)
