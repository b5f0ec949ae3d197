import fcntl
import gc
import os

import keras
import pytest
import tensorflow as tf
from hypothesis import settings
from toys import NUMBERS, tiny_model

import kseq2seq as ks

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
collect_ignore = ["serving.py"]
gc.set_threshold(100_000, 50, 100)  # Tracing makes many objects, and few of them are garbage.
tf.debugging.disable_traceback_filtering()  # It wraps every operation that is traced.
tf.config.threading.set_intra_op_parallelism_threads(1)  # The models are too small to share out.


@pytest.fixture(autouse=True)
def _seeded_float32():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def _without_xla(monkeypatch):
    """For tests of other things: compiling takes longer than their training."""

    # Not a lambda: AutoGraph can fail on one, and Python has crashed in freeing that warning.
    def uncompiled(function, is_on):
        return function

    monkeypatch.setattr("kseq2seq.model.with_xla", uncompiled)


@pytest.fixture(scope="session")
def trained_file(tmp_path_factory):
    """A model that reverses digits, trained once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "model.keras").exists():
            keras.utils.set_random_seed(0)
            model = tiny_model(units=32, embedding_dim=32)
            model.compile(ks.CosineAdamW(0.01), jit_compile=False)
            model.fit(NUMBERS, epochs=15, batch_size=32, verbose=0)
            model.save(folder / "model.keras")
    return folder / "model.keras"


@pytest.fixture(scope="session")
def trained(trained_file):
    """Do not change it."""
    return ks.load(trained_file)


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
