import json
import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import FEW, PLAINEST, ROOT, python, tiny_model

import kseq2seq as ks
from kseq2seq.cli import main

EXAMPLE = ROOT / "examples" / "litert_greedy.py"
Translator = runpy.run_path(str(EXAMPLE))["Translator"]


@pytest.mark.parametrize(
    "options",
    [
        {"encoder": {"cell": "gru", "num_layers": 2}, "decoder": {"attention": "local-m"}},
        {"decoder": {"attention": "local-p", "num_layers": 2}, "reverse_source": True},
        {"decoder": {"attention": "bahdanau"}, "copy": True},
        {"decoder": {"attention": None, "cell": "rnn"}, "tie_embeddings": False},
    ],
)
def test_steps_give_the_models_own_log_probabilities(options, tmp_path):
    model = tiny_model(**options)
    model.export(tmp_path, "litert")
    lite = Translator(tmp_path)
    for source in ("1 2 3 2", "4", "5 6"):
        tensors, found = lite.encode(ids=np.int32([[*lite.tokenize(source), 3]])), []
        for token, label in zip([2, 6, 8], [6, 8, 3], strict=True):
            tensors |= lite.step(token=np.int32([token]), **tensors)
            found.append(tensors.pop("log_probs")[0, label])
        assert_allclose(found, model.score([source], ["2 4"])[0].token_log_probs, atol=1e-3)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_model_of_mixed_precision_exports(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    model = tiny_model(encoder=PLAINEST["encoder"])
    model.export(tmp_path, "litert")
    lite = Translator(tmp_path)
    found = lite.step(token=np.int32([2]), **lite.encode(ids=np.int32([[5, 3]])))["log_probs"]
    assert_allclose(
        found, tf.nn.log_softmax(model((np.int32([[5, 3]]), np.int32([[2]]))))[0], atol=0.1
    )


def test_int8_is_smaller_and_still_right(trained, trained_file, tmp_path):
    trained.export(tmp_path / "float", "litert")
    assert (
        main(["export", str(trained_file), str(tmp_path / "int8"), "--format=litert", "--int8"])
        == 0
    )
    sizes = [(tmp_path / kind / "model.tflite").stat().st_size for kind in ("float", "int8")]
    assert sizes[1] < 0.7 * sizes[0]
    outputs = [*map(Translator(tmp_path / "int8").translate, FEW.sources)]
    assert outputs == trained.translate(FEW.sources, beam_size=1)


@pytest.mark.parametrize("name", json.loads((ROOT / "tests/format_1/expected.json").read_text()))
def test_the_example_runs_without_tensorflow(name, tmp_path):
    model, texts = ks.load(ROOT / "tests" / "format_1" / name), ["하나", "", "둘  🦜", "One"]
    model.export(tmp_path, "litert")
    script = "import runpy, sys; sys.modules['tensorflow'] = None; "
    script += f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    printed = python("-X", "utf8", "-c", script, tmp_path, input="\n".join(texts)).stdout
    assert printed.splitlines() == model.translate(texts, beam_size=1)


def test_what_cannot_apply_is_named(tmp_path):
    model = tiny_model()
    with pytest.raises(ValueError, match="`beam_size` does not apply"):
        model.export(tmp_path, "litert", beam_size=2)
    with pytest.raises(ValueError, match="`int8` does not apply"):
        model.export(tmp_path, int8=True)
    with pytest.raises(ValueError, match="Ensemble"):
        ks.Ensemble([model, model]).export(tmp_path, "litert")
