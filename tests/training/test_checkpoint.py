import errno
import os
import shutil
import signal

import keras
import numpy as np
import pytest
from toys import FEW, PLAINEST, ROOT, assert_same_weights, compiled, numbers

import kseq2seq as ks
from kseq2seq.folder import RunFolder
from kseq2seq.training.run_state import named_variables


class Crash(Exception):
    pass


def crash():
    raise Crash


def at_step(model, step, action):
    """A callback that acts before the given 0-based step."""
    return keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: (
            int(model.optimizer.iterations) == step and action()
        )
    )


def fit(model, folder, *callbacks, data=FEW, epochs=3, **options):
    """Four steps an epoch."""
    callbacks = [ks.Checkpoint(folder, **options), *callbacks]
    return model.fit(
        data, validation_data=FEW, batch_size=6, epochs=epochs, callbacks=callbacks, verbose=0
    )


def scripted(*scores):
    """Logs these scores as `val_bleu`, without the cost of a search."""
    remaining = iter(scores)

    class Scripted(ks.MetricCallback):
        def on_epoch_end(self, epoch, logs=None):
            logs[self.key] = float(next(remaining))

    return Scripted(FEW, "bleu")


def snapshot(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


def test_a_run_that_is_interrupted_in_every_way_equals_one_left_alone(tmp_path, capsys):
    def start(seed):
        return compiled(ks.CosineAdamW(0.02, use_ema=True, ema_momentum=0.5), seed, dropout=0.3)

    alone, handler = start(0), signal.getsignal(signal.SIGINT)
    expected = fit(alone, tmp_path / "alone", ks.ScheduledSampling(0.5)).history
    interruptions = [
        (2, crash, Crash, 0),
        (5, lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt, 10),
        (7, lambda: os.kill(os.getpid(), signal.SIGTERM), SystemExit, 10),
    ]
    for seed, (step, action, error, minutes) in enumerate(interruptions):
        model = start(seed)
        with pytest.raises(error):
            fit(
                model,
                tmp_path / "run",
                ks.ScheduledSampling(0.5),
                at_step(model, step, action),
                every_minutes=minutes,
            )
    model = start(9)
    assert fit(model, tmp_path / "run", ks.ScheduledSampling(0.5)).history == expected
    assert_same_weights(model, alone)
    resumed = [
        line.split(" at ")[1] for line in capsys.readouterr().err.splitlines() if "Resuming" in line
    ]
    assert resumed == ["epoch 1, step 3.", "epoch 2, step 3.", "epoch 3, step 1."]
    assert signal.getsignal(signal.SIGINT) is handler


def test_the_best_model_and_patience_carry_over(tmp_path):
    def plateau():
        return keras.callbacks.ReduceLROnPlateau("val_bleu", mode="max", patience=2, factor=0.5)

    fit(compiled("adam"), tmp_path, scripted(10, 30, 20), plateau(), patience=2)
    best, model = ks.load(tmp_path), compiled("adam")
    history = fit(model, tmp_path, scripted(20, 99), plateau(), epochs=9, patience=2).history
    assert history["val_bleu"] == [10, 30, 20, 20]
    assert int(best.optimizer.iterations) == 8
    assert_same_weights(model, best)
    assert len((tmp_path / "history.csv").read_text().splitlines()) == 5

    before, again = snapshot(tmp_path), compiled("adam", seed=5)
    assert fit(again, tmp_path, scripted(), plateau(), epochs=9, patience=2).history == history
    assert snapshot(tmp_path) == before
    assert_same_weights(again, best)


def test_the_same_model_resumes_after_a_callback_changed_its_learning_rate(tmp_path):
    halving = keras.callbacks.LearningRateScheduler(lambda epoch, _: 0.01 / 2**epoch)
    alone, model = compiled("adam"), compiled("adam")
    fit(alone, tmp_path / "alone", halving)
    with pytest.raises(Crash):
        fit(model, tmp_path / "run", halving, at_step(model, 6, crash), every_minutes=0)
    fit(model, tmp_path / "run", halving)
    assert_same_weights(model, alone)
    model.optimizer.learning_rate = 0.5
    with pytest.raises(ValueError, match=r"learning_rate was 0\.001\d* and is now 0\.5"):
        fit(model, tmp_path / "run", halving, epochs=4)


def test_the_lower_loss_breaks_a_tie(tmp_path):
    losses = fit(compiled(), tmp_path, scripted(0, 0, 0)).history["val_loss"]
    assert losses[2] < losses[0]
    assert int(ks.load(tmp_path).optimizer.iterations) == 12


def test_a_wrong_monitor_can_be_mended_and_a_changed_metric_is_refused(tmp_path):
    model = compiled()
    with pytest.raises(ValueError, match="the logs hold only"):
        fit(model, tmp_path, ks.BLEUCallback(FEW), monitor="val_chrf", every_minutes=0)
    assert len(fit(model, tmp_path, ks.BLEUCallback(FEW)).history["val_bleu"]) == 3
    for name, value in {"tokenize": "char", "min_length": 2}.items():
        with pytest.raises(ValueError, match=f"val_bleu.{name} was"):
            fit(compiled(), tmp_path, ks.BLEUCallback(FEW, **{name: value}))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    fit(compiled(), folder, epochs=1)
    return folder


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, {"data": numbers(24, seed=2)}, "training data was 24 pairs"),
        ({}, {"epochs": 2}, "epochs was 1 and is now 2"),
        ({"units": 4}, {}, "encoder.units was 8 and is now 4"),
        ({"optimizer": "sgd"}, {}, "optimizer.class_name was CosineAdamW and is now SGD"),
    ],
)
def test_changes_are_refused_by_name(finished, model, options, message):
    before = snapshot(finished)
    with pytest.raises(ValueError, match=f"{message}.*--init-from"):
        fit(compiled(**model), finished, **{"epochs": 1} | options)
    assert snapshot(finished) == before


def test_a_folder_that_is_in_use_foreign_or_damaged_is_refused(finished, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(ValueError, match="Another process"):
        fit(compiled(), tmp_path)
    shutil.copy(finished / "model.keras", tmp_path)
    with pytest.raises(ValueError, match="holds a model but no checkpoint"):
        fit(compiled(), tmp_path)
    (tmp_path / "checkpoint.npz").write_bytes((finished / "checkpoint.npz").read_bytes()[:999])
    with pytest.raises(ValueError, match="truncated"):
        fit(compiled(), tmp_path)


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    def write_half(file, *_, **__):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    model, before = compiled(), {}

    def fill_disk():
        before.update(snapshot(tmp_path))
        del before[".training.lock"]
        monkeypatch.setattr(np, "savez", write_half)

    with pytest.raises(OSError, match="checkpoint.npz: No space left"):
        fit(model, tmp_path, at_step(model, 5, fill_disk), every_minutes=0)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("step", [5, pytest.param(7, marks=pytest.mark.slow)])
def test_nan_stops_the_run_and_keeps_the_best_model(tmp_path, step):
    model = compiled()
    bias = model.core.output_layer.bias
    spoil = at_step(model, step, lambda: bias.assign(bias * np.nan))
    with pytest.warns(UserWarning, match="NaN.*epoch 1"):
        history = fit(model, tmp_path, ks.MetricCallback(FEW, "chrf"), spoil).history
    assert len(history["loss"]) == 1
    assert np.isfinite(bias.numpy()).all()
    assert_same_weights(model, ks.load(tmp_path))


@pytest.mark.parametrize(("optimizer", "policy"), [("rmsprop", "float32"), (None, "mixed_float16")])
def test_variables_are_stored_by_names_that_do_not_depend_on_their_order(optimizer, policy):
    keras.config.set_dtype_policy(policy)

    def names(**options):
        model = compiled(optimizer, dropout=0.1, **options)
        model.make_train_function()
        named = named_variables(model)
        assert len(named) == len(model.variables + model.optimizer.variables) + 4
        return {name: variable.shape for name, variable in named.items()}

    plain, deeper = names(), names(encoder=PLAINEST["encoder"] | {"num_layers": 2})
    assert plain == names()
    assert plain.keys() < deeper.keys()
    assert {name for name in plain if plain[name] != deeper[name]} == set()
    assert "model/core/source_embedding/embeddings" in plain
    assert not [name for name in plain if "_layers" in name or "_variables" in name]


def test_a_checkpoint_of_format_1_resumes(tmp_path, capsys):
    shutil.copytree(ROOT / "tests" / "format_1" / "run", tmp_path / "run")
    model = compiled(encoder={}, decoder={"attention": "dot", "input_feeding": False})
    assert len(fit(model, tmp_path / "run").history["loss"]) == 3
    assert "at epoch 2, step 3" in capsys.readouterr().err
