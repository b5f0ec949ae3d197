"""Leaves out the few lines of TensorFlow's C++ log that no setting stops and that mean nothing."""

import os
import re
import subprocess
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

_WITNESS = 'read -r line || { cat "$0" >&2; rm "$0"; }'
"""It shows the log if its input ends without a line."""


@contextmanager
def without_idle_lines() -> Iterator[None]:
    """Holds standard error back meanwhile, and then passes on all else that was written to it.

    If the user has chosen a log level, nothing is held back. If the process aborts meanwhile, as
    TensorFlow makes it do on a CPU without AVX, a shell that outlives it shows the explanation.
    """
    if LOG_LEVEL in os.environ:
        yield
        return
    with (
        tempfile.NamedTemporaryFile() as log,
        os.fdopen(os.dup(2), "wb") as standard_error,
        subprocess.Popen(["/bin/sh", "-c", _WITNESS, log.name], stdin=subprocess.PIPE) as witness,
    ):
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error.fileno(), 2)
            witness.communicate(b"All is well.\n")
            log.seek(0)
            standard_error.write(_IDLE_LINE.sub(b"", log.read()))


@contextmanager
def loading_quietly() -> Iterator[None]:
    """Asks TensorFlow for warnings and errors alone, unless the user has chosen a log level.

    TensorFlow reads the level only as it loads, so the environment is put back afterwards.
    """
    if LOG_LEVEL in os.environ:
        yield
        return
    with without_idle_lines():
        os.environ[LOG_LEVEL] = "1"
        try:
            yield
        finally:
            del os.environ[LOG_LEVEL]
