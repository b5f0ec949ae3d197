"""Whether XLA repays its compiling, and compiling for several shapes of batch at once."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import keras
import tensorflow as tf

from kseq2seq.data.batching import Batch, Shape, teacher_forced
from kseq2seq.data.feeding import BatchSource
from kseq2seq.training.precision import is_on_cpu

_COMPILERS = min(4, os.cpu_count() or 1)
"""How many shapes are compiled at a time. Each needs as much memory as a step."""

_STEPS_TO_REPAY_A_SHAPE = 250
"""Compiling for a shape takes about 9 CPU seconds, and saves a small model 35 ms in each step."""

_SMALL_MODEL = 500_000


def in_small_steps(model: keras.Model, steps: float) -> float:
    """The work of these steps, in steps of a small model. Compiling takes as long for any model."""
    return steps * min(4, max(1, model.count_params() / _SMALL_MODEL))


def choose_xla(model: keras.Model, batches: BatchSource, steps: float) -> None:
    """Turns XLA on if a run of this many steps repays it. Resuming does not change the answer."""
    # Without XLA, a CPU has no fast kernels for 16-bit floats.
    is_16_bit = model.compute_dtype != "float32" or model.precision == "mixed_bfloat16"
    # The optimizer's update is compiled too, and counts as one more shape.
    is_long = in_small_steps(model, steps) >= _STEPS_TO_REPAY_A_SHAPE * (batches.shape_count + 1)
    repays = is_long or is_16_bit or not is_on_cpu()
    if repays != model.jit_compile:
        model.jit_compile, model.train_function = repays, None


def precompile(model: keras.Model, shapes: set[Shape], verbose: bool) -> None:
    """Has XLA compile the training step for these shapes, side by side.

    Only running a step compiles it. So steps run on padding, and every variable is then put back.
    This thread meanwhile stays free to notice a signal.
    """
    function = model.train_function
    missing = sorted(shapes - function.precompiled, key=lambda shape: -sum(shape))
    if not model.jit_compile or model.replicas.strategy is not None or not missing:
        return
    if verbose:
        counted = f"{len(missing)} shapes" if missing[1:] else "1 shape"
        print(f"Compiling for {counted} of batch.", flush=True)
    step = function.trace()
    with variables_put_back(model), ExitStack() as stack:
        pool = ThreadPoolExecutor(_COMPILERS)
        stack.callback(pool.shutdown, cancel_futures=True)
        jobs = [pool.submit(step, _padding(shape)) for shape in missing]
        while wait(jobs, timeout=0.2).not_done:
            pass  # Python handles a signal that another thread has received only when it wakes.
        for job in jobs:
            job.result()
    function.precompiled.update(missing)


@contextmanager
def variables_put_back(model: keras.Model) -> Iterator[None]:
    """Undoes whatever steps do meanwhile to the model, its optimizer and its metrics."""
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    values = [variable.numpy() for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)


def _padding(shape: Shape) -> Batch:
    rows, *lengths = shape
    return teacher_forced(*(tf.zeros([rows, length], tf.int32) for length in lengths))
