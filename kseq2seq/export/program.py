"""The `translate.py` of a LiteRT or an ONNX folder, and the files that it reads."""

import base64
import re
from pathlib import Path

import numpy as np

from kseq2seq.data.tokenizers import EOS
from kseq2seq.export.description import kind_of, write_description
from kseq2seq.search.constraints.rules import WellFormedOutput
from kseq2seq.search.options import SearchOptions
from kseq2seq.translator.translator import Translator

PROGRAM_FILES = (
    *("text.json", "rules.npz", "source.model", "target.model"),
    *("translate.py", "requirements.txt"),
)

_ENGINE_PACKAGES = {"litert": "ai-edge-litert", "onnx": "onnxruntime"}


def write_program(
    translator: Translator, folder: Path, options: SearchOptions, format: str
) -> None:
    """Writes all of the folder but the network."""
    write_description(translator, folder, options, format)
    codec, requirements = translator.codec, {_ENGINE_PACKAGES[format], "numpy"}
    sides = {"source": codec.source_tokenizers[0].untagged(), "target": codec.target_tokenizer}
    for side, tokenizer in sides.items():
        if kind_of(tokenizer) == "subword":
            model = base64.b64decode(tokenizer.get_config()["model"])
            (folder / f"{side}.model").write_bytes(model)
            requirements.add("sentencepiece")
    well_formed = WellFormedOutput(codec.spelling, EOS, min_length=0)
    well_formed.bans |= translator.graphs.is_foreign
    names = ("shows", "bans", "loose_bytes", "following", "room_needed")
    np.savez_compressed(
        folder / "rules.npz", **{name: getattr(well_formed, name).numpy() for name in names}
    )
    program = _as_one_file("export.runtime.translate", included=set())
    (folder / "translate.py").write_text(program, encoding="utf-8")
    (folder / "requirements.txt").write_text("\n".join(sorted(requirements)) + "\n")


def _as_one_file(module: str, included: set[str]) -> str:
    """A module's source, in which each first import from kseq2seq gives way to what it imports."""
    if module in included:
        return ""
    included.add(module)
    source = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    own_import = r"(?m)^from kseq2seq\.(\S+) import .*\n"
    text = source.read_text("utf-8") + "\n\n"
    return re.sub(own_import, lambda match: _as_one_file(match[1], included), text)
