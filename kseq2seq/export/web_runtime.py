"""onnxruntime-web, which runs the model in a browser: one pinned build, downloaded once."""

import hashlib
import http.client
import io
import os
import tarfile
import urllib.request
from contextlib import suppress
from pathlib import Path

from kseq2seq.common.writing import replacing

VERSION = "1.31.1"
"""With a new version, renew the copies of its licences too, as notices.py describes."""

_ARCHIVE = f"onnxruntime-web-{VERSION}.tgz"
_ADDRESS = f"https://registry.npmjs.org/onnxruntime-web/-/{_ARCHIVE}"
_SHA256 = "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c"

RUNTIME_FILES = {
    "onnxruntime.js": "package/dist/ort.wasm.bundle.min.mjs",  # Not every host knows `.mjs`.
    "onnxruntime.wasm": "package/dist/ort-wasm-simd-threaded.wasm",
}
"""Each file of an export, and its name in the archive."""


def runtime_files() -> dict[str, bytes]:
    """The contents of `RUNTIME_FILES`, from the user's copy of the archive or else from npm."""
    copy = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kseq2seq", _ARCHIVE)
    if not copy.exists():
        archive = _downloaded(copy)
    elif not _is_intact(archive := copy.read_bytes()):
        raise ValueError(f"{copy} has the wrong checksum. Delete it, and export again.")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {
            name: tar.extractfile(member).read()  # type: ignore[union-attr]
            for name, member in RUNTIME_FILES.items()
        }


def _downloaded(copy: Path) -> bytes:
    problem = f"A web export needs onnxruntime-web, and cannot get it from {_ADDRESS}"
    remedy = f"Try again, or fetch that file in another way and put it at {copy}."
    try:
        with urllib.request.urlopen(_ADDRESS, timeout=30) as response:
            archive = response.read()
    except (OSError, http.client.HTTPException) as error:
        raise ValueError(f"{problem}: {getattr(error, 'reason', error)}. {remedy}") from None
    if not _is_intact(archive):
        raise ValueError(f"{problem}: what arrived has the wrong checksum. {remedy}")
    with suppress(OSError):  # The copy only spares the next export a download.
        copy.parent.mkdir(parents=True, exist_ok=True)
        with replacing(copy) as scratch:
            scratch.write_bytes(archive)
    return archive


def _is_intact(archive: bytes) -> bool:
    return hashlib.sha256(archive).hexdigest() == _SHA256
