"""Several corpora in one run."""

import json
from collections import Counter

import pytest
from toys import FEW, PLAINEST_SETTINGS, compiled, numbers, stop_after, tiny_model, tsv

import kseq2seq as ks

SEVENS = ks.Corpus([f"7 7 7 7 7 {a} {b}" for a in "0123" for b in "01234"], ["7"] * 20)


def test_an_epoch_holds_each_pair_as_often_as_its_weight_says(write):
    primary = ks.Corpus(["1", "2", "3"], ["1", "2", "3"])
    mixture = ks.Mixture(primary, ks.stream_table(write("a.tsv", tsv(SEVENS))), weights=[2, 0.25])
    dataset = tiny_model().dataset(mixture, batch_size=4).map(lambda inputs, labels: inputs[0])
    drawn = set()
    for _ in range(30):
        rows = (tuple(row[row > 0]) for batch in dataset for row in batch.numpy() if row.any())
        counts = Counter(rows)
        assert [count for row, count in counts.items() if len(row) == 2] == [2, 2, 2]
        assert [count for row, count in counts.items() if len(row) > 2] == [1] * 5
        drawn |= set(counts)
    assert len(drawn) == len(mixture)


def test_it_resumes_and_only_the_primary_is_split(tmp_path):
    def fit(folder, *callbacks, weight=0.5):
        model, mixture = compiled(), ks.Mixture(FEW, SEVENS, FEW, weights=[1, weight, 1])
        callbacks = [*callbacks, ks.Checkpoint(tmp_path / folder)]
        options = {"batch_size": 16, "epochs": 2, "callbacks": callbacks, "verbose": 0}
        return model.fit(mixture, validation_split=0.25, **options).history

    fit("stopped", stop_after(2))
    with pytest.raises(ValueError, match="training data was"):
        fit("stopped", weight=0.51)
    assert fit("stopped") == fit("alone")
    trained_on = set(ks.load(tmp_path / "alone").training_pairs)
    assert set(SEVENS) <= trained_on
    assert len(set(FEW) - trained_on) >= 4  # They are held out of the third part too.


def test_train_sizes_the_model_and_validates_by_the_primary_alone(tmp_path):
    corpus, letters = numbers(60), ks.Corpus([f"x{n} y" for n in range(3000)], ["z"] * 3000)
    options = {"epochs": 1, "metric": "loss", "verbose": 0, **PLAINEST_SETTINGS}
    mixture = ks.Mixture(corpus, letters, weights=[1, 0.01])
    model = ks.train(mixture, tmp_path, preset="translation", **options)
    assert json.loads((tmp_path / "settings.json").read_text())["batch_size"] == 8
    assert set(ks.read_table(tmp_path / "valid.jsonl")) <= set(corpus)
    assert model.has_trained_on(["x5 y"]) == [True]
    assert "z" in model.target_tokenizer.vocabulary  # The vocabulary knows every part.


@pytest.mark.parametrize(
    ("others", "weights", "message"),
    [
        ([SEVENS], [1], "2 `corpora` and 1 `weights`"),
        ([SEVENS], [1, 0], "`weights` must be above 0"),
        (["pairs.tsv"], None, "must be a Corpus or a Stream"),
    ],
)
def test_a_wrong_mixture_is_refused(others, weights, message):
    with pytest.raises(ValueError, match=message):
        ks.Mixture(FEW, *others, weights=weights)
