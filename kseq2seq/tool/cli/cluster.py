"""Training with the other workers that `TF_CONFIG` names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from kseq2seq.common.startup import start_tensorflow

import tensorflow as tf

from kseq2seq.training.distributed import check_task_type

_LOST_WORKER = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


@contextmanager
def cluster() -> Iterator[None]:
    """The scope of a multi-worker strategy, if `TF_CONFIG` is set."""
    if not os.environ.get("TF_CONFIG"):
        yield
        return
    start_tensorflow()
    with _explaining_tf_config():
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        resolver.cluster_spec()
    check_task_type(resolver)
    with _explaining_tf_config():
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    try:
        with strategy.scope():
            yield
    except _LOST_WORKER:
        raise ValueError("Another worker has stopped. Start all of them again to resume.") from None


@contextmanager
def _explaining_tf_config() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f'TF_CONFIG is not valid ({error}). It looks like {{"cluster": {{"worker": '
            '["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
