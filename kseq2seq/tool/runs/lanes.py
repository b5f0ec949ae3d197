"""Trains several models side by side, since one small model cannot keep two cores busy.

Each has a thread. A compiled step lets go of Python's lock, and its result does not depend on what
else is running.
"""

import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from kseq2seq.training.precision import is_on_cpu
from kseq2seq.training.signals import DeferredSignals

_BYTES_OF_A_LANE = 3 * 2**30


def count_lanes() -> int:
    """How many models this machine has the cores and the memory for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(cores or 1, memory // _BYTES_OF_A_LANE)) if is_on_cpu() else 1


def side_by_side(jobs: Sequence[Callable[[DeferredSignals | None], None]], lanes: int) -> None:
    """Begins the jobs in order. After a signal or an error, each saves its work and stops."""
    if min(lanes, len(jobs)) == 1:
        for job in jobs:
            job(None)
        return
    errors: list[BaseException] = []

    def run(job: Callable[[DeferredSignals], None]) -> None:
        try:
            if not signals.received:
                job(signals)
        except BaseException as error:
            if not signals.received:
                errors.append(error)
                signals.received = signal.SIGINT

    with DeferredSignals() as signals, ThreadPoolExecutor(lanes) as pool:
        running = [pool.submit(run, job) for job in jobs]
        while wait(running, timeout=0.2).not_done:
            pass  # Python handles a signal that another thread has received only when it wakes.
    if errors:
        raise errors[0]
    if signals.received:
        signals.obey(signals.received)
