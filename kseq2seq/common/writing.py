"""Writing files so that nothing is lost: not the user's own files, and not an earlier output.

One rule holds for every path: only our own earlier output of the same kind is replaced. The new
output is first written beside it, and takes its place once it is whole.
"""

import errno
import json
import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kseq2seq.common.checks import FilePath

_SCRATCH_PREFIX = ".partial-"
_SECONDS_UNTIL_ABANDONED = 3600


class OutputKind(NamedTuple):
    """A kind of file or folder that we write, and how to recognise an earlier one."""

    name: str
    """For messages, such as "a report"."""

    mark: bytes
    """A regular expression for something that each output of this kind holds."""

    files: tuple[str, ...] = ()
    """For a folder, every name that we may write in it. The first file holds the mark."""

    is_for_editing: bool = False
    """Whether people write in it. It is then replaced only while it is as we left it."""


def check_replaceable(path: Path, kind: OutputKind) -> None:
    """Refuses a path where writing this kind of output would replace something else."""
    if kind.files and path.is_file():
        raise ValueError(f"Cannot make the folder {path}: a file has that name. Name another.")
    places = [path / name for name in kind.files] or [path]
    taken = [place for place in places if place.exists() and place.stat().st_size]
    if taken and not (places[0].is_file() and re.search(kind.mark, places[0].read_bytes())):
        lost = f"its {' and '.join(place.name for place in taken)}" if kind.files else "it"
        raise ValueError(
            f"{path} is not {kind.name} of kseq2seq's, and writing there would replace {lost}. "
            "Name another path, or move that away."
        )
    if taken and kind.is_for_editing and path.stat().st_mtime_ns % 10**9 != _seal(path):
        raise ValueError(
            f"{path} has been edited or copied since it was written, and may hold someone's work. "
            "Name another path, or move that away."
        )


def _seal(file: Path) -> int:
    """A checksum, as the nanoseconds of the file's time of change.

    It needs no room in the file and no second file. Where it gets lost, the file counts as edited.
    """
    return zlib.crc32(file.read_bytes()) % 10**6 * 1000


@contextmanager
def replacing(path: Path, kind: OutputKind | None = None) -> Iterator[Path]:
    """Yields a scratch path to write a file or a folder to, which then takes the place of `path`.

    Nothing is moved until all of it is on the disk, and moving needs no room. So a failure leaves
    the old files whole. A replaced file keeps its permissions, and a folder keeps its other files.

    Args:
        path: Where the output belongs. A symbolic link is followed.
        kind: What may be replaced. Leave it out for a file whose caller has checked that, such as
            one inside a training folder.
    """
    target, own_files = path.resolve(), kind.files if kind else ()
    if kind:
        check_replaceable(path, kind)
        make_folder(target.parent)
    # Moving works only within one file system, and a folder may be a mounted one.
    home = target if own_files and target.is_dir() else target.parent
    try:
        _remove_abandoned_scratch(home)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=home) as name:
            scratch = Path(name)
            written = scratch / (path.name or target.name)
            if own_files:
                written.mkdir()
            yield written
            if kind and kind.is_for_editing:
                check_replaceable(path, kind)  # It may have been edited in the meantime.
                sealed = int(time.time() - 1) * 10**9 + _seal(written)
                os.utime(written, ns=(sealed, sealed))
            _flush_to_disk(scratch)
            if own_files:
                _publish_folder(written, target, own_files)
            else:  # Keras may write a file in several shards.
                for entry in list(scratch.iterdir()):
                    _move(entry, target if entry == written else home / entry.name)
    except OSError as error:
        reason = error.strerror or error
        raise OSError(
            error.errno or errno.EIO,
            f"Cannot write {path}: {str(reason).splitlines()[0]}. What was saved before is whole. "
            "Check that the folder exists, can be written and has room, and try again.",
        ) from None


@contextmanager
def claimed(name: str, path: FilePath) -> Iterator[Path]:
    """Keeps other writers from the path of a new file, which the argument `name` gives."""
    _check_free(name, file := local_path(name, path))
    make_folder(file.parent)
    lock = file.resolve().with_name(f".{file.resolve().name}.lock")
    with locked(lock, f"`{name}` is {file}, which another process is writing. Name a new file."):
        yield file


@contextmanager
def creating(name: str, file: Path, original: FilePath) -> Iterator[Path]:
    """`replacing`, for a `claimed` file. It is closed to whoever may not read its original."""
    with replacing(file) as scratch:
        yield scratch
        if os.path.isfile(original):
            scratch.chmod(scratch.stat().st_mode & (os.stat(original).st_mode | 0o600))
        _check_free(name, file)


def _check_free(name: str, file: Path) -> None:
    if file.is_dir() or (file.exists() and file.stat().st_size):
        raise ValueError(
            f"`{name}` is {file}, which exists and may hold someone's work. Name a new file."
        )


@contextmanager
def locked(file: Path, refusal: str) -> Iterator[None]:
    """Holds a lock that ends with the process, or raises the refusal if another holds it."""
    from filelock import FileLock, Timeout  # It is slow to import, and an export lacks it.

    try:
        lock = FileLock(file).acquire(timeout=0)
    except Timeout:
        raise ValueError(refusal) from None
    with lock:
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def write_private(path: Path, text: str) -> None:
    """Replaces a file of a training folder. The user's own may be closed to other accounts too."""
    with replacing(path) as scratch:
        scratch.touch(0o600)
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: object) -> None:
    """Replaces a JSON file that holds nothing private."""
    with replacing(path) as scratch:
        text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def _publish_folder(written: Path, target: Path, own_files: tuple[str, ...]) -> None:
    """A new folder appears at once. In one that exists, the file with the mark arrives last."""
    if not target.exists():
        written.rename(target)
        return
    new_files = [entry.name for entry in written.iterdir()]
    for name in sorted(new_files, key=lambda name: name == own_files[0]):
        _move(written / name, target / name)
    for name in set(own_files) - set(new_files):  # These belong to the earlier output alone.
        if (target / name).is_file():
            (target / name).unlink()


def _move(entry: Path, place: Path) -> None:
    if entry.is_dir() and place.is_dir():
        for inner in list(entry.iterdir()):
            _move(inner, place / inner.name)
        return
    if place.exists():
        shutil.copymode(place, entry)
    entry.replace(place)


def _flush_to_disk(folder: Path) -> None:
    for entry in filter(Path.is_file, folder.rglob("*")):
        with entry.open("rb") as file:
            os.fsync(file.fileno())


def _remove_abandoned_scratch(home: Path) -> None:
    """A killed process leaves its scratch behind. A recent one may be another writer's."""
    for scratch in home.glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                shutil.rmtree(scratch)


def local_path(name: str, path: FilePath) -> Path:
    """The argument as a path. An address such as gs://… would otherwise become a local folder."""
    if is_remote(path):
        raise ValueError(
            f"`{name}` is {path}, but only a local folder can be written safely. Name one, and "
            "copy it there afterwards."
        )
    return Path(path)


def is_remote(path: FilePath) -> bool:
    """Whether it is an address. `Path` turns gs://bucket into gs:/bucket, so one slash will do."""
    return bool(re.match(r"[a-z][a-z0-9]+:/", str(path)))


def make_folder(folder: Path) -> None:
    """Makes the folder and its parents, if they are missing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another."
        ) from None
