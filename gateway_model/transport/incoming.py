"""A reply on its way in: read whole, or by a reader that hands it over in batches.

A reader keeps reading while its consumer is busy. Nothing waits longer than `HOLD`, or for a later
frame. A full buffer stops the reader, which puts back-pressure on the socket. The reader only adds
to the buffer's end and the consumer only takes from its start, so they need no lock.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from time import monotonic
from typing import Any

import httpx

from gateway_model.transport.client_settings import ClientSettings
from gateway_model.transport.framing import FrameGauge
from gateway_model.transport.outgoing import Outgoing

HOLD = 0.04
"""The longest that a token waits for others. A LangChain chunk costs far more than a frame, so
tokens that arrive close together become one chunk."""
FULL = 256 * 1024
GLANCE = 0.1
"""How often a stream that was left is looked at, to see whether it still comes in a burst."""

_BURST_LINES_A_GLANCE = 30
_LONGEST_DRAIN, _LONGEST_DRAIN_AT_EXIT = 5.0, 1.0


class Incoming(ABC):
    """A reply whose head has arrived. Header names are in lower case."""

    def __init__(self, settings: ClientSettings, outgoing: Outgoing, response: Any) -> None:
        if settings.client or settings.async_client:
            settings.note_sent(response.request.headers)
        self.settings, self.outgoing, self._response = settings, outgoing, response
        self.status: int = response.status_code
        self.headers: dict[str, str] = dict(response.headers.items())
        self.received = bytearray()
        """All of the body so far, if the settings have an `on_exchange`."""
        # httpx's decoding costs a fifth of each frame's time, so a plain body goes without.
        self._plain = not (response.is_stream_consumed or "content-encoding" in self.headers)
        self._buffer, self._gauge = bytearray(), FrameGauge()
        self._first_arrival = self._last_taken = self._left_at = 0.0
        self._streamed = self._drains = self._ended = self._stopped = False
        self._error: Exception | None = None

    async def read(self) -> bytes:
        """Return the whole body."""
        await self.start(streamed=False)
        return bytes(self._buffer)

    async def start(self, *, streamed: bool, drain_if_left: bool = False) -> None:
        """Make the body ready to `take`: as it arrives, or else in one piece.

        With `drain_if_left`, closing in a burst of tokens still returns at once, but the connection
        is read in the background until the burst is over.
        """
        self._streamed, self._drains = streamed, streamed and drain_if_left
        if streamed:
            self._make_room = self._start_reader()
        else:
            await self._load()
            self._ended = True

    async def take(self, deadline: float, *, batch: bool) -> bytes:
        """Return what has arrived, or nothing at the end. Without `batch`, as soon as there is any.

        Raises:
            TimeoutError: Nothing arrived by the deadline.
            httpx.ReadError: The connection broke, and all before that has been taken.
        """
        if not self._ended:
            # If something has kept us busy, what came meanwhile is still in the socket.
            self._terms = (max(deadline, monotonic() + HOLD), batch)
            await self._wait_until_due()
        ended, data = self._ended, self._empty_buffer()
        if not data and (self._error or not ended):
            raise httpx.ReadError(str(self._error)) if self._error else TimeoutError
        return data

    @abstractmethod
    async def close(self) -> None:
        """Let go of the connection. An unfinished reply loses it, so the server stops too."""

    @abstractmethod
    async def _load(self) -> None: ...
    @abstractmethod
    def _start_reader(self) -> Callable[[], None]:
        """Return a function that tells the reader of room in the buffer."""

    @abstractmethod
    async def _wait_until_due(self) -> None: ...

    def _put(self, data: bytes) -> bool:
        """Buffer data, and tell whether the consumer needs to hear of it."""
        if not self._streamed:
            self._gauge.add(data)
        if self.settings.on_exchange:
            self.received += data
        self._buffer += data
        if (size := len(self._buffer)) <= len(data):
            self._first_arrival = monotonic()
        return size <= len(data) or size >= FULL

    def _empty_buffer(self) -> bytes:
        data, self._last_taken = bytes(self._buffer), monotonic()
        del self._buffer[: len(data)]
        if self._streamed and len(data) + len(self._buffer) >= FULL:
            self._make_room()
        return data

    def _time_to_wait(self) -> float:
        """Return how long the consumer should wait, unless it is woken."""
        deadline, batch = self._terms
        if not (self._buffer or self._ended):
            return deadline - monotonic()
        in_a_burst = self._first_arrival - self._last_taken < HOLD
        holds = batch and in_a_burst and not self._ended and len(self._buffer) < FULL
        return self._first_arrival + HOLD - monotonic() if holds else 0.0

    def _burst_goes_on(self, *, exiting: bool) -> bool:
        """Discard what came since the last glance, and tell whether to stay for another."""
        rushes = self._empty_buffer().count(b"\n") >= _BURST_LINES_A_GLANCE or not self._left_at
        self._left_at = self._left_at or monotonic()
        until = self._left_at + (_LONGEST_DRAIN_AT_EXIT if exiting else _LONGEST_DRAIN)
        return self._drains and rushes and not self._ended and monotonic() < until
