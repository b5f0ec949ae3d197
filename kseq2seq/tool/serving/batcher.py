"""Many callers, one model: requests take turns, and those that wait together share a batch."""

import asyncio
import queue
import threading
from bisect import bisect
from collections.abc import Callable
from concurrent.futures import Future
from itertools import accumulate
from typing import Any, NamedTuple

from kseq2seq.translator.batching import TooLong

_SHORT_CHARACTERS = 300
_BATCH_CHARACTERS = 2_000
_MOST_WAITING = 1_000

Work = Callable[[list[str]], list[Any]]
"""A function from a list of texts to as many results."""


class Scheduler:
    """Shares the model among the requests, so that a long one does not hold up the others.

    A search cannot be interrupted, and that of one long text takes seconds. So short requests have
    a thread to themselves. Long ones share another, and go to the back of its queue after each
    batch, which is also where a cancelled one stops. Only one long search runs at a time, since
    each takes up one of TensorFlow's own threads, and it has only as many as there are cores.
    """

    def __init__(self) -> None:
        self._short, self._long = Batcher(), Batcher()

    async def results(self, work: Work, texts: list[str]) -> list[Any]:
        """A result for each text. It raises `queue.Full` if too many requests are waiting."""
        batcher = self._short if _size(texts) <= _SHORT_CHARACTERS else self._long
        results: list[Any] = []
        while rest := texts[len(results) : len(results) + _BATCH_CHARACTERS]:
            count = bisect([*accumulate(len(text) + 1 for text in rest)], _BATCH_CHARACTERS)
            try:
                results += await asyncio.wrap_future(batcher.submit(work, rest[: count or 1]))
            except TooLong as error:
                error.position += len(results)  # It was counted from the start of its batch.
                raise
        return results


def _size(texts: list[str]) -> int:
    """The characters in the texts, with one more for the end of each."""
    return sum(len(text) + 1 for text in texts)


class _Request(NamedTuple):
    work: Work
    texts: list[str]
    results: "Future[list[Any]]"


class Batcher:
    """Does the work of requests in a thread of its own, in the order of their arrival.

    No request is held back for company. Those that arrive while the model is busy go in together.
    """

    def __init__(self) -> None:
        self._waiting: queue.Queue[_Request] = queue.Queue(_MOST_WAITING)
        threading.Thread(target=self._keep_working, daemon=True).start()

    def submit(self, work: Work, texts: list[str]) -> "Future[list[Any]]":
        """The results to come. It raises `queue.Full` if too many requests are waiting."""
        request = _Request(work, texts, Future())
        self._waiting.put_nowait(request)
        return request.results

    def _keep_working(self) -> None:
        while True:
            batch = [self._waiting.get()]
            size = _size(batch[0].texts)
            while not self._waiting.empty():
                following = self._waiting.queue[0]
                size += _size(following.texts)
                if following.work is not batch[0].work or size > _BATCH_CHARACTERS:
                    break
                batch.append(self._waiting.get())
            if wanted := [each for each in batch if each.results.set_running_or_notify_cancel()]:
                self._answer(wanted)

    def _answer(self, batch: list[_Request]) -> None:
        try:
            results = iter(batch[0].work([text for request in batch for text in request.texts]))
        except Exception as error:
            if len(batch) == 1:
                batch[0].results.set_exception(error)
            else:  # Each half is tried alone, so that a bad text fails only its own request.
                self._answer(batch[: len(batch) // 2])
                self._answer(batch[len(batch) // 2 :])
            return
        for request in batch:
            request.results.set_result([next(results) for _ in request.texts])
