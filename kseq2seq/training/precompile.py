"""Compiling for several shapes of batch at once, since one compilation uses only one core."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from kseq2seq.data.batching import Batch, Shape, teacher_forced

_COMPILERS = min(4, os.cpu_count() or 1)
"""How many at a time. Each needs the memory of a step."""


def precompile(model: Any, shapes: set[Shape], verbose: bool) -> None:
    """Has XLA compile the training step for these shapes, side by side.

    Only running a step compiles it. So steps run on padding, and every variable is then put back.
    """
    function = model.train_function
    missing = sorted(shapes - function.precompiled, key=lambda shape: -sum(shape))
    if not model.jit_compile or model.replicas.strategy is not None or len(missing) < 2:
        return
    if verbose:
        print(f"Compiling for {len(missing)} shapes of batch.", flush=True)
    step = function.step.get_concrete_function()
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    values = [variable.numpy() for variable in variables]
    pool = ThreadPoolExecutor(_COMPILERS)
    try:
        list(pool.map(step, map(_padding, missing)))
    finally:
        pool.shutdown(cancel_futures=True)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
    function.precompiled.update(missing)


def _padding(shape: Shape) -> Batch:
    rows, *lengths = shape
    return teacher_forced(*(tf.zeros([rows, length], tf.int32) for length in lengths))
