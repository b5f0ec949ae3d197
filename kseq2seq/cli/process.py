"""How the command sets up the process, which it owns."""

import os
import re
import sys
import tempfile

import tensorflow as tf

from kseq2seq.allocator import keep_freed_memory

_NO_DRIVER = re.compile(r"cuInit.*\(303\)")
"""How TensorFlow reports, as an error, that the machine has no NVIDIA driver."""


def prepare() -> None:
    """Makes the output UTF-8, tunes the allocator, and looks for GPUs."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    keep_freed_memory()
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
        _find_devices()


def _find_devices() -> None:
    """Passes on what TensorFlow's C++ says of the GPUs, unless it is only that there is none."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        standard_error = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            tf.config.list_physical_devices()
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        log.seek(0)
        if not _NO_DRIVER.search(said := log.read()):
            sys.stderr.write(said)
