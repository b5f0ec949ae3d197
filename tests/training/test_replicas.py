"""Training under `tf.distribute`. A strategy must come first in its process: see replicated.py."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import tensorflow as tf
from replicated import take_steps, train
from toys import PLAINEST_FLAGS, ROOT, assert_same_weights, numbers, python, tiny_model, tsv

import kseq2seq as ks
from kseq2seq.tool.cli import main

SCRIPT = ROOT / "tests" / "training" / "replicated.py"


@pytest.fixture
def start_workers():
    """Starts two processes on loopback, each with its own arguments."""
    started = []

    def start(*commands):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
        for index, command in enumerate(commands):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {
                "TF_CONFIG": config,
                "PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}",
            }
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            started.append(
                subprocess.Popen([sys.executable, *map(str, command)], env=environment, **pipes)
            )
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(worker, status=0):
    out, err = worker.communicate(timeout=400)
    assert worker.returncode == status, err
    return out, err


def test_two_replicas_take_the_steps_of_one(tmp_path):
    found = json.loads(python(SCRIPT, "steps", tmp_path, False).stdout)
    weights, loss = take_steps().values()
    assert found["loss"] == pytest.approx(loss, rel=1e-4)
    assert found["weights"] == pytest.approx(weights, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, True])
def test_two_devices_and_two_workers_equal_one_device(start_workers, tmp_path, xla):
    folder = tmp_path / "workers"
    workers = start_workers(*[[SCRIPT, "workers", folder, xla]] * 2)
    alone, expected = train(tmp_path / "alone")
    chief, other = (json.loads(finish(worker)[0]) for worker in workers)
    devices = json.loads(python(SCRIPT, "devices", tmp_path / "devices", xla).stdout)
    assert chief == other
    for name, found in {"workers": chief, "devices": devices}.items():
        assert found["outputs"] == expected["outputs"]
        for key, values in expected["history"].items():
            assert found["history"][key] == pytest.approx(values, rel=1e-4)
        assert_same_weights(ks.load(tmp_path / name), alone, 1e-4)
    assert len(expected["history"]["loss"]) == 2
    assert [path.name for path in folder.glob("log-*")] == ["log-True.csv"]


@pytest.mark.slow
def test_the_train_command_resumes_after_a_worker_is_killed(start_workers, write, tmp_path):
    pairs, out = write("pairs.tsv", tsv(numbers(300))), tmp_path / "run"
    flags = ["train", pairs, "--epochs=3", *PLAINEST_FLAGS, "--dropout=0"]
    flags += ["--source-tokenizer=word", "--target-tokenizer=word"]
    command = ["-m", "kseq2seq", *flags, "--metric=loss", "--every-minutes=0", "--out", out]
    chief, other = start_workers(command, command)
    while chief.poll() is None and not (out / "history.csv").exists():
        time.sleep(0.05)
    time.sleep(0.3)
    other.send_signal(signal.SIGKILL)
    assert "Another worker has stopped" in finish(chief, status=1)[1]
    workers = start_workers(command, command)
    assert main([*map(str, flags), "--metric=loss", f"--out={tmp_path / 'alone'}"]) == 0
    assert all("Resuming" in finish(worker)[1] for worker in workers)
    assert_same_weights(ks.load(out), ks.load(tmp_path / "alone"), 5e-3)


def test_other_strategies_and_a_bad_cluster_are_refused(monkeypatch, capsys):
    with (
        tf.distribute.OneDeviceStrategy("CPU:0").scope(),
        pytest.raises(ValueError, match="OneDev"),
    ):
        tiny_model()
    monkeypatch.setenv("TF_CONFIG", "{")
    assert main(["train", "pairs.tsv", "--out", "run"]) == 1
    assert "TF_CONFIG is not valid" in capsys.readouterr().err
