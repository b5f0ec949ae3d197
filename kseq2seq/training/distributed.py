"""One training step, shared among the replicas of a `tf.distribute` strategy.

Every worker runs the same loop over the same batches, and only the work on the gradients is
divided. So the loop and the optimizer need not know of the strategy. That also gives the update of
one device, where Keras's optimizers would clip each replica's gradient before the sum.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Real
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_MIRRORED = (tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy)


class Replicas:
    """The replicas of the strategy in whose scope this is made. Without one, there is one.

    Attributes:
        has_workers: Whether other processes take part.
        is_chief: Whether this is the process that writes files.
    """

    def __init__(self) -> None:
        self.strategy: Any = tf.distribute.get_strategy() if tf.distribute.has_strategy() else None
        if not (self.strategy is None or isinstance(self.strategy, _MIRRORED)):
            raise ValueError(
                f"{type(self.strategy).__name__} does not apply: use MirroredStrategy or "
                "MultiWorkerMirroredStrategy."
            )
        if resolver := getattr(self.strategy, "cluster_resolver", None):
            check_task_type(resolver)
        self.count = self.strategy.num_replicas_in_sync if self.strategy else 1
        self.local_count = len(self.strategy.extended.worker_devices) if self.strategy else 1
        self.has_workers = self.count > self.local_count
        self.is_chief = self.strategy.extended.should_checkpoint if self.strategy else True
        self._gather = tf.function(self._gather_rows, autograph=False)

    def scope(self) -> AbstractContextManager[Any]:
        """Where variables are mirrored."""
        return self.strategy.scope() if self.strategy else nullcontext()

    def sum(self, function: Callable[[Any], Any], batch: Any) -> Any:
        """Deals the rows of a batch to the replicas, and adds up what `function` gives for them."""
        if self.strategy is None:
            return function(batch)

        def share() -> Any:
            context = tf.distribute.get_replica_context()

            def replica_rows(ids: tf.Tensor) -> tf.Tensor:
                padded = tf.pad(ids, [[0, -tf.shape(ids)[0] % self.count], [0, 0]])
                return padded[context.replica_id_in_sync_group :: self.count]

            return context.all_reduce("SUM", function(tf.nest.map_structure(replica_rows, batch)))

        return self.strategy.experimental_local_results(self.strategy.run(share))[0]

    def gather(self, *numbers: float) -> np.ndarray:
        """Waits for the other workers, and gives each replica's numbers; the chief's first."""
        row = np.array([numbers], np.float64)
        return self._gather(row).numpy() if self.has_workers else row

    def wait_for_all(self) -> None:
        """Returns once every worker has come this far."""
        self.gather(0)

    def _gather_rows(self, row: tf.Tensor) -> tf.Tensor:
        # `sum` gives each replica one row of `places`, which is its own index. Each puts its
        # numbers into that row of a table of zeros, so the sum holds everyone's.
        places = tf.range(self.count)[:, None]
        return self.sum(lambda index: tf.where(tf.equal(places, index), row, 0), places)


def check_task_type(resolver: Any) -> None:
    """Refuses a task of the cluster that would not train together with the workers."""
    if resolver.task_type not in (None, "chief", "worker"):
        raise ValueError(
            f"TF_CONFIG gives this task the type {resolver.task_type!r}, which would train alone. "
            'Use only the types "worker" and "chief"; every worker validates by itself.'
        )


class BroadcastLogs(keras.callbacks.Callback):
    """Gives every worker the chief's logs, since different processors may round differently."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        names = sorted(name for name, value in logs.items() if isinstance(value, Real))
        chiefs = self.model.replicas.gather(*(logs[name] for name in names))[0]
        logs.update(zip(names, chiefs.tolist(), strict=True))


@contextmanager
def outside_strategy() -> Iterator[None]:
    """Suspends the scope of a strategy, if the caller is in one."""
    if not tf.distribute.has_strategy():
        yield
        return
    with (
        tf.distribute.ReplicaContext(in_new_thread(tf.distribute.get_strategy), 0),
        tf.variable_creator_scope(lambda _, **options: in_new_thread(tf.Variable, **options)),
    ):
        yield


def in_new_thread(function: Callable[..., Any], **options: Any) -> Any:
    """Calls a function outside of all scopes, which hold only in the thread that entered them."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, **options).result()
