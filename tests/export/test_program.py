"""The folders for LiteRT and ONNX, whose translate.py must write what `translate` does."""

import io
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from toys import (
    FEW,
    PLAINEST,
    ROOT,
    animals,
    assert_alike,
    changed,
    digits,
    favour,
    listing,
    python,
    tiny_model,
    verbs,
)

import kseq2seq as ks
from kseq2seq.ensemble import BackwardSeq2Seq
from kseq2seq.layers.attention import ATTENTIONS
from kseq2seq.layers.cells import CELLS
from kseq2seq.text.word_list import WordList
from kseq2seq.tool.cli import main

BOTH = ["litert", "onnx"]
NOT_INSTALLED = [
    "tensorflow",
    "keras",
    "kseq2seq",
    "filelock",
    "jinja2",
    "lxml",
    "rapidfuzz",
    "rich",
    "sacrebleu",
]


def both(slow):
    """They share all but the engine, so the default run tries each case with one of them."""
    cases = [pytest.param(x, marks=[pytest.mark.slow] * (x == slow)) for x in BOTH]
    return pytest.mark.parametrize("format", cases)


def runtime(folder):
    return runpy.run_path(str(folder / "translate.py"))["Translator"]()


def architectures():
    """Each attention, with the cells and the other options in turns."""
    others = [{}, {"copy": True}, {"reverse_source": True, "tie_embeddings": False}, {"copy": True}]
    for number, attention in enumerate([*ATTENTIONS, None]):
        layers = {"cell": [*CELLS][number % len(CELLS)], "num_layers": 1 + number % 2}
        options = {
            "encoder": layers | {"bidirectional": number % 4 != 2},
            "decoder": layers | {"attention": attention},
        }
        yield pytest.param(options | others[number % len(others)], id=str(attention))


@pytest.mark.slow
@pytest.mark.parametrize("format", BOTH)
@pytest.mark.parametrize("options", [*architectures()])
@pytest.mark.filterwarnings("ignore:The length limit")
def test_steps_give_the_models_own_log_probabilities(options, format, tmp_path):
    model = tiny_model(**options)
    model.export(tmp_path, format)
    program = runtime(tmp_path)
    for source in ("1 2 3 2", "4", "5 6"):
        arrays, found = (
            program.engine.forward.encode(
                np.int32([[*program.source_tokenizer.to_ids([source])[0], 3]])
            ),
            [],
        )
        for token, label in zip([2, 6, 8], [6, 8, 3], strict=True):
            arrays |= program.engine.forward.step(arrays | {"token": np.int32([token])})
            found.append(arrays.pop("log_probs")[0, label])
        assert_allclose(found, model.score([source], ["2 4"])[0].token_log_probs, atol=1e-3)
    assert program.translate(FEW.sources[:6]) == model.translate(FEW.sources[:6])


@pytest.mark.slow
@pytest.mark.parametrize("format", BOTH)
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_model_of_mixed_precision_exports(policy, format, tmp_path):
    keras.config.set_dtype_policy(policy)
    model = tiny_model(encoder=PLAINEST["encoder"])
    model.export(tmp_path, format)
    engine, ids, sos = runtime(tmp_path).engine.forward, np.int32([[5, 3]]), np.int32([2])
    found = engine.step(engine.encode(ids) | {"token": sos})["log_probs"]
    assert_allclose(found, tf.nn.log_softmax(model((ids, sos[None])))[0], atol=0.1)


@both(slow="litert")
def test_int8_is_small_and_still_right_in_several_threads(format, trained, tmp_path):
    trained.export(tmp_path, format, int8=True)
    float_bytes = 4 * trained.core.count_params()
    if format == "onnx":
        assert (tmp_path / "weights.bin").stat().st_size < 0.35 * float_bytes
    else:
        trained.export(tmp_path / "float", format)
        sizes = [(each / "model.tflite").stat().st_size for each in (tmp_path, tmp_path / "float")]
        assert sizes[0] < 0.7 * sizes[1]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(runtime(tmp_path).translate, FEW.sources * 5))
    assert outputs == trained.translate(FEW.sources) * 5


@pytest.mark.slow
def test_onnx_stores_tied_embeddings_once(tmp_path):
    model = tiny_model(tokenizer=ks.WordTokenizer(map(str, range(20_000))), **PLAINEST)
    model.save(tmp_path / "model.keras")
    assert main(["export", f"{tmp_path}/model.keras", f"{tmp_path}/out", "--format=onnx"]) == 0
    names = ("weights.bin", "encode.onnx", "step.onnx")
    size = sum((tmp_path / "out" / name).stat().st_size for name in names)
    assert 1 < size / (4 * model.core.count_params()) < 1.1


@both(slow="onnx")
def test_the_folder_runs_without_tensorflow_and_answers_line_by_line(format, tmp_path):
    name = {"litert": "subwords.keras", "onnx": "lookups.keras"}[format]
    model, texts = ks.load(ROOT / "tests" / "format_1" / name), ["하나", "", "둘  🦜", "One"]
    model.export(tmp_path, format)
    expected = model.translate(texts, verbose=False)
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({NOT_INSTALLED})); "
    script += f"runpy.run_path({str(tmp_path / 'translate.py')!r}, run_name='__main__')"
    printed = python("-c", script, input="\r\n".join(texts), env={"LC_ALL": "C"}).stdout
    assert printed.splitlines() == expected
    engine = {"litert": "ai-edge-litert", "onnx": "onnxruntime"}[format]
    assert engine in (tmp_path / "requirements.txt").read_text().split()

    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes) as process:
        process.stdin.write("하나\n".encode())
        assert process.stdout.readline().decode() == f"{expected[0]}\n"  # The input is still open.
        out, err = process.communicate(b"One\n\xff\nOne\n")
    assert (process.returncode, out.decode()) == (1, f"{expected[3]}\n")
    assert "translate.py: error: line 3: " in err.decode()


WITHOUT_TELEMETRY = """
import os, runpy, sys

def check(event, arguments):  # It stops the import, so that even a failing test sends nothing.
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"

sys.addaudithook(check)
runpy.run_path("translate.py", run_name="__main__")
"""


def test_onnx_runtime_starts_without_telemetry_and_writes_nothing_at_home(tmp_path):
    tiny_model(**PLAINEST).export(tmp_path / "out", "onnx")
    (home := tmp_path / "home").mkdir()
    command = [sys.executable, "-c", WITHOUT_TELEMETRY]
    subprocess.run(command, input=b"1 2", cwd=tmp_path / "out", env={"HOME": home}, check=True)
    assert not list(home.iterdir())


def test_no_line_is_cut_where_a_chunk_of_the_input_ends():
    from kseq2seq.export.translate import waiting_lines

    lines = [b"x" * (number % 700) for number in range(1000)]
    stream = io.BufferedReader(io.BytesIO(b"\n".join(lines)))
    chunks = [*iter(lambda: waiting_lines(stream), [])]
    assert len(chunks) > 1
    assert sum(chunks, []) == lines


@both(slow="litert")
def test_names_numbers_a_glossary_and_a_memory_come_through(format, namer, tmp_path):
    built_in = {"glossary": {"bana": "고양이"}, "memory": {"the dani sees.": "As written"}}
    namer.export(tmp_path, format, **built_in)
    texts = [
        "the iPhone sees the 35,000.",
        "A1, B2, C3, D4, E5",
        "고양이 🦜",
        "🐱 THE DANI SEES THE BANA!!\nthe <b>dani</b> sees the -7... 1 2",
        "the dani sees.\nthe dani likes the bara.",
        *animals(70, seed=2).sources,  # More than one batch.
    ]
    program = runtime(tmp_path)
    for options in ({}, {"beam_size": 1}, {"length_penalty": 0.0}):
        assert program.translate(texts, **options) == namer.translate(texts, **built_in, **options)
    assert program.translate(texts[4]).startswith("As written\n")
    with pytest.raises(ValueError, match="the limit is 1024"):
        program.translate("q " * 600)


def test_an_export_refuses_by_name_what_only_keras_can_do(tmp_path):
    tiny_model(**PLAINEST).export(tmp_path, "onnx")
    program = runtime(tmp_path)
    for option in ({"banned": ["1"]}, {"exhaustive": True}, {"beam_sise": 3}):
        with pytest.raises(ValueError, match=f"`{next(iter(option))}`"):
            program.search("1", **option)
    with pytest.raises(ValueError, match="would cost more"):
        program.translate("1", beam_size=10_000, max_length=200)
    with pytest.warns(UserWarning, match="never seen 'x'"):
        program.search("1 x")


@both(slow="litert")
def test_tags_copying_corrections_a_word_list_and_the_models_own_defaults(
    format, inflector_folder, tmp_path
):
    shutil.copy(inflector_folder / "model.keras", tmp_path)
    (tmp_path / "corrections.tsv").write_text("gehen\tging\tV;PST\n")
    model = ks.load(tmp_path)
    texts = ["Ølaben\tPST; V;X", "laben", "\tV", "la\0ben\tV;PST", *verbs(9, seed=3).sources]
    search = {"beam_size": 7, "length_penalty": 0.5}
    last = model.search(texts[-1], n_best=7, **search)[-1].text  # A beam of five would lack it.
    changed(model, listing=listing(WordList({last: 100.0}, {"e\n": 0.5}, 0.1), beam_size=7))
    model.export(tmp_path / "out", format, length_penalty=0.5)
    outputs = runtime(tmp_path / "out").translate([*texts, "Gehen\tV;PST"])
    assert outputs == [*model.translate(texts[:-1], verbose=False, **search), last, "Ging"]


@pytest.mark.parametrize("format", BOTH)
def test_several_models_with_backward_ones(format, inflector, tmp_path):
    def another(kind):
        options = {"tokenizer": inflector.source_tokenizer, "placeholders": inflector.placeholders}
        return tiny_model(kind=kind, made_up=0.1, **options, **PLAINEST)

    kinds = BackwardSeq2Seq, ks.Seq2Seq, BackwardSeq2Seq
    several, texts = ks.Ensemble([inflector, *map(another, kinds)]), verbs(20, seed=3).sources
    for judge in several.ensembled[1::2]:  # Strong opinions, which depend on the source too.
        judge.core.set_weights([8 * weight for weight in judge.core.get_weights()])
    several.export(tmp_path, format)
    expected = several.translate(texts, verbose=False)
    assert runtime(tmp_path).translate(texts) == expected
    found, keras_found = (
        each.search(texts, n_best=2, verbose=False) for each in (runtime(tmp_path), several)
    )
    assert_alike(found, keras_found)
    assert expected != ks.Ensemble(several.ensembled[::2]).translate(texts, verbose=False)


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


def test_what_cannot_apply_is_named_before_anything_is_written(tmp_path):
    class Own(ks.WordTokenizer):
        pass

    model, folder = tiny_model(**PLAINEST), tmp_path / "new" / "out"
    own = tiny_model(tokenizer=Own(["a"]), **PLAINEST)
    other = tiny_model(tokenizer=ks.WordTokenizer(["a"]), target_tokenizer=digits(), **PLAINEST)
    ensemble = ks.Ensemble([model, other])
    with pytest.raises(ValueError, match="`int8` does not apply"):
        model.export(folder, int8=True)
    for format in (*BOTH, "web"):
        with pytest.raises(ValueError, match="`min_length` does not apply"):
            model.export(folder, format, min_length=2)
        with pytest.raises(ValueError, match="different source vocabularies"):
            ensemble.export(folder, format)
    for format in ("onnx", "web"):
        with pytest.raises(ValueError, match="does not apply to a Own"):
            own.export(folder, format)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_operation_that_onnx_lacks_is_named(tmp_path):
    class Unusual(ks.Attention):
        def score(self, query, keys):
            return tf.math.lgamma(tf.matmul(query, keys, transpose_b=True) ** 2 + 1)

    with pytest.raises(ValueError, match="uses Lgamma, which ONNX lacks"):
        tiny_model(decoder={"attention": Unusual()}).export(tmp_path / "out", "onnx")
    assert not list(tmp_path.iterdir())
