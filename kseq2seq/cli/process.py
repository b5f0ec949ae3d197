"""How the command sets up the process, which it owns."""

import os
import sys

import tensorflow as tf

from kseq2seq.allocator import keep_freed_memory
from kseq2seq.native_log import without_idle_lines


def prepare() -> None:
    """Makes the output UTF-8, tunes the allocator, and has TensorFlow look at the machine."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    keep_freed_memory()
    with without_idle_lines():  # TensorFlow logs each of those lines once, so now is the time.
        tf.config.list_physical_devices()
        if "TF_CONFIG" not in os.environ:  # A cluster must be joined before any operation.
            tf.raw_ops.Mul(x=tf.constant([1], tf.int64), y=tf.constant([1], tf.int64))
