"""How the command sets up the process, which it owns."""

import atexit
import os
import signal
import sys

from kseq2seq.common.allocator import keep_freed_memory
from kseq2seq.tool.cli import compile_cache


def prepare(command: str) -> None:
    """Makes the output UTF-8, tunes the allocator, and imports TensorFlow if it is needed."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    if command == "serve":  # With one core's single thread, a long search would block a short one.
        os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(max(4, os.cpu_count() or 1)))
        # oneDNN's kernels keep data for each shape of batch, so a server's memory would grow.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if command == "audit":  # Its folds are processes that share a GPU with this one.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    cache = compile_cache.open_cache() if command in ("train", "audit") else None
    atexit.register(compile_cache.seal, cache)
    keep_freed_memory()
    if command in ("train", "inspect", "audit", "compare", "export"):
        import kseq2seq.common.startup  # noqa: F401  # It imports TensorFlow quietly.
    if command == "train":
        # XLA cannot be interrupted while it compiles, and an orderly exit would wait for it. Once
        # there is something to lose, the run holds these signals back until it has been saved.
        def exit_at_once(number: int, _: object) -> None:
            compile_cache.seal(cache)
            os._exit(128 + number)

        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, exit_at_once)


def use_one_thread_for_each(models: int) -> None:
    """A small model's products are too small to share out. This must precede TensorFlow's start.

    All models compute in one pool of threads, so with fewer threads they would take turns.
    """
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(min(models, os.cpu_count() or 1)))
