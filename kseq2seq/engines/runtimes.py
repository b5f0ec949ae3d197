"""ONNX Runtime and LiteRT, which run a model's `encode` and `step`. Only one need be installed."""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]


class Runtime(Protocol):
    """A group of models as two functions of arrays.

    The `prefix` of the forward models is blank, and that of the others `backward_`. A training
    folder's cache may also have `fast_`: the forward models' step in eight bits.
    """

    batch_size: int
    """The most sources that it takes at once."""

    def encode(self, ids: np.ndarray) -> Arrays:
        """From `[sources, length]` ids, the `source_…` arrays and the first `state_…` arrays."""

    def step(self, inputs: Arrays, with_attention: bool = False) -> Arrays:
        """From those and each prefix's last `token`, the `log_probs` and the next `state_…`."""


class LiteRTRuntime:
    """Runs `model.tflite`, which takes one source at a time."""

    batch_size = 1

    def __init__(self, folder: Path, prefix: str) -> None:
        try:
            import ai_edge_litert.interpreter as lite
        except ImportError:
            if "tensorflow" not in sys.modules:
                raise
            lite = sys.modules["tensorflow"].lite  # `export` checks with this.

        interpreter = lite.Interpreter(str(folder / "model.tflite"))
        names = interpreter.get_signature_list()
        self._runners = {name: interpreter.get_signature_runner(name) for name in names}
        self._prefix, self._lock = prefix, threading.Lock()  # It has one set of buffers.

    def encode(self, ids: np.ndarray) -> Arrays:
        with self._lock:
            return self._runners[self._prefix + "encode"](ids=ids)

    def step(self, inputs: Arrays, with_attention: bool = False) -> Arrays:
        with self._lock:
            return self._runners["attend" if with_attention else self._prefix + "step"](**inputs)


class OnnxRuntime:
    """Runs `encode.onnx` and `step.onnx`. Each call takes one core, and threads may share it."""

    batch_size = 128

    def __init__(self, folder: Path, prefix: str) -> None:
        # Otherwise the import stores an id of this device, and queues an event for Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # The program may have imported it before.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3  # It would warn of each weight that a graph does not read.
        options.enable_cpu_mem_arena = False  # An arena would keep the largest batch's memory.
        encoder = "encode.onnx" if prefix == "fast_" else f"{prefix}encode.onnx"
        self._encode, self._step = (
            onnxruntime.InferenceSession(folder / name, options, ["CPUExecutionProvider"])
            for name in (encoder, f"{prefix}step.onnx")
        )
        self._encode_outputs, self._step_outputs = (
            [output.name for output in session.get_outputs() if output.name != "attention"]
            for session in (self._encode, self._step)
        )

    def encode(self, ids: np.ndarray) -> Arrays:
        return _run(self._encode, self._encode_outputs, {"ids": ids})

    def step(self, inputs: Arrays, with_attention: bool = False) -> Arrays:
        return _run(self._step, self._step_outputs + ["attention"] * with_attention, inputs)


def _run(session: Any, names: list[str], inputs: Arrays) -> Arrays:
    outputs = zip(names, session.run(names, inputs), strict=True)
    return {name.removeprefix("next_"): array for name, array in outputs}


RUNTIMES: dict[str, Callable[[Path, str], Runtime]] = {
    "litert": LiteRTRuntime,
    "onnx": OnnxRuntime,
    "web": OnnxRuntime,
}
