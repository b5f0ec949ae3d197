import json
import subprocess
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import keras
import pytest
import tensorflow as tf
from toys import EXPORT_OPTIONS, FEW, ROOT, assert_same_weights, compiled, python

import kseq2seq as ks
from kseq2seq.tool.cli import main

GUARD = ROOT / "tests" / "format_1"


def test_training_goes_on_from_a_saved_model_as_if_never_stopped(tmp_path):
    model = compiled(keras.optimizers.AdamW(0.01))
    model.fit(FEW, batch_size=8, verbose=0)
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, reloaded):
        each.fit(FEW, batch_size=8, initial_epoch=1, epochs=2, verbose=0)
    assert_same_weights(model, reloaded)


def test_format_1_opens_whole_in_a_fresh_process_with_an_ascii_locale():
    """The files in format_1 were saved by the first release. Never write them again."""
    script = f"""
import json, warnings, keras, kseq2seq
warnings.simplefilter("error", UserWarning)
for name, saved in json.load(open({str(GUARD / "expected.json")!r})).items():
    model = keras.saving.load_model({str(GUARD)!r} + "/" + name)
    assert model.translate(saved["sources"]) == saved["outputs"]
    [score, *_] = model.score(saved["sources"], saved["outputs"])
    assert abs(score.log_prob - saved["log_prob"]) < 1e-3
    print(int(model.optimizer.iterations))
"""
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert python("-c", script, env=ascii_only).stdout.split() == ["60", "60"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ((b'"format_version": 5', b'"format_version": 99'), "format version 99.*Upgrade"),
        ((b"MultiHeadAttention", b"MyAttention"), "uses the class MyAttention"),
    ],
)
def test_a_newer_format_or_an_unknown_class_is_named(trained_file, tmp_path, change, message):
    with zipfile.ZipFile(trained_file) as old, zipfile.ZipFile(tmp_path / "new.keras", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(*change))
    with pytest.raises(ValueError, match=message):
        ks.load(tmp_path / "new.keras")


def test_a_truncated_or_missing_file_is_named(trained_file, write):
    with pytest.raises(ValueError, match=r"half\.keras is truncated"):
        ks.load(write("half.keras", trained_file.read_bytes()[:50_000]))
    with pytest.raises(ValueError, match="no model at nowhere"):
        ks.load("nowhere")


def test_the_saved_model_runs_without_kseq2seq(subwords_export):
    model, texts = ks.load(GUARD / "subwords.keras"), ["하나", "", "둘 🦜"]
    script = f"""
import json, sys
sys.modules["kseq2seq"] = None
import tensorflow as tf, tensorflow_text
served = tf.saved_model.load({str(subwords_export)!r})
result = served.signatures["serving_default"](text=tf.constant({texts!a}))
print(json.dumps([[t.decode() for t in result["text"].numpy()], result["score"].numpy().tolist()]))
"""
    outputs, scores = json.loads(python("-c", script).stdout)
    expected = [best for [best] in model.search(texts, **EXPORT_OPTIONS)]
    assert outputs == [best.text for best in expected]
    assert scores == pytest.approx([best.score for best in expected], abs=1e-4)
    assert b"_XlaMustCompile" not in (subwords_export / "saved_model.pb").read_bytes()


@pytest.fixture(scope="module")
def served(trained_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    assert main(["export", str(trained_file), str(folder), "--n-best=3"]) == 0
    return tf.saved_model.load(folder)


def test_the_other_signatures(trained, served):
    texts = tf.constant(["1 2 3", "4"])
    lists = served.signatures["n_best"](text=texts)["text"].numpy().astype(str).tolist()
    assert lists == [[h.text for h in best] for best in trained.search(["1 2 3", "4"], n_best=3)]
    vectors = served.signatures["encode"](text=texts)["embedding"].numpy()
    assert vectors == pytest.approx(trained.encode(["1 2 3", "4"]), abs=1e-5)


def test_awkward_batches(served):
    for signature in served.signatures.values():
        specs = signature.structured_input_signature[1]
        empty = {name: tf.fill([0] * spec.shape.rank, "") for name, spec in specs.items()}
        assert {len(x) for x in signature(**empty).values()} == {0}
    assert served.serve([b"1 \xff 2", b" "])["text"].shape == [2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 1024 tokens"):
        served.serve(["1 " * 2000])


def test_eight_threads_get_their_own_answers(trained, served):
    with ThreadPoolExecutor(8) as pool:
        outputs = pool.map(
            lambda text: served.serve([text])["text"].numpy()[0].decode(), FEW.sources
        )
    assert list(outputs) == trained.translate(FEW.sources)


@pytest.mark.slow
def test_ten_thousand_calls_in_an_environment_of_tensorflow_alone(trained, tmp_path):
    trained.export(tmp_path / "serving")
    venv.create(tmp_path, with_pip=True)
    bare = [tmp_path / "bin" / "python", "-I"]
    pins = [f"{name}=={version(name)}" for name in ("tensorflow", "tensorflow-text")]
    subprocess.run([*bare, "-m", "pip", "install", "-q", "--no-compile", *pins], check=True)
    script = ROOT / "tests" / "export" / "serve_alone.py"
    report = json.loads(subprocess.check_output([*bare, script, tmp_path / "serving"]))
    assert (report["blank"], report["empty"], "long" in report) == ([""], [], False)
    assert report["invalid"] == trained.translate(["1 \ufffd 2"]) * 2
    texts = [f"{n // 10} {n % 10}" for n in range(100)]
    assert report["threads"] == [[output] for output in trained.translate(texts)]
    print("Peak memory after 1,000 and 10,000 calls:", report["memory"])
    assert report["memory"][1] < 1.02 * report["memory"][0]


def test_another_keras_backend_gets_a_remedy():
    done = python("-c", "from kseq2seq import Seq2Seq", env={"KERAS_BACKEND": "jax"}, check=False)
    assert "Set KERAS_BACKEND=tensorflow" in done.stderr
