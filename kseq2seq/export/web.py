"""A static folder whose page runs the model in the browser. Its scripts are in browser/.

A browser or a host may keep some files of an earlier export, and those must never run with the new
ones. So text.json holds the checksums of the network's files, the version of the scripts, and an id
that index.html shares. Each script holds that version too, and is asked for under it.
"""

import hashlib
import re
import shutil
import zlib
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from kseq2seq.data.spelling import Spelling
from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.engines.keras_translator import KerasTranslator
from kseq2seq.export.description import write_description
from kseq2seq.export.notices import NOTICES_FILE, notices
from kseq2seq.export.page import Site, render_page
from kseq2seq.export.web_runtime import RUNTIME_FILES
from kseq2seq.search.options import SearchOptions

_SCRIPTS = sorted(Path(__file__).with_name("browser").glob("*.[jt]s"))

SITE_FILES = (
    *("text.json", "index.html", NOTICES_FILE),
    *RUNTIME_FILES,
    *(script.name for script in _SCRIPTS),
)


def write_site(
    translator: KerasTranslator,
    folder: Path,
    options: SearchOptions,
    name: str,
    runtime: dict[str, bytes],
) -> None:
    """Adds all the rest to a folder that holds the network."""
    for file, content in runtime.items():
        (folder / file).write_bytes(content)
    binaries = sorted(file for file in folder.iterdir() if file.suffix != ".js")
    checksums = {file.name: zlib.crc32(file.read_bytes()) for file in binaries}
    for script in _SCRIPTS:
        shutil.copyfile(script, folder / script.name)
    scripts = sorted(folder.glob("*.js"))
    version = _stamp(scripts)
    export_id = _digest(version, checksums, options.split_sentences)
    write_description(
        translator,
        folder,
        options,
        "web",
        export_id=export_id,
        scripts_version=version,
        checksums=checksums,
        spelling=spelling_tables(translator.graphs.spelling, translator.graphs.is_foreign),
        keeps_numbers="numbers" not in translator.card.habits.rewritten,
        reads_words=translator.card.habits.task.has_words,
        units=translator.card.habits.units,
    )
    size = sum(file.stat().st_size for file in [*binaries, folder / "text.json"])
    site = Site(export_id, [script.name for script in scripts], version, size)
    page = render_page(translator, name, vars(options), site)
    (folder / "index.html").write_text(page, encoding="utf-8", errors="replace")
    (folder / NOTICES_FILE).write_text(notices(), encoding="utf-8")


def spelling_tables(spelling: Spelling, is_foreign: Any = False) -> dict[str, Any]:
    """What browser/beam.js must know of the tokens to keep an output whole and visible."""
    following, lacking = spelling.characters
    tables = {
        "unwritable": spelling.unwritable | is_foreign,
        "blank": spelling.blank,
        "loose_bytes": spelling.loose_bytes,
        "following": following,
        "lacking": lacking,
    }
    return {key: table.astype(int).tolist() for key, table in tables.items()}


def _stamp(scripts: list[Path]) -> str:
    """Gives the scripts a version, which their contents decide, and returns it.

    It goes into the address of each import, where a host ignores it and a cache does not. It is
    also each script's last line, so that the page can tell a script that is old or was cut.
    """
    sources = {script: script.read_text("utf-8") for script in scripts}
    version = _digest(*sources.values())
    for script, source in sources.items():
        source = re.sub(r'(?m)(from "\./\w+\.js)";$', rf'\1?v={version}";', source)
        source = source.replace("{{ scripts_version }}", version)
        script.write_text(f'{source}\nexport const STAMP = "scripts {version}";\n', "utf-8")
    return version


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


def check_subwords(tokenizer: SubwordTokenizer) -> None:
    """browser/tokenizer.js reads only the subwords that `SubwordTokenizer.train` makes."""
    model = ModelProto.FromString(tokenizer.plain.model)
    trainer = model.trainer_spec
    is_plain = model.normalizer_spec.name == "identity" and not trainer.user_defined_symbols
    if not (trainer.model_type == trainer.BPE and trainer.byte_fallback and is_plain):
        raise ValueError(
            "`format=web` does not apply to a SentencePiece model that `SubwordTokenizer.train` "
            "did not make. Export it with `format=onnx`."
        )
