"""What must happen before Keras and TensorFlow are imported."""

import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

_WRONG_BACKEND = (
    "kseq2seq needs Keras's TensorFlow backend, not {!r}. "
    "Set KERAS_BACKEND=tensorflow in the environment before Keras is imported."
)


def _is_our_command() -> bool:
    program = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else "".join(sys.argv[:1])
    return Path(program).name == "kseq2seq"


def _prepare_streams() -> None:
    """Output in UTF-8, and without the logs of TensorFlow's C++, which no setting fully stops."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
        sys.stderr = os.fdopen(os.dup(2), "w", 1, encoding="utf-8", errors="backslashreplace")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _keep_freed_memory() -> None:
    """Has glibc reuse large blocks, unless the environment configures it.

    XLA allocates its scratch space anew for every step. By default the system maps and clears
    those pages each time, which takes a quarter of the step.
    """
    is_configured = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_configured:
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # From malloc.h.
        for option, value in ((trim_threshold, 2**30), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def _import_keras() -> None:
    """With the garbage collector paused, which would add a fifth to the time and find little."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        import keras
    except ModuleNotFoundError as error:
        if error.name not in ("jax", "torch", "openvino", "mlx"):
            raise
        raise ImportError(_WRONG_BACKEND.format(error.name)) from None
    finally:
        if was_collecting:
            gc.enable()
    if keras.backend.backend() != "tensorflow":
        raise ImportError(_WRONG_BACKEND.format(keras.backend.backend()))


if _is_our_command():
    os.environ["KERAS_BACKEND"] = "tensorflow"
    _prepare_streams()
_keep_freed_memory()
_import_keras()
