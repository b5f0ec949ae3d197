"""`load`: a model's file, or a training folder with all that it adds to its model."""

import re
from pathlib import Path
from typing import Any

import kseq2seq.common.startup  # noqa: F401  # It imports Keras quietly, and checks the backend.

import keras

from kseq2seq.common.checks import FilePath
from kseq2seq.ensemble import Ensemble
from kseq2seq.folder import RunFolder, stored_config
from kseq2seq.model import Seq2Seq
from kseq2seq.tool.runs.additions import opened_from


def load(path: FilePath) -> Seq2Seq | Ensemble:
    """Opens a `.keras` file, zipped or not, or the best model of a training folder.

    From a folder, the model also has the folder's `training_pairs`, corrections and word list. It
    answers those pairs and corrections as they are written.
    """
    folder = RunFolder(path)
    is_unzipped = Path(path, "config.json").is_file() and not folder.model.exists()
    file = folder.model if folder.path.is_dir() and not is_unzipped else folder.path
    stored_config(file)  # It explains a missing or damaged file.
    try:
        model = keras.saving.load_model(file)
    except TypeError as error:
        if not (missing := re.search(r"Could not locate class '(\w+)'", str(error))):
            raise
        raise ValueError(
            f"{file} uses the class {missing[1]}, which is not kseq2seq's. Open it from Python, "
            "after the code that defines the class and registers it with Keras."
        ) from None
    if file == folder.model and hasattr(model, "translator"):
        model.translator = opened_from(model.translator, folder)
    return model


def models_of(model: Any) -> list[Any]:
    """The models of an `Ensemble`; or else the one model, in a list."""
    return list(model.ensembled) if isinstance(model, Ensemble) else [model]
