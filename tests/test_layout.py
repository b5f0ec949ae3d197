"""The package's imports point one way, and importing it leaves the process as it was."""

import ast
import graphlib
import re
import shutil
from dataclasses import fields

import pytest
from released import FORMAT_4
from toys import ROOT, python

import kseq2seq as ks
from kseq2seq import metrics
from kseq2seq.common import choices
from kseq2seq.data.tokenizers import TOKENIZERS
from kseq2seq.export.exporter import FORMATS
from kseq2seq.layers.attention import ATTENTIONS
from kseq2seq.layers.cells import CELLS
from kseq2seq.search.options import SearchKeywords
from kseq2seq.tool.runs.presets import PRESETS

LEVELS = [
    ["__main__", "__init__"],
    ["tool"],
    ["model", "ensemble"],
    ["training"],
    ["base"],
    ["export"],
    ["engines"],
    ["data", "layers"],
    ["translator"],
    ["search"],
    ["upgrades"],
    ["folder"],
    ["pairs"],
    ["text"],
    ["metrics", "plots"],
    ["common"],
]
LEVEL_OF = {name: level for level, names in enumerate(LEVELS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "kseq2seq" and name[1:])


def test_imports_point_down():
    for path in (ROOT / "kseq2seq").rglob("*.py"):
        own = path.relative_to(ROOT / "kseq2seq").parts[0].removesuffix(".py")
        for part in set(imported_parts(path)) - {own}:
            if (path.name, part) == ("memory.py", "tool"):  # For `memory="a file"`; see below.
                continue
            assert LEVEL_OF[part] >= LEVEL_OF[own], f"{path} imports {part}"
            assert not {own, part} <= {"data", "layers", "search"}, f"{path} imports {part}"


def test_the_library_loads_nothing_of_the_tool_and_keras_finds_its_classes():
    script = f"""
import sys, kseq2seq as ks
assert "keras" not in sys.modules
import keras
model = keras.saving.load_model({str(FORMAT_4 / "sentences.keras")!r})
ks.BLEUCallback, ks.Checkpoint, ks.Corpus, ks.Ensemble
print(type(model) is ks.Seq2Seq, [name for name in sys.modules if name.startswith("kseq2seq.tool")])
"""
    assert python("-c", script).stdout == "True []\n"


def test_a_type_checker_knows_the_search_options(tmp_path):
    assert [*SearchKeywords.__annotations__] == [field.name for field in fields(ks.SearchOptions)]
    (program := tmp_path / "program.py").write_text("""
import kseq2seq as ks
model = ks.load("run")
one: str = model.translate("a", beam_size=3)
many: list[list[ks.Hypothesis]] = model.search(["a"], n_best=2)
model.translate("a", beam_sise=3)
wrong: str = model.translate(["a"])
""")
    # Only our own package is read, since following Keras's imports would take a minute.
    flags = (
        "--no-site-packages",
        "--follow-imports=silent",
        f"--cache-dir={tmp_path}",
        "--no-warn-unused-ignores",
    )
    printed = python("-m", "mypy", *flags, program, cwd=ROOT, check=False).stdout
    assert set(re.findall(r"program.py:(\d+): error", printed)) == {"6", "7"}, printed


def test_no_modules_import_each_other_in_a_circle():
    def name_of(path):
        return ".".join(path.relative_to(ROOT).with_suffix("").parts)

    def imports_of(path):
        found = re.findall(r"from (kseq2seq\S*) import \(?([\w, ]*)", path.read_text("utf-8"))
        inner = {f"{module}.{name}" for module, names in found for name in names.split(", ")}
        return inner | {module for module, _ in found}

    files = (ROOT / "kseq2seq").rglob("*.py")
    assert (
        len(
            [*graphlib.TopologicalSorter({name_of(f): imports_of(f) for f in files}).static_order()]
        )
        > 100
    )


def test_the_flags_offer_what_the_package_has():
    offered = [getattr(choices, name) for name in ["CELLS", "ATTENTIONS", "TOKENIZERS", "PRESETS"]]
    assert offered == [*map(tuple, [CELLS, ATTENTIONS, TOKENIZERS, PRESETS])]
    assert (tuple(FORMATS), tuple(metrics.METRICS)) == (choices.FORMATS, choices.METRICS)


@pytest.mark.parametrize("command", ["--help", "train --wrong", "correct . new.tsv"])
def test_a_command_that_needs_no_tensorflow_imports_none(command, trained_file, write, tmp_path):
    shutil.copy(trained_file, tmp_path)
    write("new.tsv", "1 2\t3\n")
    done = python("-X", "importtime", "-m", "kseq2seq", *command.split(), cwd=tmp_path, check=False)
    assert done.returncode == (2 if "wrong" in command else 0)
    assert "kseq2seq.tool.documents" in done.stderr
    assert not re.search("tensorflow|keras", done.stderr)


def test_keras_is_quiet_if_it_is_imported_after_the_package(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = "import kseq2seq, keras; keras.utils.set_random_seed(0); kseq2seq.Encoder(4)"
    assert python("-c", script).stderr == ""


def test_importing_changes_neither_malloc_nor_the_streams_nor_the_environment():
    script = """
import ctypes, gc, os, sys
sys.argv, looked_up = ["kseq2seq"], []
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and looked_up.append(args[1]))
def state():
    names = ("KERAS_BACKEND", "TF_CPP_MIN_LOG_LEVEL")
    return sys.stderr, os.fstat(2).st_ino, gc.isenabled(), [*map(os.environ.get, names)]
before = state()
import kseq2seq
kseq2seq.Seq2Seq
print(state() == before, "mallopt" in looked_up)
"""
    assert python("-c", script).stdout.split() == ["True", "False"]
