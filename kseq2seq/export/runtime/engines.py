"""The engines, which run a model's `encode` and `step`. A folder needs only its own installed."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]


class Engine(Protocol):
    """The forward models, or with the `prefix` backward_ the others, as two functions of arrays."""

    batch_size: int
    """How many sources to search together."""

    def encode(self, ids: np.ndarray) -> Arrays:
        """From `[sources, length]` ids, the `source_…` arrays and the first `state_…` arrays."""

    def step(self, inputs: Arrays) -> Arrays:
        """From those and each prefix's last `token`, the `log_probs` and the next `state_…`."""


class LiteRTEngine:
    """Runs `model.tflite`, which takes one source at a time."""

    batch_size = 1

    def __init__(self, folder: Path, prefix: str) -> None:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(str(folder / "model.tflite"))
        self._encode, self._step = (
            interpreter.get_signature_runner(prefix + name) for name in ("encode", "step")
        )
        self._lock = threading.Lock()  # The interpreter has one set of buffers.

    def encode(self, ids: np.ndarray) -> Arrays:
        with self._lock:
            return self._encode(ids=ids)

    def step(self, inputs: Arrays) -> Arrays:
        with self._lock:
            return self._step(**inputs)


class OnnxEngine:
    """Runs `encode.onnx` and `step.onnx`."""

    batch_size = 128

    def __init__(self, folder: Path, prefix: str) -> None:
        # Otherwise the import stores an id of this device, and queues an event for Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # The program may have imported it before.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._encode, self._step = (
            onnxruntime.InferenceSession(
                folder / (prefix + name), options, ["CPUExecutionProvider"]
            )
            for name in ("encode.onnx", "step.onnx")
        )

    def encode(self, ids: np.ndarray) -> Arrays:
        return self._run(self._encode, {"ids": ids})

    def step(self, inputs: Arrays) -> Arrays:
        return self._run(self._step, inputs)

    @staticmethod
    def _run(session: Any, inputs: Arrays) -> Arrays:
        names = [output.name for output in session.get_outputs() if output.name != "attention"]
        outputs = zip(names, session.run(names, inputs), strict=True)
        return {name.removeprefix("next_"): array for name, array in outputs}


ENGINES: dict[str, Callable[[Path, str], Engine]] = {"litert": LiteRTEngine, "onnx": OnnxEngine}
