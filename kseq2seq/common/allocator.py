"""A setting of the C library's allocator, which training needs in order to run at full speed."""

import ctypes
import os
import platform

_OPTIONS = {  # By their numbers in malloc.h.
    -1: 2**30,  # M_TRIM_THRESHOLD: give no memory back to the system below this size.
    -2: 2**26,  # M_TOP_PAD: this keeps the emptied heaps of threads that are running already.
    -4: 0,  # M_MMAP_MAX: take large blocks from the heap too.
}


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks from now on.

    TensorFlow allocates its scratch space anew for every step. By default the system maps and
    clears those pages each time, which takes up to a quarter of the step.
    """
    _set(_OPTIONS)


def share_one_heap() -> None:
    """Has later threads use the main heap, which alone can keep blocks of over 64 MB.

    This must come before TensorFlow starts its threads, when it is not yet known whether the
    program will train. It keeps no memory by itself.
    """
    _set({-8: 1})  # M_ARENA_MAX


def _set(options: dict[int, int]) -> None:
    """Leaves malloc alone if the environment configures it."""
    settings = os.environ.keys() - {"MALLOC_ARENA_MAX"}
    is_configured = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in settings)
    if platform.libc_ver()[0] == "glibc" and not is_configured:
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
