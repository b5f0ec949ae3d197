"""Many callers, one model: requests that wait at the same time are searched as one batch."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

_BATCH_TEXTS = 64
_MOST_WAITING = 1_000


class _Request(NamedTuple):
    texts: list[str]
    results: "Future[list[Any]]"


class Batcher:
    """Runs `work` in a thread of its own, from a list of texts to as many results.

    No request is held back for company. Those that arrive while the model is busy go in together.
    """

    def __init__(self, work: Callable[[list[str]], list[Any]]) -> None:
        self._work = work
        self._waiting: queue.Queue[_Request] = queue.Queue(_MOST_WAITING)
        threading.Thread(target=self._keep_working, daemon=True).start()

    def submit(self, texts: list[str]) -> "Future[list[Any]]":
        """The results to come. It raises `queue.Full` if too many requests are waiting."""
        request = _Request(texts, Future())
        self._waiting.put_nowait(request)
        return request.results

    def _keep_working(self) -> None:
        while True:
            batch = [self._waiting.get()]
            while not self._waiting.empty() and sum(len(r.texts) for r in batch) < _BATCH_TEXTS:
                batch.append(self._waiting.get())
            if wanted := [each for each in batch if each.results.set_running_or_notify_cancel()]:
                self._answer(wanted)

    def _answer(self, batch: list[_Request]) -> None:
        try:
            results = iter(self._work([text for request in batch for text in request.texts]))
        except Exception as error:
            if len(batch) == 1:
                batch[0].results.set_exception(error)
            else:  # Each half is tried alone, so that a bad text fails only its own request.
                self._answer(batch[: len(batch) // 2])
                self._answer(batch[len(batch) // 2 :])
            return
        for request in batch:
            request.results.set_result([next(results) for _ in request.texts])
