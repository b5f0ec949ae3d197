"""Imports Keras, and checks that it runs on TensorFlow."""

import gc
import os

from kseq2seq.native_log import LOG_LEVEL, without_idle_lines

_WRONG_BACKEND = (
    "kseq2seq needs Keras's TensorFlow backend, not {!r}. "
    "Set KERAS_BACKEND=tensorflow in the environment before Keras is imported."
)


def _import_keras() -> None:
    """Two things are changed for the time of the import, and then put back.

    The garbage collector pauses, since it would add a fifth to the time and find little. And
    TensorFlow, which reads its log level only as it loads, is asked for warnings and errors alone,
    unless the user has chosen a level.
    """
    was_collecting, has_log_level = gc.isenabled(), LOG_LEVEL in os.environ
    gc.disable()
    os.environ.setdefault(LOG_LEVEL, "1")
    try:
        import keras
    except ModuleNotFoundError as error:
        if error.name not in ("jax", "torch", "openvino", "mlx"):
            raise
        raise ImportError(_WRONG_BACKEND.format(error.name)) from None
    finally:
        if was_collecting:
            gc.enable()
        if not has_log_level:
            del os.environ[LOG_LEVEL]
    if keras.backend.backend() != "tensorflow":
        raise ImportError(_WRONG_BACKEND.format(keras.backend.backend()))


with without_idle_lines():
    _import_keras()
