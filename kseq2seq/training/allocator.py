"""A setting of the C library's allocator, which training needs in order to run at full speed."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # The options' numbers, from malloc.h.


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks from now on, unless the environment configures it.

    TensorFlow allocates its scratch space anew for every step. By default the system maps and
    clears those pages each time, which takes a quarter of the step.
    """
    is_configured = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_configured:
        for option, value in ((_TRIM_THRESHOLD, 2**30), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
