"""Writing files so that a crash loses nothing, and opening saved models."""

import fcntl
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras

from kseq2seq.checks import FilePath

MODEL_FILE = "model.keras"


def load(path: FilePath) -> Any:
    """Opens a `.keras` file, or the best model of a training folder."""
    file = Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise ValueError(f"There is no model at {file}. Name a .keras file or a training folder.")
    try:
        with zipfile.ZipFile(file) as archive:
            is_ours = b'"kseq2seq' in archive.read("config.json")
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(
            f"{file} is truncated, damaged or not a .keras model ({error}). Copy it again."
        ) from None
    if not is_ours:
        raise ValueError(f"{file} is a Keras model, but not one of kseq2seq's.")
    try:
        return keras.saving.load_model(file)
    except TypeError as error:
        if not (missing := re.search(r"Could not locate class '(\w+)'", str(error))):
            raise
        raise ValueError(
            f"{file} uses the class {missing[1]}, which is not kseq2seq's. Open it from Python, "
            "after the code that defines the class and registers it with Keras."
        ) from None


def make_folder(folder: Path) -> None:
    """Makes the folder and its parents, if they are missing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path. Once that is written and on the disk, it takes the place of `path`."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write {path}: {error.strerror or error}. What was saved before is whole; "
            "make room, and run the same command again.",
        ) from None
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other runs out of it. The lock ends with the process."""
    make_folder(folder)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(
                f"Another process is training in {folder}. Wait for it, or name another folder."
            ) from None
        yield
    finally:
        os.close(handle)
