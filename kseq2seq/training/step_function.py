"""`train_step` and `test_step` as graphs: one trace for all batches, and for equal models."""

import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow.python.framework import ops

from kseq2seq.data.batching import Batch, Shape

_IDS = tf.TensorSpec([None, None], tf.int32)
_BATCH = Batch((_IDS, _IDS), _IDS)

_TRACING = threading.Lock()
_FIRST_NUMBERS = itertools.count(10**12, 10**12)

Step = Callable[[Batch], Any]


class _Trace(NamedTuple):
    graph: Any
    variables: list[tf.Variable]
    precompiled: set[Shape]


class SharedSteps:
    """Lets models that differ only in their variables' values trace and compile a step once.

    A graph reads its variables through handles, which are inputs like any other. So the first
    model's graph runs for another if it is given that model's handles.
    """

    def __init__(self) -> None:
        self._traces: dict[object, _Trace] = {}
        self._lock = threading.Lock()

    def step_of(self, model: keras.Model, step: Step) -> tuple[Step, set[Shape]]:
        """The model's step as a graph, and the shapes that XLA has compiled that for."""
        variables = [v.value for v in (*model.variables, *model.optimizer.variables)]
        variables += [v.value for v in model.metrics_variables]
        variables += model.candidate_sampler.variables if model.candidate_sampler else []
        key = step.__name__, model.jit_compile, tuple(tuple(v.shape) for v in variables)
        with self._lock:
            if key not in self._traces:
                graph = _traced(tf.function(step, [_BATCH]))
                self._traces[key] = _Trace(graph, variables, set())
        graph, traced, precompiled = self._traces[key]
        handles = {id(old.handle): new.handle for old, new in zip(traced, variables, strict=True)}
        captures = [handles[id(x)] if x.dtype == tf.resource else x for x in graph.captured_inputs]
        call = graph.inference_fn.call_with_captures
        return lambda batch: call((batch,), {}, captures), precompiled


class StepFunction:
    """Runs a step on an iterator's next batch, as Keras expects of a `train_function`.

    Attributes:
        graph: The step, as a function of a batch.
        precompiled: The shapes that XLA has compiled ahead of their batches.
    """

    def __init__(self, model: keras.Model, step: Step) -> None:
        self._prepared, self.precompiled = model.prepared, set[Shape]()
        self.graph: Any = step if model.run_eagerly else tf.function(step, [_BATCH])
        if model.shared_steps:
            self.graph, self.precompiled = model.shared_steps.step_of(model, step)

    def trace(self) -> Step:
        """The graph, traced now if it was not yet."""
        return _traced(self.graph) if hasattr(self.graph, "get_concrete_function") else self.graph

    def __call__(self, iterator: Iterator[Any]) -> Any:
        ids = [tf.cast(x, tf.int32) for x in tf.nest.flatten(next(iterator)) if x is not None]
        return self.graph(self._prepared(tf.nest.pack_sequence_as(_BATCH, ids)))


def _traced(function: Any) -> Any:
    """The function's graph, whose parts have the same names in each run of a program.

    TensorFlow numbers them from a counter that every tensor of every thread advances, and XLA's
    disk cache finds a graph only under the same names. So this thread gets a counter of its own.
    """
    with _TRACING:
        shared_counter, thread = ops.uid, threading.get_ident()
        numbers = itertools.count(next(_FIRST_NUMBERS))
        ops.uid = lambda: next(numbers) if threading.get_ident() == thread else shared_counter()
        try:
            return function.get_concrete_function()
        finally:
            ops.uid = shared_counter


def with_xla(function: Callable[..., Any], is_on: bool) -> Callable[..., Any]:
    """A part of a step, which XLA compiles for each new shape if it is on."""
    return tf.function(function, jit_compile=True, autograph=False) if is_on else function
