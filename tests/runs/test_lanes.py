"""Models that train side by side share one graph, and end as they do one after another."""

import os
import signal
import threading

import pytest
from toys import FEW, PLAINEST_SETTINGS, animals, assert_same_weights, compiled

import kseq2seq as ks
from kseq2seq.tool.runs import stages
from kseq2seq.tool.runs.lanes import side_by_side
from kseq2seq.training.step_function import SharedSteps

TINY = PLAINEST_SETTINGS | {"epochs": 2, "steps_per_epoch": 3, "metric": "loss", "verbose": 0}


def test_a_twin_runs_the_first_models_graph_on_its_own_variables():
    shared, traced = SharedSteps(), []

    class Counting(ks.Seq2Seq):
        def train_step(self, data):
            traced.append(self)
            return super().train_step(data)

    first, twin, alone = (compiled(kind=Counting, seed=seed, dropout=0.3) for seed in (0, 1, 1))
    first.shared_steps = twin.shared_steps = shared
    for model in (first, twin, alone):
        model.compile(jit_compile=False, sampled_softmax=6)
        model.fit(FEW, batch_size=8, verbose=0)
    assert_same_weights(twin, alone)
    assert [model in traced for model in (first, twin, alone)] == [True, False, True]


def test_a_run_that_ctrl_c_stops_in_two_lanes_ends_as_one_lane_does(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "count_lanes", lambda: 1)
    in_turn = ks.train(animals(40), tmp_path / "one", models=3, **TINY)
    monkeypatch.setattr(stages, "count_lanes", lambda: 2)

    def interrupt(checkpoint, epoch, logs=None):
        if (checkpoint.directory.name, epoch) == ("model-2", 1):
            os.kill(os.getpid(), signal.SIGINT)
            while not checkpoint.signals.received:
                threading.Event().wait(0.01)

    with monkeypatch.context() as patch:
        patch.setattr(stages.StageCheckpoint, "on_epoch_begin", interrupt)
        with pytest.raises(KeyboardInterrupt):
            ks.train(animals(40), tmp_path / "two", models=3, **TINY)
    assert (tmp_path / "two/stages/model-2/history.csv").read_text().count("\n") == 2
    assert_same_weights(ks.train(animals(40), tmp_path / "two", models=3, **TINY), in_turn)


def test_an_error_in_one_lane_stops_the_others_and_is_raised():
    def failing(_):
        raise ValueError("Mine")

    def waiting(signals):
        while not signals.received:
            threading.Event().wait(0.01)
        signals.obey(signals.received)

    with pytest.raises(ValueError, match="Mine"):
        side_by_side([waiting, failing, pytest.fail], lanes=2)
