"""Says how long work is going, so that it is never silent."""

import os
import shutil
import threading
import time
from typing import TextIO

_SECONDS_ON_A_TERMINAL = 1.0
_SECONDS_IN_A_LOG = 8.0
_ERASE_LINE = "\x1b[0K"


class Progress:
    """While this is entered, a thread shows `status` whenever nothing else has been said lately.

    On a terminal the status overwrites one line. Elsewhere it is plain lines, with no escape codes.

    Args:
        stream: Where to write. With None, nothing is written.
        status: What is going on. Set the attribute of this name as the work goes on.
    """

    def __init__(self, stream: TextIO | None, status: str = "Working") -> None:
        self.status, self._stream = status, stream
        self._is_terminal = bool(stream and stream.isatty()) and os.getenv("TERM") != "dumb"
        self._started = self._spoken_at = time.monotonic()
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "Progress":
        if self._stream:
            self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._stream:
            self._heartbeat.join()
        self._write("", end="")

    @property
    def seconds(self) -> float:
        """How long the work has taken so far."""
        return time.monotonic() - self._started

    def say(self, line: str) -> None:
        """Writes a line that stays."""
        self._write(line, end="\n")

    def _beat(self) -> None:
        interval = _SECONDS_ON_A_TERMINAL if self._is_terminal else _SECONDS_IN_A_LOG
        while not self._ended.wait(self._spoken_at + interval - time.monotonic()):
            if time.monotonic() >= self._spoken_at + interval:
                line = f"{self.status} ({duration(self.seconds)} so far)"
                if self._is_terminal:  # A line that wrapped could not be overwritten.
                    self._write(line[: shutil.get_terminal_size().columns - 1], end="\r")
                else:
                    self.say(line)

    def _write(self, text: str, end: str) -> None:
        with self._lock:
            if self._stream:
                print(
                    _ERASE_LINE * self._is_terminal + text, end=end, file=self._stream, flush=True
                )
            self._spoken_at = time.monotonic()


def duration(seconds: float) -> str:
    """A time as people say it.

    >>> duration(42), duration(200), duration(9000)
    ('42 s', '3.3 min', '2.5 h')
    """
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
