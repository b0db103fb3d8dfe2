"""A reply on its way in: read whole, or by a reader that hands it over in batches.

A reader keeps reading while its consumer is busy. Nothing waits longer than `HOLD`, or for a later
frame. A full buffer stops the reader, which puts back-pressure on the socket.
"""

from abc import ABC, abstractmethod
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

_BURST_LINES_A_GLANCE = 20
_LONGEST_DRAIN = 5.0
_LONGEST_DRAIN_AT_EXIT = 1.0


class Incoming(ABC):
    """A reply whose head has arrived. Header names are in lower case."""

    def __init__(self, settings: ClientSettings, outgoing: Outgoing, client: object, response: Any):
        if settings.client or settings.async_client:
            settings.note_sent(response.request.headers)
        self.status, self.headers = response.status_code, dict(response.headers.items())
        # A shared client closes its connections once nothing holds it.
        self.settings, self.outgoing, self._client = settings, outgoing, client
        self._response: httpx.Response = response
        self._parts: list[bytes] = []
        self._size = 0
        self._first_arrival = self._last_taken = self._left_at = 0.0
        self._streamed = self._drains = self._ended = self._stopped = False
        self._error: Exception | None = None
        self.received = bytearray()

    async def read(self) -> bytes:
        """Return the whole body."""
        await self.start(streamed=False)
        return self._hand_over()

    async def start(self, *, streamed: bool, drain_if_left: bool = False) -> None:
        """Make the body ready to `take`: as it arrives, or else in one piece.

        With `drain_if_left`, closing in the middle of a burst of tokens returns at once, but the
        connection is kept and read in the background until the burst is over.
        """
        if streamed:
            self._streamed, self._drains = True, drain_if_left
            self._start_reader()
        else:
            await self._load(FrameGauge())
            self._ended = True

    def reader(self) -> "Incoming":
        """The earlier form of `start`."""
        self._streamed = True
        self._start_reader()
        return self

    @abstractmethod
    async def take(self, deadline: float, *, batch: bool) -> bytes:
        """Return what has arrived, or nothing at the end. Without `batch`, as soon as there is any.

        Raises:
            TimeoutError: Nothing arrived by the deadline.
            httpx.ReadError: The connection broke, and all before that has been taken.
        """

    @abstractmethod
    async def close(self) -> None:
        """Let go of the connection. An unfinished reply loses it, so the server stops too."""

    @abstractmethod
    async def _load(self, gauge: FrameGauge) -> None: ...

    @abstractmethod
    def _start_reader(self) -> None: ...

    def _put(self, data: bytes) -> bool:
        """Buffer data, and tell whether the consumer needs to hear of it."""
        if self.settings.on_exchange:
            self.received += data
        self._parts.append(data)
        self._size += len(data)
        if len(self._parts) == 1:
            self._first_arrival = monotonic()
            return True
        return self._size >= FULL

    def _due(self, deadline: float, batch: bool) -> float:
        """Return the time until which the consumer should wait, unless it is woken."""
        if self._ended or self._size >= FULL:
            return 0.0
        if not self._parts:
            return deadline
        in_a_burst = self._first_arrival - self._last_taken < HOLD
        return self._first_arrival + HOLD if batch and in_a_burst else 0.0

    def _hand_over(self) -> bytes:
        if not self._parts and not self._ended:
            raise TimeoutError
        if not self._parts and self._error:
            raise httpx.ReadError(str(self._error))
        data = b"".join(self._parts)
        self._parts, self._size, self._last_taken = [], 0, monotonic()
        return data

    def _burst_goes_on(self, *, exiting: bool) -> bool:
        """Discard what came since the last glance, and tell whether to stay for another."""
        lines, self._parts, self._size = b"".join(self._parts).count(b"\n"), [], 0
        until = self._left_at + (_LONGEST_DRAIN_AT_EXIT if exiting else _LONGEST_DRAIN)
        return lines >= _BURST_LINES_A_GLANCE and not self._ended and monotonic() < until


Batches = Incoming
