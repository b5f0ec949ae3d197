"""A static folder whose page runs the model in the browser. Its scripts are in browser/."""

import base64
import shutil
from pathlib import Path

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.export.description import write_description
from kseq2seq.export.notices import NOTICES_FILE, notices
from kseq2seq.export.page import render_page
from kseq2seq.export.web_runtime import RUNTIME_FILES
from kseq2seq.inference.graphs import InferenceGraphs
from kseq2seq.search.options import SearchOptions

_SCRIPTS = sorted(Path(__file__).with_name("browser").glob("*.[jt]s"))
_MOST_CHARACTERS = 2_000

SITE_FILES = (
    *("text.json", "index.html", NOTICES_FILE),
    *RUNTIME_FILES,
    *(script.name for script in _SCRIPTS),
)


def write_site(
    graphs: InferenceGraphs,
    folder: Path,
    options: SearchOptions,
    name: str,
    runtime: dict[str, bytes],
) -> None:
    """Adds all the rest to a folder that holds the network."""
    spelling = graphs.codec.spelling
    following, lacking = spelling.characters
    tables = {
        "unwritable": spelling.unwritable,
        "blank": spelling.blank,
        "loose_bytes": spelling.loose_bytes,
        "following": following,
        "lacking": lacking,
    }
    write_description(
        graphs,
        folder,
        options,
        "web",
        spelling={key: table.astype(int).tolist() for key, table in tables.items()},
        keeps_numbers="numbers" not in graphs.codec.habits.rewritten,
    )
    for file, content in runtime.items():
        (folder / file).write_bytes(content)
    size = sum(file.stat().st_size for file in folder.iterdir() if file.suffix != ".js")
    page = render_page(graphs, name, options.split_sentences, _MOST_CHARACTERS, download_size=size)
    (folder / "index.html").write_text(page, encoding="utf-8", errors="replace")
    for script in _SCRIPTS:
        shutil.copyfile(script, folder / script.name)
    (folder / NOTICES_FILE).write_text(notices(), encoding="utf-8")


def check_subwords(tokenizer: SubwordTokenizer) -> None:
    """browser/tokenizer.js reads only the subwords that `SubwordTokenizer.train` makes."""
    model = ModelProto.FromString(base64.b64decode(tokenizer.get_config()["model"]))
    trainer = model.trainer_spec
    is_plain = model.normalizer_spec.name == "identity" and not trainer.user_defined_symbols
    if not (trainer.model_type == trainer.BPE and trainer.byte_fallback and is_plain):
        raise ValueError(
            "`format=web` does not apply to a SentencePiece model that `SubwordTokenizer.train` "
            "did not make. Export it with `format=onnx`."
        )
