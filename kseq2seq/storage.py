"""Writing files so that a crash loses nothing, and opening saved models."""

import errno
import fcntl
import os
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import keras
import tensorflow as tf

from kseq2seq.checks import FilePath

MODEL_FILE = "model.keras"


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
        _write_safely(partial(super().save, zipped=zipped, **kwargs), filepath, overwrite)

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


def _write_safely(write: Callable[[FilePath], None], path: FilePath, overwrite: bool) -> None:
    if _is_remote(path):
        write(path)  # Keras uploads a file that it has first written whole.
    elif overwrite or not Path(path).exists() or input(f"Replace {path}? [y/n] ").strip() == "y":
        with replacing(Path(path)) as scratch:
            write(scratch)


def load(path: FilePath) -> Any:
    """Opens a `.keras` file, zipped or not, or the best model of a training folder."""
    is_unzipped = Path(path, "config.json").is_file() and not Path(path, MODEL_FILE).exists()
    file = Path(path, MODEL_FILE) if Path(path).is_dir() and not is_unzipped else Path(path)
    if b'"kseq2seq' not in (
        (file / "config.json").read_bytes() if is_unzipped else read_config(file)
    ):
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


def local_path(name: str, path: FilePath) -> Path:
    """The argument as a path. An address such as gs://… would otherwise become a local folder."""
    if _is_remote(path):
        raise ValueError(
            f"`{name}` is {path}, but only a local folder can be written safely. Name one, and "
            "copy it there afterwards."
        )
    return Path(path)


def _is_remote(path: FilePath) -> bool:
    """`Path` turns gs://bucket into gs:/bucket, so one slash is enough."""
    return bool(re.match(r"[a-z][a-z0-9]+:/", str(path)))


def make_folder(folder: Path) -> None:
    """Makes the folder and its parents, if they are missing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another."
        ) from None


@contextmanager
def replacing(path: Path, is_folder: bool = False) -> Iterator[Path]:
    """Yields a scratch path to write a file or a folder to, which then takes the place of `path`.

    Nothing is moved until all of it is on the disk, and moving needs no room. So a failure leaves
    the old files whole. Other files in a folder are kept.
    """
    target, existed = path.resolve(), path.exists()
    if is_folder:
        make_folder(path)
    home = target if is_folder else target.parent
    scratch = home / f".partial-{target.name}"
    try:
        _remove(scratch)  # A killed process may have left it.
        scratch.mkdir()
        yield scratch if is_folder else scratch / path.name
        _move_files(scratch, home, renamed={} if is_folder else {path.name: target.name})
    except (OSError, tf.errors.OpError) as error:
        reason = getattr(error, "strerror", None) or getattr(error, "message", error)
        raise OSError(
            getattr(error, "errno", None) or errno.EIO,
            f"Cannot write {path}: {str(reason).splitlines()[0]}. What was saved before is whole. "
            "Check that the folder exists, can be written and has room, and try again.",
        ) from None
    finally:
        _remove(scratch)
        if is_folder and not existed and not any(target.iterdir()):
            target.rmdir()


def _move_files(scratch: Path, home: Path, renamed: dict[str, str]) -> None:
    places = {}
    for entry in sorted(scratch.rglob("*")):
        name = str(entry.relative_to(scratch))
        place = home / renamed.get(name, name)
        if entry.is_dir():
            place.mkdir(exist_ok=True)
            continue
        with entry.open("rb") as file:
            os.fsync(file.fileno())
        places[entry] = place
    for entry, place in places.items():
        entry.replace(place)


def _remove(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    with suppress(OSError):
        scratch.unlink()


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
