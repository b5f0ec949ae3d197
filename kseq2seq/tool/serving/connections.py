"""A time limit for sending a request, which uvicorn does not have."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

READING_SECONDS = 10.0


class TimedConnection(H11Protocol):
    """Closes the connection of a client that is too slow to send its headers and its body."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._reading_timer = self.loop.call_later(READING_SECONDS, self._close_if_reading)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._reading_timer.cancel()  # The next request on this connection gets its own time.
        self._reading_timer = self.loop.call_later(READING_SECONDS, self._close_if_reading)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._reading_timer.cancel()

    def _close_if_reading(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            self.transport.close()
