"""Saving models, and opening saved ones."""

import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import keras

from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import OutputKind, is_remote, replacing

MODEL_FILE, WORD_LIST_FILE = "model.keras", "word_list.json"
PAIRS_FILE, EARLIER_PAIRS_FILE = "trained_on.jsonl", "trained_on_earlier.jsonl"

_UNZIPPED_MODEL = OutputKind(
    "an unzipped model", b'"kseq2seq', ("config.json", "metadata.json", "model.weights.h5")
)


class StoredModel(keras.Model):
    """The base of models and ensembles. Saving never damages the file that was there before."""

    def save(
        self, filepath: FilePath, overwrite: bool = True, zipped: bool | None = None, **kwargs: Any
    ) -> None:
        """Keras's `save`, to a `.keras` file. If it fails, an older file stays whole."""
        if str(filepath).endswith((".h5", ".hdf5")):
            raise ValueError(
                f"`filepath` {filepath} asks for Keras's old HDF5 format, which cannot hold this "
                "model. End the name in .keras."
            )
        kind = _UNZIPPED_MODEL if zipped is False else None
        _write_safely(partial(super().save, zipped=zipped, **kwargs), filepath, overwrite, kind)

    def save_weights(
        self, filepath: FilePath, overwrite: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        save = super().save_weights
        _write_safely(lambda path: save(path, True, *args, **kwargs), filepath, overwrite)

    def quantize(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            "`quantize` does not apply to kseq2seq's layers. For weights in eight bits, export to "
            'LiteRT: model.export(folder, format="litert", int8=True).'
        )


def _write_safely(
    write: Callable[[FilePath], None],
    path: FilePath,
    overwrite: bool,
    kind: OutputKind | None = None,
) -> None:
    """A single file needs no `kind`: Keras insists on a name that says what the file holds."""
    if is_remote(path):
        write(path)  # Keras uploads a file that it has first written whole.
    elif overwrite or not Path(path).exists() or input(f"Replace {path}? [y/n] ").strip() == "y":
        with replacing(Path(path), kind) as scratch:
            write(scratch)


def load(path: FilePath) -> Any:
    """Opens a `.keras` file, zipped or not, or the best model of a training folder.

    From a folder, the model also has the folder's `training_pairs`, corrections and word list. It
    answers those pairs and corrections as they are written.
    """
    is_unzipped = Path(path, "config.json").is_file() and not Path(path, MODEL_FILE).exists()
    file = Path(path, MODEL_FILE) if Path(path).is_dir() and not is_unzipped else Path(path)
    if _UNZIPPED_MODEL.mark not in (
        (file / "config.json").read_bytes() if is_unzipped else read_config(file)
    ):
        raise ValueError(f"{file} is a Keras model, but not one of kseq2seq's.")
    try:
        model = keras.saving.load_model(file)
    except TypeError as error:
        if not (missing := re.search(r"Could not locate class '(\w+)'", str(error))):
            raise
        raise ValueError(
            f"{file} uses the class {missing[1]}, which is not kseq2seq's. Open it from Python, "
            "after the code that defines the class and registers it with Keras."
        ) from None
    if file != Path(path) and hasattr(model, "observed"):
        model.observed.open_folder(Path(path))
    return model


def read_config(file: Path) -> bytes:
    """The configuration in a `.keras` file. A missing or damaged file is refused."""
    if not file.is_file():
        raise ValueError(f"There is no model at {file}. Name a .keras file or a training folder.")
    try:
        with zipfile.ZipFile(file) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
            return archive.read("config.json")
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(
            f"{file} is truncated, damaged or not a .keras model ({error}). Copy it again."
        ) from None
