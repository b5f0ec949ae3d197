"""Compiling for several shapes of batch at once, since one compilation uses only one core."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import tensorflow as tf

from kseq2seq.data.batching import Batch, Shape, teacher_forced

_COMPILERS = min(4, os.cpu_count() or 1)
"""How many at a time. Each needs the memory of a step."""


class Rehearsal(keras.callbacks.Callback):
    """Only running a step compiles it. So steps run on padding, and every variable is put back."""

    def __init__(self, shapes: set[Shape]) -> None:
        super().__init__()
        self.shapes = shapes

    def on_train_begin(self, logs: Any = None) -> None:
        model, runner = self.model, self.model.train_function
        shapes = sorted(self.shapes - runner.rehearsed, key=lambda shape: -sum(shape))
        if len(shapes) < 2:
            return
        if self.params["verbose"]:
            print(f"Compiling for {len(shapes)} shapes of batch.", flush=True)
        step = runner.step.get_concrete_function()
        variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
        values = [variable.numpy() for variable in variables]
        pool = ThreadPoolExecutor(_COMPILERS)
        try:
            list(pool.map(step, map(_padding, shapes)))
        finally:
            pool.shutdown(cancel_futures=True)
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
        runner.rehearsed.update(shapes)


def _padding(shape: Shape) -> Batch:
    rows, *lengths = shape
    return teacher_forced(*(tf.zeros([rows, length], tf.int32) for length in lengths))
