"""The engine that needs no TensorFlow: a search in NumPy, over ONNX Runtime or LiteRT."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kseq2seq.common import checks
from kseq2seq.engines.bans import Bans
from kseq2seq.engines.numpy_beam import beam_search
from kseq2seq.engines.runtimes import Runtime
from kseq2seq.search import cost
from kseq2seq.search.options import (
    KERAS_OPTIONS,
    LENGTH_SLACK,
    MAX_OUTPUT_LENGTH,
    Constraints,
    SearchOptions,
)
from kseq2seq.text.tokenizer import EOS, PAD, SOS
from kseq2seq.translator.engine import Output, SourceIds

_NEEDS_KERAS = "only the search of the Keras model has it. Open that, or export a SavedModel."


class PortableEngine:
    """An `Engine` over converted graphs. Its models share one source vocabulary.

    Args:
        open_runtime: It opens the graphs whose names have the given prefix.
        bans: Which tokens may come next.
        length_ratio: How many target tokens a source token may need.
        has_attention: Whether the first model has any.
        fast_bans: If there is a step in eight bits, the bans over the tokens that it computes.
    """

    threads = os.cpu_count() or 1

    def __init__(
        self,
        open_runtime: Callable[[str], Runtime],
        bans: Bans,
        length_ratio: float,
        has_attention: bool,
        fast_bans: Bans | None = None,
    ) -> None:
        self._open = cache(open_runtime)  # The other groups are opened when they are first needed.
        self.forward, self._bans, self.fast_bans = self._open(""), bans, fast_bans
        self._length_ratio, self._has_attention = length_ratio, has_attention

    def batch_size(self, options: SearchOptions, constraints: Constraints) -> int:
        checks.reject_if_on(
            _NEEDS_KERAS, **{name: getattr(options, name) for name in KERAS_OPTIONS}
        )
        return max(1, min(self.forward.batch_size, cost.BATCH_COST // options.beam_size))

    def search(
        self, sources: SourceIds, options: SearchOptions, constraints: Constraints, exhaustive: bool
    ) -> list[list[Output]]:
        checks.reject_if_on(_NEEDS_KERAS, exhaustive=exhaustive)
        needed = np.float32(self._length_ratio) * np.count_nonzero(sources[0], 1).astype(np.float32)
        limits = np.minimum(np.ceil(needed).astype(int) + LENGTH_SLACK, MAX_OUTPUT_LENGTH)
        limits[:] = options.max_length or limits
        if options.beam_size * limits.max() > cost.MAX_COST:
            raise ValueError(cost.TOO_COSTLY)
        if options.fast and self.fast_bans:
            return beam_search(self._open("fast_"), self.fast_bans, options, sources[0], limits)
        return beam_search(self.forward, self._bans, options, sources[0], limits)

    def score(self, sources: SourceIds, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return _teacher_force(self.forward, sources[0], labels, self._has_attention)

    def score_backward(self, sources: SourceIds, outputs: np.ndarray) -> np.ndarray:
        # The graph reverses the source. An output is reversed here, and its eos stays at the end.
        rows, places = outputs.reshape(-1, outputs.shape[-1]), np.arange(outputs.shape[-1])
        lengths = np.count_nonzero((rows != PAD) & (rows != EOS), axis=1)[:, None]
        mirrored = np.where(places < lengths, lengths - 1 - places, places)
        labels = np.take_along_axis(rows, mirrored, axis=1)
        log_probs, _ = _teacher_force(
            self._open("backward_"), sources[0], labels, with_attention=False
        )
        return log_probs.sum(axis=1).reshape(outputs.shape[:2])


def _teacher_force(
    runtime: Runtime, source_ids: np.ndarray, labels: np.ndarray, with_attention: bool
) -> tuple[np.ndarray, Any]:
    """The log probability of each of the `[batch·n, target]` labels, and on request the attention.

    Each of the `[batch, source]` sources has n consecutive rows of labels.
    """
    n, size = len(labels) // len(source_ids), runtime.batch_size
    log_probs = np.zeros(labels.shape, np.float32)
    attention = np.zeros([*labels.shape, source_ids.shape[1] * with_attention], np.float32)
    for first in range(0, len(source_ids), size):
        rows = slice(n * first, n * (first + size))
        arrays = runtime.encode(source_ids[first : first + size])
        arrays |= {name: x.repeat(n, axis=0) for name, x in arrays.items() if "state" in name}
        tokens = np.full(len(labels[rows]), SOS, np.int32)
        for time in range(np.count_nonzero(labels[rows], axis=1).max()):
            arrays |= runtime.step(arrays | {"token": tokens}, with_attention)
            tokens = labels[rows, time].astype(np.int32)
            log_probs[rows, time] = arrays.pop("log_probs")[np.arange(len(tokens)), tokens]
            attention[rows, time] = arrays.pop("attention", 0)
    return np.where(labels == PAD, 0, log_probs), attention if with_attention else None
