"""The `translate.py` of a LiteRT or an ONNX folder, and the copy of the translator that it runs."""

import hashlib
import re
from pathlib import Path

from kseq2seq.engines.portable_folder import NGRAMS_FILE

PROGRAM_FILES = (
    *("text.json", "rules.npz", "source.model", "target.model", NGRAMS_FILE),
    *("translate.py", "kseq2seq_runtime", "requirements.txt"),
)

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"(?m)^from kseq2seq\.(\S+) import (.*)")

_FINDING_THE_COPY = """\
# The copy is named after its contents, so one process can run the exports of several releases.
sys.modules.setdefault("{name}", type(sys)("{name}"))
sys.modules["{name}"].__path__ = [str(Path(__file__).with_name("kseq2seq_runtime"))]

"""


def write_program(folder: Path, format: str) -> None:
    """Adds the program to a folder that holds the graphs and the card."""
    sources: dict[Path, str] = {}
    _gather(script := _PACKAGE / "export" / "translate.py", sources)
    name = "kseq2seq_" + hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:8]
    for file, source in sources.items():
        source = _IMPORT.sub(rf"from {name}.\1 import \2", source)
        copy = folder / "kseq2seq_runtime" / file.relative_to(_PACKAGE)
        if file == script:
            copy, imports = folder / file.name, f"from {name}."
            source = source.replace(imports, _FINDING_THE_COPY.format(name=name) + imports, 1)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(source, encoding="utf-8")
    packages = [{"litert": "ai-edge-litert", "onnx": "onnxruntime"}[format], "numpy"]
    packages += ["sentencepiece"] * any(folder.glob("*.model"))
    (folder / "requirements.txt").write_text("\n".join(sorted(packages)) + "\n")


def _gather(file: Path, sources: dict[Path, str]) -> None:
    """Adds a module's source to `sources`, and those of our modules that it imports at its top."""
    if file in sources or not file.exists():
        return
    sources[file] = file.read_text("utf-8")
    for module, names in _IMPORT.findall(sources[file]):
        path = _PACKAGE.joinpath(*module.split("."))
        for imported in (path, *(path / name for name in names.split(", "))):
            _gather(imported.with_suffix(".py"), sources)
