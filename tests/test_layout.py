"""The package's imports point one way, and importing it leaves the process as it was."""

import ast

from toys import ROOT, python

LEVELS = [
    ["__main__", "__init__"],
    ["cli"],
    ["serving", "reports"],
    ["runs"],
    ["model", "backward", "ensemble"],
    ["training"],
    ["export"],
    ["translator"],
    ["data", "layers", "search"],
    ["folder"],
    ["documents"],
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
            yield from (name[1] for name in names if name[0] == "kseq2seq")


def test_imports_point_down():
    for path in (ROOT / "kseq2seq").rglob("*.py"):
        own = path.relative_to(ROOT / "kseq2seq").parts[0].removesuffix(".py")
        for part in set(imported_parts(path)) - {own}:
            assert LEVEL_OF[part] >= LEVEL_OF[own], f"{path} imports {part}"
            assert not {own, part} <= {"data", "layers", "search"}, f"{path} imports {part}"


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
print(state() == before, "mallopt" in looked_up)
"""
    assert python("-c", script).stdout.split() == ["True", "False"]
