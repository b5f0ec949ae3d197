"""Opens a model for translating: through its folder's ONNX graphs, or if need be through Keras."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kseq2seq.folder import RunFolder
from kseq2seq.search.options import KERAS_OPTIONS
from kseq2seq.tool.runs.additions import in_folder, opened_from
from kseq2seq.tool.runs.onnx_cache import read_cache, write_cache
from kseq2seq.translator.translator import Translator


def translator_of(model: Any, options: Mapping[str, Any]) -> Translator:
    """The translator of a model or a path, with an engine that has these search options.

    With `memory=False`, it needs no right to read the folder's pairs.
    """
    if isinstance(model, str | os.PathLike):
        model = _opened(Path(model), options)
    translator = getattr(model, "translator", model)
    if options.get("memory") is False and translator.corrections:
        file = RunFolder(translator.corrections.parent).trained_on
        if not os.access(file, os.R_OK):
            return replace(translator, pairs=Translator.pairs)
    return translator


def _opened(path: Path, options: Mapping[str, Any]) -> Translator:
    """Only the model of a training folder has a cache, whether the folder or its file is named."""
    folder = RunFolder(path if path.is_dir() else path.parent)
    is_of_run = folder.model.is_file() and (
        path.is_dir() or path == folder.model and folder.record()
    )
    uses_cache, fast = (
        is_of_run and not any(map(options.get, KERAS_OPTIONS)),
        bool(options.get("fast")),
    )
    if not (uses_cache and (cached := read_cache(folder, fast))):
        from kseq2seq.tool.runs.loading import load  # This import takes seconds.

        if not uses_cache:
            return load(path).translator
        keras_translator = in_folder(load(folder.model).translator, folder)
        write_cache(keras_translator, folder, fast)
        cached = read_cache(folder) or keras_translator.alone()
    return opened_from(cached, folder) if path.is_dir() else cached
