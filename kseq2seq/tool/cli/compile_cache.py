"""XLA's disk cache, with which a second run on much the same pairs need not compile its step.

An entry is machine code, and XLA checks neither that it suits the processor nor that it is whole.
So the folder is private and is named for the machine, and each entry has a seal: an empty file
beside it, whose name holds the entry's checksum.
"""

import os
import platform
import shutil
import zlib
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

_FLAG = "--tf_xla_persistent_cache_directory"
_MOST_BYTES = 300 * 2**20


def open_cache() -> Path | None:
    """Points XLA at its folder, unless the user has chosen one or there is no safe place for it.

    This must precede TensorFlow's start. Child processes inherit it.
    """
    flags = os.environ.get("TF_XLA_FLAGS", "")
    if _FLAG in flags:
        return None
    with suppress(OSError, RuntimeError):
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kseq2seq")
        folder = root / f"xla-{zlib.crc32(_machine().encode()):08x}"
        for path in (root, folder):
            path.mkdir(0o700, parents=True, exist_ok=True)
        is_private = all(  # Others may read the root, which a download may have made.
            path.stat().st_uid == os.getuid() and not path.stat().st_mode & forbidden
            for path, forbidden in ((root, 0o022), (folder, 0o077))
        )
        # XLA ends the run if it cannot write an entry.
        if is_private and os.access(folder, os.W_OK) and shutil.disk_usage(root).free > _MOST_BYTES:
            _prune(folder)
            only_cpu = "--tf_xla_persistent_cache_device_types=CPU"
            os.environ["TF_XLA_FLAGS"] = f'{flags} {only_cpu} {_FLAG}="{folder}"'
            return folder
    return None


def seal(folder: Path | None) -> None:
    """Seals the entries that XLA has written. The next run deletes any that has no seal."""
    with suppress(OSError):
        for entry in folder.glob("*.pb") if folder else ():
            if not any(entry.parent.glob(f"{entry.name}.*.seal")):
                _seal_of(entry).touch()


def _prune(folder: Path) -> None:
    """Deletes the folder's damaged entries, and the oldest of any folder that exceed the bound."""
    size, entries = 0, folder.parent.glob("xla-*/*.pb")
    for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
        size += entry.stat().st_size
        if size > _MOST_BYTES or (entry.parent == folder and not _seal_of(entry).exists()):
            for file in entry.parent.glob(f"{entry.name}*"):
                file.unlink(missing_ok=True)


def _seal_of(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.{zlib.crc32(entry.read_bytes()):08x}.seal")


def _machine() -> str:
    """What compiled code depends on, beside the step itself."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else [f"model name {platform.node()}"]
    processor = {line for line in lines if line.startswith(("model name", "flags", "Features"))}
    builds = ("tensorflow", "tensorflow-cpu")
    versions = [found.version for name in builds for found in distributions(name=name)]
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "TF_XLA_FLAGS")]
    return repr([platform.machine(), sorted(processor), versions, flags])
