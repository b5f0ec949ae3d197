import runpy
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import FEW, PLAINEST, ROOT, animals, favour, python, tiny_model, verbs

import kseq2seq as ks
from kseq2seq.cli import main


def runtime(folder):
    return runpy.run_path(str(folder / "translate.py"))["Translator"]()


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
    lite = runtime(tmp_path)
    for source in ("1 2 3 2", "4", "5 6"):
        tensors, found = lite.encode(ids=np.int32([[*lite.source.encode(source), 3]])), []
        for token, label in zip([2, 6, 8], [6, 8, 3], strict=True):
            tensors |= lite.step(token=np.int32([token]), **tensors)
            found.append(tensors.pop("log_probs")[0, label])
        assert_allclose(found, model.score([source], ["2 4"])[0].token_log_probs, atol=1e-3)
    assert lite.translate(FEW.sources[:4], beam_size=3) == model.translate(
        FEW.sources[:4], beam_size=3
    )


@pytest.mark.parametrize(
    "policy", [pytest.param("mixed_float16", marks=pytest.mark.slow), "mixed_bfloat16"]
)
def test_a_model_of_mixed_precision_exports(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    model = tiny_model(encoder=PLAINEST["encoder"])
    model.export(tmp_path, "litert")
    lite = runtime(tmp_path)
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
    outputs = runtime(tmp_path / "int8").translate(FEW.sources)
    assert outputs == trained.translate(FEW.sources)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(runtime(tmp_path / "float").translate, FEW.sources * 5)) == outputs * 5


@pytest.mark.parametrize(
    "name", ["subwords.keras", pytest.param("lookups.keras", marks=pytest.mark.slow)]
)
def test_the_folder_runs_without_tensorflow(name, tmp_path):
    model, texts = ks.load(ROOT / "tests" / "format_1" / name), ["하나", "", "둘  🦜", "One"]
    model.export(tmp_path, "litert")
    script = "import runpy, sys; sys.modules['tensorflow'] = sys.modules['kseq2seq'] = None; "
    script += f"runpy.run_path({str(tmp_path / 'translate.py')!r}, run_name='__main__')"
    printed = python("-c", script, input="\n".join(texts), env={"LC_ALL": "C"}).stdout
    assert printed.splitlines() == model.translate(texts, verbose=False)
    assert "ai-edge-litert" in (tmp_path / "requirements.txt").read_text()


def test_names_and_numbers_come_through(namer, tmp_path):
    glossary = {"bana": "고양이"}
    namer.export(tmp_path, "litert", glossary=glossary)
    texts = [
        "the iPhone sees the 35,000.",
        "A1, B2, C3, D4, E5",
        "고양이 🦜",
        "🐱 THE DANI SEES THE BANA!!\nthe <b>dani</b> sees the -7... 1 2",
        *animals(5, seed=2).sources,
    ]
    lite = runtime(tmp_path)
    for options in ({}, {"beam_size": 1}, {"length_penalty": 0.0}):
        assert lite.translate(texts, **options) == namer.translate(
            texts, glossary=glossary, **options
        )
    with pytest.raises(ValueError, match="over 1024 tokens"):
        lite.translate("q " * 600)


def test_tags_monotonic_attention_and_unseen_letters(inflector, tmp_path):
    inflector.export(tmp_path, "litert")
    texts = ["Ølaben\tPST; V;X", "laben", "\tV", "la\0ben\tV;PST", *verbs(9, seed=3).sources]
    assert runtime(tmp_path).translate(texts) == inflector.translate(texts, verbose=False)


def test_loose_bytes_obey_the_same_rules(tmp_path):
    model = tiny_model(tokenizer=ks.SubwordTokenizer.train(["a b"]), **PLAINEST)
    favour(model, **{"<0xEA>": 9, "<0xF0>": 9, "▁": 8}).export(tmp_path, "litert")
    assert runtime(tmp_path).translate(["a", "b a b"]) == model.translate(["a", "b a b"])


@pytest.mark.slow
def test_loose_bytes_leave_room_for_the_placeholders(namer_file, tmp_path):
    model = favour(ks.load(namer_file), **{"<0xEA>": 40, "</s>": -40})
    model.export(tmp_path, "litert")
    texts = [f"the Kim {'a ' * count}B52." for count in range(3)]
    with pytest.warns(UserWarning, match="length limit"):
        outputs = runtime(tmp_path).translate(texts, beam_size=1)
    assert outputs == model.translate(texts, beam_size=1, verbose=False)


def test_what_cannot_apply_is_named(tmp_path):
    model = tiny_model()
    with pytest.raises(ValueError, match="`beam_size` does not apply"):
        model.export(tmp_path, "litert", beam_size=2)
    with pytest.raises(ValueError, match="`int8` does not apply"):
        model.export(tmp_path, int8=True)
    with pytest.raises(ValueError, match="Ensemble"):
        ks.Ensemble([model, model]).export(tmp_path, "litert")
