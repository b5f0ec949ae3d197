"""Ctrl-C and SIGTERM, held back until the run has been saved."""

import os
import signal
import threading
from typing import Any, NoReturn


class DeferredSignals:
    """Once there is something to save, the first signal is only noted. A second one acts at once.

    Attributes:
        is_deferring: Set it when there is. Until then, a signal is obeyed at once.
        received: The signal's number, or 0.
    """

    is_deferring = False
    received = 0

    def __enter__(self) -> "DeferredSignals":
        if _is_main_thread():
            stops = signal.SIGINT, signal.SIGTERM
            self._handlers: dict[int, Any] = {
                stop: signal.signal(stop, self._note) for stop in stops
            }
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self._handlers.items() if _is_main_thread() else ():
            signal.signal(number, handler)

    def _note(self, number: Any, _: Any) -> None:
        self.received = number
        # Not `print`, which fails if the signal has interrupted another `print`.
        os.write(2, b"\nStopping as soon as it is safe. A second signal stops at once.\n")
        signal.signal(number, self._handlers[number])
        if not self.is_deferring:
            self.obey(number)

    def obey(self, number: int) -> NoReturn:
        """Ends the program as this signal would have. Another thread ends only itself."""
        if _is_main_thread() and callable(handler := self._handlers.get(number)):
            handler(number, None)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


def _is_main_thread() -> bool:
    """Only that one gets signals. Others may share its `DeferredSignals`."""
    return threading.current_thread() is threading.main_thread()
