import numpy as np
import pytest
from toys import digits, numbers, tiny_model

import kseq2seq as ks
from kseq2seq.data.batching import Batches
from kseq2seq.data.feeding import Feeder
from kseq2seq.data.spool import Spool


def rows_of(dataset):
    return [
        (tuple(source[source > 0]), tuple(target[target > 0]))
        for (sources, _), labels in dataset
        for source, target in zip(np.array(sources), np.array(labels), strict=True)
        if target.any()
    ]


def test_each_epoch_has_every_pair_in_a_new_order_and_few_shapes():
    draw = np.random.default_rng(0)
    sources = [np.full(n, 4 + i) for i, n in enumerate(draw.integers(1, 60, 3000))]
    targets = [row[: 1 + len(row) // 2] for row in sources]
    batches = Batches(Spool(sources), Spool(targets), batch_size=50)
    batches.shuffle(seed=1)
    dataset = batches.dataset()
    first, second = rows_of(dataset), rows_of(dataset)
    expected = [((*s, 3), (*t, 3)) for s, t in zip(sources, targets, strict=True)]
    assert sorted(first) == sorted(second) == expected
    assert first != second
    assert rows_of(batches.take(len(batches), None)) == second
    shapes = [(*source.shape, labels.shape[1]) for (source, _), labels in dataset]
    assert len(shapes) == len(dataset)
    assert 1 < len(set(shapes)) <= 6
    assert max(shapes)[0] <= 50


def test_decoder_ids_are_the_labels_one_step_late():
    [((sources, fed), labels)] = tiny_model().dataset(
        ks.Corpus(["1 2", "3"], ["4", "5 6"]), shuffle=False
    )
    assert sources.numpy().tolist() == [[5, 6, 3], [7, 3, 0]]
    assert labels.numpy().tolist() == [[8, 3, 0], [9, 10, 3]]
    assert fed.numpy().tolist() == [[2, 8, 0], [2, 9, 10]]


def test_the_seed_sets_the_order():
    orders = [rows_of(tiny_model(seed=seed).dataset(numbers(50))) for seed in (1, 1, 2)]
    assert orders[0] == orders[1] != orders[2]


def test_only_training_leaves_out_empty_and_overlong_pairs():
    model = tiny_model(max_training_length=3)
    corpus = ks.Corpus(["1", "", "1 2 3 4", "2"], ["1", "2", "3", " "])
    report = r"2 with an empty side \(lines 2, 4\); 1 longer than 3 tokens \(line 3\)"
    with pytest.warns(UserWarning, match=report):
        assert len(rows_of(model.dataset(corpus))) == 1
    assert len(rows_of(model.dataset(corpus, training=False))) == 4
    with pytest.raises(ValueError, match="No pair .* is left"):
        model.dataset(corpus.select([1, 2]))
    with pytest.raises(ValueError, match="line 1: longer than the limit of 1024"):
        model.dataset(ks.Corpus(["1 " * 2000], ["1"]), training=False)


def test_a_short_run_gets_fewer_shapes_than_a_long_one():
    corpus, feeder = numbers(6000), Feeder(digits(), digits(), 256)
    short, long = (feeder.batches(corpus, 32, training=True, steps=n) for n in (200, 200_000))
    assert short.shape_count == 1 < long.shape_count
