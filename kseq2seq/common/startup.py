"""Imports Keras, checks that it runs on TensorFlow, and later starts TensorFlow."""

import ctypes
import gc
import os
from functools import cache

from kseq2seq.common.allocator import share_one_heap
from kseq2seq.common.native_log import loading_quietly, without_idle_lines

_WRONG_BACKEND = (
    "kseq2seq needs Keras's TensorFlow backend, not {!r}. "
    "Set KERAS_BACKEND=tensorflow in the environment before Keras is imported."
)


def _import_keras() -> None:
    """The garbage collector pauses meanwhile, since it would add a fifth to the time."""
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


@cache
def start_tensorflow() -> None:
    """Has TensorFlow look at the machine, just before our first operation would make it do so.

    That is not done on import, since a program may configure TensorFlow afterwards.
    """
    import tensorflow as tf

    share_one_heap()
    with without_idle_lines():  # TensorFlow logs each of those lines once, so now is the time.
        tf.config.list_physical_devices()
        if "TF_CONFIG" not in os.environ:  # A cluster must be joined before any operation.
            tf.raw_ops.Transpose(x=[True], perm=[0])  # oneDNN says that it has no such kernel.


def _look_for_gpus_early() -> None:
    """Where no NVIDIA driver is installed, the search fails with an alarming line in the log.

    It is made now, while that line can be left out. With a driver it must wait, since a program may
    yet choose among the GPUs.
    """
    import tensorflow as tf

    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        tf.config.list_physical_devices()


with loading_quietly():
    _import_keras()
    _look_for_gpus_early()
