"""Compiling for several shapes of batch at once, since one compilation uses only one core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import tensorflow as tf

from kseq2seq.data.batching import Batch, Shape, teacher_forced

_COMPILERS = min(4, os.cpu_count() or 1)
"""How many at a time. Each needs the memory of a step."""


def precompile(
    model: Any, shapes: set[Shape], verbose: bool, while_waiting: Callable[[], None]
) -> None:
    """Has XLA compile the training step for these shapes, side by side.

    Only running a step compiles it. So steps run on padding, and every variable is then put back.
    This thread meanwhile stays free to notice a signal, and calls `while_waiting` now and then.
    """
    function = model.train_function
    missing = sorted(shapes - function.precompiled, key=lambda shape: -sum(shape))
    if not model.jit_compile or model.replicas.strategy is not None or not missing:
        return
    if verbose:
        print(f"Compiling for {len(missing)} shape{'s' * (len(missing) > 1)} of batch.", flush=True)
    step = function.step.get_concrete_function()
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    values = [variable.numpy() for variable in variables]
    pool = ThreadPoolExecutor(_COMPILERS)
    try:
        jobs = [pool.submit(step, _padding(shape)) for shape in missing]
        while wait(jobs, timeout=0.2).not_done:
            while_waiting()
        while_waiting()
        for job in jobs:
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
    function.precompiled.update(missing)


def _padding(shape: Shape) -> Batch:
    rows, *lengths = shape
    return teacher_forced(*(tf.zeros([rows, length], tf.int32) for length in lengths))
