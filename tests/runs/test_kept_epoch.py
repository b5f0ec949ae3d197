"""Which epoch's model `train` keeps, and the score that decides it."""

from types import SimpleNamespace

import pytest
from toys import verbs

import kseq2seq as ks
from kseq2seq.folder import RunFolder
from kseq2seq.tool.runs.planning import plan
from kseq2seq.tool.runs.recording import StageCheckpoint


def scripted_model(answers):
    """It translates as the next function of `answers` says, and saves nothing."""
    replicas = SimpleNamespace(is_chief=False)

    def translate(sources, **_):
        return next(answers)(sources)

    return SimpleNamespace(translate=translate, weights=[], replicas=replicas, stop_training=False)


@pytest.mark.parametrize(
    ("wrong", "epochs", "given", "kept"),
    [
        ([60, 29, 40], 3, {}, 3),  # 7.25% against 10% of 400 words is luck.
        ([60, 29, 80], 3, {}, 2),
        ([60, 29, 80], 3, {"keep_last": True}, 3),
        ([60, 29, 40], 6, {}, 2),  # The schedule is unfinished.
    ],
)
def test_the_last_epoch_is_kept_unless_another_is_clearly_better(
    tmp_path, wrong, epochs, given, kept
):
    words = [f"w{number}" for number in range(400)]
    model = scripted_model(lambda texts, n=n: ["?"] * n + texts[n:] for n in wrong)
    planned = plan(verbs(30), "words", ks.Corpus(words, words), given)
    checkpoint = StageCheckpoint(RunFolder(tmp_path), planned, every_minutes=5)
    checkpoint.choose_monitor([checkpoint.scoring], True, 1)
    for callback in (checkpoint.scoring, checkpoint):
        callback.set_model(model)
        callback.set_params({"epochs": epochs, "steps": 1})
    for epoch in range(len(wrong)):
        logs = {"loss": 1.0}
        checkpoint.on_train_batch_end(0, logs)
        checkpoint.scoring.on_epoch_end(epoch, logs)
        checkpoint.on_epoch_end(epoch, logs)
    assert checkpoint.state.best_epoch == kept


def test_running_text_is_scored_over_its_tokens():
    callback = ks.MetricCallback(
        (["vnd"] * 9 + ["jm"], ["und"] * 9 + ["im"]), "sequence_error_rate"
    )
    callback.set_model(scripted_model(iter([lambda sources: ["und", "jm"]])))
    callback.set_params({})
    callback.on_epoch_end(0, logs := {})
    assert logs == {"val_sequence_error_rate": 10.0}
