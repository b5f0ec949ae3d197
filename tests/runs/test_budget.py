"""`minutes`, and the rule for XLA. No test asserts a time, so none depends on the machine."""

import itertools
import json
import warnings
from types import SimpleNamespace

import keras
import pytest
from toys import FEW, NUMBERS, PLAINEST, assert_same_weights, numbers, tiny_model

import kseq2seq as ks
from kseq2seq.tool.runs import budget, planning
from kseq2seq.tool.runs.building import new_model
from kseq2seq.training import run

TINY = {"units": 8, "embedding_dim": 8, "cell": "rnn", "attention": "none", "metric": "loss"}


@pytest.mark.parametrize(("epochs", "expected"), [(1, False), (499, False), (500, True)])
def test_auto_compiles_only_a_run_that_repays_it(epochs, expected, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "precompile", stop)
    model = tiny_model(**PLAINEST)
    model.compile()
    with pytest.raises(KeyboardInterrupt):
        model.fit(FEW, epochs=epochs, verbose=0)
    assert model.jit_compile is expected


def test_a_run_on_the_real_clock_keeps_to_the_plan_that_it_stores(tmp_path, monkeypatch):
    with warnings.catch_warnings(action="ignore"):  # A slow machine has no time for a whole pass.
        model = ks.train(FEW, tmp_path, minutes=0.02, verbose=0, **TINY)
    stored = json.loads((tmp_path / "settings.json").read_text())
    assert int(model.optimizer.iterations) == stored["epochs"] * stored["steps_per_epoch"] > 0
    assert model.decoder.dropout == stored["dropout"]

    monkeypatch.setattr(budget, "_seconds_per_step", None)
    assert_same_weights(ks.train(FEW, tmp_path, minutes=0.02, verbose=0, **TINY), model)
    with pytest.raises(ValueError, match="minutes was 0.02 and is now 2.0"):
        ks.train(FEW, tmp_path, minutes=2, verbose=0, **TINY)


def test_the_steps_fill_the_budget(monkeypatch):
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: 0.0))
    monkeypatch.setattr(budget, "_seconds_per_step", lambda *_: 2.0)
    planned = planning.plan(FEW, "auto", None, TINY | {"minutes": 1})
    model = new_model(planned)
    model.compile(jit_compile=False, run_eagerly=True)
    assert 0.8 * 60 <= 2.0 * budget.Budget(planned, False, 0).timed(planned, model, 1).steps <= 60


@pytest.mark.parametrize(("minutes", "models"), [(0.5, 1), (60, 8)])
def test_timing_changes_no_variable_and_spare_minutes_buy_models(minutes, models, monkeypatch):
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    planned = planning.plan(FEW, "auto", None, TINY | {"minutes": minutes})
    model = new_model(planned)
    model.compile(keras.optimizers.Adam(), jit_compile=False)
    model.make_train_function()
    variables = [*model.variables, *model.optimizer.variables]
    before = [variable.numpy().tolist() for variable in variables]
    monkeypatch.setattr(budget, "choose_xla", lambda *_, **__: None)
    timed = budget.Budget(planned, False, began=0).timed(planned, model, 1, may_add_models=True)
    assert timed.settings.models == models
    assert [variable.numpy().tolist() for variable in variables] == before


def test_a_larger_budget_buys_width_and_dropout_unless_they_are_given(monkeypatch):
    monkeypatch.setattr(budget, "_seconds_per_step", lambda *_: 0.1)
    monkeypatch.setattr(budget, "_batches", lambda *_: None)
    monkeypatch.setattr(budget, "new_model", lambda _: SimpleNamespace(compile=lambda **_: None))
    plan = planning.plan(numbers(12_000), "translation", NUMBERS[:9], {})

    def sized(minutes, back_translates=False, **given):
        changed = plan.changed(minutes=minutes, **given)
        return budget.sized_for_budget(changed, given, back_translates).settings

    small, large = sized(0.2), sized(60, models=1)
    assert small.units < plan.settings.units < large.units
    assert small.dropout < large.dropout
    assert sized(60, models=1, units=50).units == 50
    assert sized(60).units == plan.settings.units  # It is spent on more models instead.
    assert sized(2, back_translates=True, models=1).dropout < sized(2, models=1).dropout


@pytest.mark.parametrize("name", ["epochs", "steps_per_epoch"])
def test_a_length_beside_a_budget_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match=f"`{name}` does not apply: `minutes`"):
        ks.train(FEW, tmp_path, minutes=1, verbose=0, **{name: 3})
