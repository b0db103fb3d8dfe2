"""The two ways to read a reply: in a thread for a blocking consumer, in a task for an async one."""

import asyncio
import contextlib
import os
import socket
import sys
import threading
from collections.abc import AsyncIterable, Iterator
from time import monotonic, sleep
from typing import cast

import httpx
import httpx2

from gateway_model.transport.framing import FrameGauge
from gateway_model.transport.incoming import FULL, GLANCE, HOLD, Incoming


@contextlib.contextmanager
def as_httpx_errors() -> Iterator[None]:
    """Raise what an httpx2 client raises as its twin in httpx, so that callers know one family."""
    try:
        yield
    except httpx2.RequestError as error:
        raise getattr(httpx, type(error).__name__, httpx.RequestError)(str(error)) from None


class BlockingIncoming(Incoming):
    """httpx cannot tell what else has arrived without waiting, so batching takes a thread."""

    _changed: threading.Condition

    async def _load(self, gauge: FrameGauge) -> None:
        # httpx looks the timeouts up anew when it starts on the body.
        self._response.request.extensions["timeout"]["read"] = self.outgoing.remaining()
        with as_httpx_errors():
            for data in self._response.iter_bytes():
                gauge.add(data)
                self._put(data)
                if monotonic() > self.outgoing.deadline:
                    raise TimeoutError

    def _start_reader(self) -> None:
        # From here the consumer keeps the time limits, and interrupts the reader.
        self._response.request.extensions["timeout"]["read"] = None
        # Reentrant, since the collector may close an abandoned stream from inside its own reader.
        self._changed = threading.Condition(threading.RLock())
        self._process = os.getpid()
        threading.Thread(target=self._read, name="gateway-reader", daemon=True).start()

    def _read(self) -> None:
        try:
            for data in self._response.iter_bytes():
                with self._changed:
                    if data and self._put(data):
                        self._changed.notify()
                    while self._size >= FULL and not self._stopped:
                        self._changed.wait()
                if self._stopped:
                    break
        except Exception as error:  # noqa: BLE001 - raised again in the consumer's thread
            self._error = error
        finally:
            # First, so that the consumer's next call finds the connection free.
            self._response.close()
            with self._changed:
                self._ended = True
                self._changed.notify()

    async def take(self, deadline: float, *, batch: bool) -> bytes:
        if self._ended:
            return self._hand_over()
        with self._changed:
            while (wait := self._due(deadline, batch) - monotonic()) > 0:
                self._changed.wait(wait)
            self._changed.notify()
            return self._hand_over()

    async def close(self) -> None:
        if not self._streamed:
            self._response.close()
        # At the very end the reader is gone, perhaps with the lock. A fork has the parent's socket.
        elif not (self._ended or sys.is_finalizing() or os.getpid() != self._process):
            self._left_at = monotonic()
            if self._drains:
                threading.Thread(target=self._drain, name="gateway-drain", daemon=False).start()
            else:
                self._stop()
        if self.settings.on_exchange:
            self.settings.on_exchange(self)

    def _drain(self) -> None:
        goes_on = True
        while goes_on:
            sleep(GLANCE)
            with self._changed:
                goes_on = self._burst_goes_on(exiting=not threading.main_thread().is_alive())
                self._changed.notify()
        self._stop()

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()
        network = self._response.extensions.get("network_stream")
        # An HTTP/2 connection carries other calls too.
        if network and not self._response.is_closed and self._response.http_version != "HTTP/2":
            with contextlib.suppress(OSError, TypeError):
                # Not `SSLSocket.shutdown`, which would drop the TLS state from under the reader.
                socket.socket.shutdown(network.get_extra_info("socket"), socket.SHUT_RDWR)


class AsyncIncoming(Incoming):
    """Reads in a task on the consumer's event loop."""

    _waiter: asyncio.Future[None] | None = None
    _terms = (0.0, False)

    async def _load(self, gauge: FrameGauge) -> None:
        with as_httpx_errors():
            async with asyncio.timeout(self.outgoing.remaining()):
                async for data in self._response.aiter_bytes():
                    gauge.add(data)
                    self._put(data)

    def _start_reader(self) -> None:
        self._loop, self._room = asyncio.get_running_loop(), asyncio.Event()
        self._timers: list[tuple[float, asyncio.TimerHandle]] = []
        """Each is due before the one below it."""
        self._task = self._loop.create_task(self._read(self._response.aiter_bytes()))

    async def _read(self, body: AsyncIterable[bytes]) -> None:
        try:
            async for data in body:
                if data and self._put(data):
                    self._wake_when_due()
                    if self._size >= FULL:
                        self._room.clear()
                        await self._room.wait()
        except Exception as error:  # noqa: BLE001 - raised again in the consumer's task
            self._error = error
        except asyncio.CancelledError:
            self._error = httpx.ReadError("the reader was cancelled")
            if self._drains and not self._stopped:
                # The loop is shutting down. That has ended httpx's iterator, but not the stream.
                self._leave()
                await self._read(cast("AsyncIterable[bytes]", self._response.stream))
        self._ended = True
        self._wake_when_due()
        await self._response.aclose()

    def _wake_when_due(self) -> None:
        if self._waiter is None or self._waiter.done():
            return
        due = self._due(*self._terms)
        if (wait := due - monotonic()) <= 0:
            self._waiter.set_result(None)
        elif not self._timers or due < self._timers[-1][0]:
            self._timers.append((due, self._loop.call_later(wait, self._on_timer)))

    def _on_timer(self) -> None:
        """Timers run out and are only then set anew, as the deadline moves with each token."""
        self._timers.pop()
        self._wake_when_due()

    async def take(self, deadline: float, *, batch: bool) -> bytes:
        if not self._ended:
            now = monotonic()
            # If something has kept the loop busy, what came meanwhile is still in the socket.
            self._terms = (deadline if deadline > now else now + HOLD, batch)
            self._waiter = self._loop.create_future()
            self._wake_when_due()
            await self._waiter
            self._room.set()
        return self._hand_over()

    async def close(self) -> None:
        for _, timer in self._timers if self._streamed else ():
            timer.cancel()
        if self._drains and not self._ended:
            self._leave()
        else:
            if self._streamed and not self._ended:
                self._task.cancel()
            await self._response.aclose()
        if self.settings.on_exchange:
            await asyncio.to_thread(self.settings.on_exchange, self)

    def _leave(self) -> None:
        if not self._left_at:
            self._left_at = monotonic()
            self._loop.call_later(GLANCE, self._drain)

    def _drain(self) -> None:
        self._room.set()
        if self._burst_goes_on(exiting=self._task.cancelling() > 0):
            self._loop.call_later(GLANCE, self._drain)
        else:
            self._stopped = True
            self._task.cancel()
