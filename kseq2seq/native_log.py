"""Leaves out the few lines of TensorFlow's C++ log that no setting stops and that mean nothing."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"

_IDLE_LINE = re.compile(
    rb"(?m)^(WARNING: All log messages before absl::InitializeLog"
    rb"|.*oneDNN custom operations are on"
    rb"|.*oneDNN supports DT_\w+ only"  # It goes on to say that another kernel does the work.
    rb"|.*Could not find cuda drivers"
    rb"|.*cuInit.*\(303\)(\n=== Source Location Trace.*(\n.+)*\n)?"  # There is no NVIDIA driver.
    rb").*\n?"
)


@contextmanager
def without_idle_lines() -> Iterator[None]:
    """Holds standard error back meanwhile, and then passes on all else that was written to it.

    If the user has chosen a log level, nothing is held back.
    """
    if LOG_LEVEL in os.environ:
        yield
        return
    with tempfile.TemporaryFile() as log, os.fdopen(os.dup(2), "wb") as standard_error:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error.fileno(), 2)
            log.seek(0)
            standard_error.write(_IDLE_LINE.sub(b"", log.read()))
