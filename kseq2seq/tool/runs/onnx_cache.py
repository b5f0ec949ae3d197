"""A training folder's model as ONNX graphs, with which a command starts in a fraction of a second.

The graphs are only a cache. They are used if the model and each of their own files still have the
checksums that they had when the graphs were checked against Keras. Otherwise they are made again.
The step of a `fast` search is added when one is first asked for.
"""

import json
import shutil
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from kseq2seq.common.writing import replacing
from kseq2seq.engines.portable_folder import read_translator
from kseq2seq.folder import RunFolder
from kseq2seq.translator.translator import Translator

_VERSION = 1
"""Raise it whenever the cache's files change in form or in meaning."""

_CHECKSUMS = "checksums.json"


def read_cache(folder: RunFolder, fast: bool = False) -> Translator | None:
    """The translator of the model alone, if the cache is whole and belongs to this model."""
    try:
        recorded = json.loads((folder.onnx_cache / _CHECKSUMS).read_bytes())
        has_all = not fast or (folder.onnx_cache / "fast_step.onnx").exists()
        if has_all and recorded == _checksums(folder.model, folder.onnx_cache):
            return read_translator(folder.onnx_cache)
    except (OSError, ValueError, zipfile.BadZipFile):
        pass
    return None


def write_cache(translator: Any, folder: RunFolder, fast: bool = False) -> None:
    """Makes the cache from the Keras translator of the folder's model, if it can.

    It cannot where the folder is read-only, or a layer does not convert. Keras then translates.
    """
    from kseq2seq.export.exporter import write_onnx_cache  # It needs TensorFlow.

    shutil.rmtree(folder.onnx_cache, ignore_errors=True)
    try:
        with replacing(folder.onnx_cache) as scratch:
            scratch.mkdir()
            write_onnx_cache(translator, scratch, fast)
            (scratch / _CHECKSUMS).write_text(json.dumps(_checksums(folder.model, scratch)))
            for file in scratch.iterdir():
                shutil.copymode(folder.model, file)
    except Exception as error:  # A converter may raise anything.
        reason = str(error).partition(". ")[0]
        warnings.warn(f"Keras will translate, which starts slowly. {reason:.200}.", stacklevel=2)


def _checksums(model: Path, cache: Path) -> dict[str, Any]:
    with zipfile.ZipFile(model) as archive:  # A zip file lists the checksum of each of its parts.
        of_model = [[part.CRC, part.file_size] for part in archive.infolist()]
    files = (file for file in cache.iterdir() if file.name != _CHECKSUMS)
    of_files = {file.name: zlib.crc32(file.read_bytes()) for file in files}
    return {"version": _VERSION, "model": of_model, "files": of_files}
