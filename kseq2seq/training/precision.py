"""Training steps in bfloat16, for a model that stays float32 and so runs well on any machine.

The one mechanism is Keras's dtype policy. A policy that the user gives the model holds everywhere.
`compile(precision=)` sets the layers' policy only while the training step is traced, because
search is slower in 16 bits.
"""

from pathlib import Path

import tensorflow as tf

_CPU_INFO = Path("/proc/cpuinfo")


def is_on_cpu() -> bool:
    """Whether TensorFlow sees no GPU."""
    return not tf.config.get_visible_devices("GPU")


def gains_from_bfloat16() -> bool:
    """Whether training is on a CPU that has instructions for it. It is checked on Linux only."""
    has_instructions = _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text()
    return has_instructions and is_on_cpu()


def training_policy(precision: str | None, uses_xla: bool) -> str | None:
    """The dtype policy that `compile(precision=)` asks for. None leaves the layers their own."""
    if precision != "auto":
        return precision
    return "mixed_bfloat16" if uses_xla and gains_from_bfloat16() else None
