import fcntl
import gc
import os
from functools import partial

import keras
import pytest
import tensorflow as tf
from hypothesis import settings
from released import FORMAT_1
from tensorflow.python.framework import ops
from toys import EXPORT_OPTIONS, NUMBERS, animals, in_one_thread, tiny_model, verbs

import kseq2seq as ks
from kseq2seq.export import exporter
from kseq2seq.tool.cli import main
from kseq2seq.tool.runs import training

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For any test or library that imports onnxruntime.
os.environ["TF_XLA_FLAGS"] = "--tf_xla_persistent_cache_directory="  # Not the user's cache.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
collect_ignore = ["export/serve_alone.py"]
gc.set_threshold(100_000, 50, 100)  # Tracing makes many objects, and few of them are garbage.
tf.debugging.disable_traceback_filtering()  # It wraps every operation that is traced.
tf.config.threading.set_intra_op_parallelism_threads(1)  # The models are too small to share out.
tf.config.threading.set_inter_op_parallelism_threads(2)  # With one, `in_one_thread` deadlocks.
# TensorFlow drops every kernel that it has prepared whenever its seed is set, so each test would
# prepare the shared models' graphs anew. No random number here comes from that seed.
tf.random.set_seed = lambda seed: None
# Nothing here reads the Python stack that TensorFlow would store with each operation of a graph.
ops._create_c_op = partial(ops._create_c_op, extract_traceback=False)

# Most graphs here run a few times, so optimizing them takes longer than it saves. The fixture
# `users_defaults` turns Grappler back on, and the processes of `toys.python` have none of this.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)

# A test compares its export with the model itself, and few use a trained folder's cache. The
# fixture `last_steps` turns these two back on.
CHECK_EXPORT, WRITE_CACHE = exporter.check_export, training.write_cache
exporter.check_export = training.write_cache = lambda *_, **__: None


@pytest.fixture
def last_steps(monkeypatch):
    """An export checks itself, and `train` leaves its ONNX graphs."""
    monkeypatch.setattr(exporter, "check_export", CHECK_EXPORT)
    monkeypatch.setattr(training, "write_cache", WRITE_CACHE)


@pytest.fixture(scope="module", autouse=True)
def _freed_graphs():
    """A model's graphs take tens of megabytes, and only a full collection frees them."""
    gc.freeze()  # What has lived so far stays to the end, and need not be looked through again.
    yield
    gc.collect()


@pytest.fixture
def users_defaults():
    """Grappler optimizes the graphs that this test runs, as it does a user's."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


@pytest.fixture(autouse=True)
def _seeded_float32():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


def shared(tmp_path_factory, name, write):
    """A path that `write` fills once for all workers."""
    base = tmp_path_factory.getbasetemp()
    path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    path.parent.mkdir(exist_ok=True)
    with open(path.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            keras.utils.set_random_seed(0)
            write(path)
    return path


def shared_model(tmp_path_factory, name, make):
    """The file of a model that is trained once for all workers."""
    with in_one_thread():
        return shared(tmp_path_factory, f"{name}/model.keras", lambda path: make().save(path))


@pytest.fixture(scope="session")
def trained_file(tmp_path_factory):
    """A model that reverses digits."""

    def make():
        model = tiny_model(units=32, embedding_dim=32)
        model.compile(ks.CosineAdamW(0.01), jit_compile=False)
        model.fit(NUMBERS, epochs=15, batch_size=32, verbose=0)
        return model

    return shared_model(tmp_path_factory, "trained", make)


@pytest.fixture(scope="session")
def trained(trained_file):
    """Do not change it."""
    return ks.load(trained_file)


@pytest.fixture(scope="session")
def namer_file(tmp_path_factory):
    """A model with subwords and placeholders, which translates `toys.animals`."""

    def make():
        corpus = animals(1200)
        tokenizer = ks.SubwordTokenizer.train(corpus.sources + corpus.targets, placeholders=True)
        placeholders = ks.Placeholders.for_names(corpus)
        model = tiny_model(
            units=32, embedding_dim=32, tokenizer=tokenizer, placeholders=placeholders, made_up=0.5
        )
        model.compile(ks.CosineAdamW(0.01), jit_compile=False)
        model.fit(corpus, epochs=10, batch_size=32, verbose=0)
        return model

    return shared_model(tmp_path_factory, "namer", make)


@pytest.fixture(scope="session")
def namer(namer_file):
    """Do not change it."""
    return ks.load(namer_file)


@pytest.fixture(scope="session")
def inflector_folder(tmp_path_factory):
    """The words preset, trained on `toys.verbs`."""
    size = {"units": 24, "embedding_dim": 24, "dropout": 0.05, "learning_rate": 0.015}

    def write(out):
        length = {"epochs": 1, "steps_per_epoch": 250, "batch_size": 16}
        ks.train(verbs(200), out, preset="words", verbose=0, **size, **length)

    with in_one_thread():
        return shared(tmp_path_factory, "inflector/run", write)


@pytest.fixture(scope="session")
def inflector(inflector_folder):
    """Do not change it."""
    return ks.load(inflector_folder)


@pytest.fixture(scope="session")
def subwords_export(tmp_path_factory):
    """The SavedModel of format_1/subwords.keras, with `toys.EXPORT_OPTIONS`."""

    def write(path):
        ks.load(FORMAT_1 / "subwords.keras").export(path, verbose=False, **EXPORT_OPTIONS)

    return shared(tmp_path_factory, "subwords/serving", write)


@pytest.fixture
def run(capsys):
    """Runs the command in this process. It gives the output, or on a failure the error."""

    def run(*arguments, status=0):
        code = main([*map(str, arguments)])
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else out

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
