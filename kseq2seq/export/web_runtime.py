"""onnxruntime-web, which runs the model in a browser: one pinned build, downloaded once."""

import os
import tarfile
from pathlib import Path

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
    import pooch  # Only now, since importing it warns in a notebook that has no widgets.

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kseq2seq")
    try:
        archive = pooch.retrieve(_ADDRESS, _SHA256, _ARCHIVE, cache)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"A web export needs onnxruntime-web, and cannot get it from {_ADDRESS}: {error} "
            f"Try again, or fetch that file in another way and put it at {cache / _ARCHIVE}."
        ) from None
    with tarfile.open(archive) as tar:
        return {
            name: tar.extractfile(member).read()  # type: ignore[union-attr]
            for name, member in RUNTIME_FILES.items()
        }
