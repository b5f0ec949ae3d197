import gzip
import json
import tracemalloc

import numpy as np
import pytest
from toys import (
    FEW,
    PLAINEST,
    PLAINEST_FLAGS,
    assert_same_weights,
    compiled,
    numbers,
    tiny_model,
    tsv,
)

import kseq2seq as ks
from kseq2seq.data import spool
from kseq2seq.tool.cli import main


@pytest.fixture(autouse=True)
def _small_chunks_on_disk(monkeypatch):
    monkeypatch.setattr("kseq2seq.tool.documents.shards._CHUNK_SIZE", 7)
    monkeypatch.setattr(spool, "_MEMORY", 16)


@pytest.fixture
def shards(write):
    first, second = tsv(FEW.select(range(10))), tsv(FEW.select(range(10, 24)))
    return [write("a.tsv", "Q\tA\n" + first), write("b.tsv.gz", gzip.compress(second.encode()))]


def test_a_stream_holds_what_the_readers_read(shards, write):
    assert list(ks.stream_table(shards)) == list(FEW)
    assert list(ks.stream_table(shards).swap()) == list(FEW.swap())
    sides = write("a", "x\n\n\ny\n\n"), write("b", "1\n\n2\n3")
    assert list(ks.stream_parallel(*sides)) == list(ks.read_parallel(*sides))
    assert len(ks.stream_parallel([sides[0]] * 2, [sides[1]] * 2)) == 8


def test_faults_name_their_shard_and_line(shards, write):
    with pytest.raises(ValueError, match="Cannot read nowhere"):
        ks.stream_table([*shards, "nowhere"])
    with pytest.raises(ValueError, match="2 `source_path` and 1 `target_path`"):
        ks.stream_parallel(shards, shards[:1])
    with pytest.raises(ValueError, match="has 20 lines and .* has 21"):
        list(ks.stream_parallel(write("a", "x\n" * 20), write("b", "y\n" * 21)))
    with pytest.raises(ValueError, match=r"c\.tsv, line 25: 3 cells"):
        list(ks.stream_table([*shards, write("c.tsv", tsv(FEW) + "a\tb\tc")]))
    gaps = write("d.tsv", "1\t\n" + tsv(FEW) + "2\t\n")
    with pytest.warns(UserWarning, match=r"d\.tsv.*2 with an empty side \(lines 1, 26\)"):
        tiny_model().dataset(ks.stream_table([*shards, gaps]))
    with pytest.raises(ValueError, match="`validation_split`"):
        compiled().fit(ks.stream_table(shards), validation_split=0.1)


def test_a_sample_is_even_and_can_be_held_out(write):
    pairs = ks.stream_table(write("a.tsv", "".join(f"s{n}\t{n}\n" for n in range(20))))
    samples = [pairs.sample(5, seed=seed) for seed in range(400)]
    counts = np.bincount([int(target) for sample in samples for target in sample.targets])
    assert np.abs(counts - 100).max() < 30
    assert sorted([*pairs.without(samples[0]), *samples[0]]) == sorted(pairs)
    assert list(pairs.sample(99)) == list(pairs)


def test_training_on_a_stream_stopped_and_resumed_equals_training_from_memory(shards, tmp_path):
    def fit(data, epochs, *callbacks):
        model = compiled("adam", dropout=0.2, **PLAINEST)
        options = {"batch_size": 6, "steps_per_epoch": 3, "callbacks": callbacks, "verbose": 0}
        return model, model.fit(data, validation_data=data, epochs=epochs, **options).history

    checkpoint = ks.Checkpoint(tmp_path / "run")
    fit(ks.stream_table(shards), 2, checkpoint)
    resumed, history = fit(ks.stream_table(shards), 4, checkpoint)
    alone, expected = fit(FEW, 4, ks.Checkpoint(tmp_path / "alone"))
    assert history == expected
    assert_same_weights(resumed, alone)


def test_a_file_sorted_by_length_is_shuffled_and_stays_out_of_memory(write, monkeypatch):
    monkeypatch.setattr("kseq2seq.tool.documents.shards._CHUNK_SIZE", 500)
    path = write("sorted.tsv", tsv(sorted(numbers(20_000), key=lambda pair: len(pair[0]))))
    model = tiny_model()
    model.dataset(FEW)
    tracemalloc.start()
    dataset = model.dataset(ks.stream_table(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 20_000
    lengths = [np.count_nonzero(labels[0]) for _, labels in dataset.take(300)]
    assert abs(np.corrcoef(lengths, range(300))[0, 1]) < 0.2
    assert set(lengths[:60]) == set(range(2, 8))


def test_the_train_command_streams_and_validates_every_few_steps(write, tmp_path, monkeypatch):
    pairs = write("pairs.tsv", tsv(numbers(60)))
    report = ks.inspect(ks.read_table(pairs), preset="translation", steps_per_epoch=180)
    assert report["training"].startswith("3 epochs")
    monkeypatch.setattr("kseq2seq.tool.cli.reading.read_table", None)
    flags = "--stream --epochs=2 --steps-per-epoch=3 --metric=loss"
    assert main(["train", str(pairs), f"--out={tmp_path}", *flags.split(), *PLAINEST_FLAGS]) == 0
    assert int(ks.load(tmp_path).optimizer.iterations) == 6
    assert json.loads((tmp_path / "settings.json").read_text())["steps_per_epoch"] == 3
    assert len(ks.read_table(tmp_path / "valid.jsonl")) == 6
