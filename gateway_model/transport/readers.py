"""The two ways to read a reply: in a thread for a blocking consumer, in a task for an async one."""

import asyncio
import os
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic, sleep
from typing import Any

from gateway_model.transport.clients import as_httpx_errors
from gateway_model.transport.incoming import FULL, GLANCE, Incoming


class BlockingIncoming(Incoming):
    """httpx cannot tell what else has arrived without waiting, so batching takes a thread."""

    def _body(self, timeout: float | None) -> Iterable[bytes]:
        # httpcore looks the timeouts up anew when it starts on the body.
        self._response.request.extensions["timeout"]["read"] = timeout
        return filter(None, self._response.stream if self._plain else self._response.iter_bytes())

    async def _load(self) -> None:
        with as_httpx_errors():
            for data in self._body(self.outgoing.remaining()):
                self._put(data)
                if monotonic() > self.outgoing.deadline:
                    raise TimeoutError

    def _start_reader(self) -> Callable[[], None]:
        # Unlike events, these are safe if the collector closes a stream from inside its own reader.
        self._news, self._room, self._pid = SimpleQueue[None](), SimpleQueue[None](), os.getpid()
        threading.Thread(target=self._read, name="gateway-reader", daemon=True).start()
        return partial(self._room.put, None)

    def _read(self) -> None:
        try:
            # The consumer keeps the time limits, and interrupts this.
            for data in self._body(timeout=None):
                if self._put(data):
                    self._news.put(None)
                    while len(self._buffer) >= FULL and not self._stopped:
                        self._room.get()
                if self._stopped:
                    break
        except Exception as error:  # noqa: BLE001 - raised again in the consumer's thread
            self._error = error
        finally:
            # First, so that the consumer's next call finds the connection free.
            self._response.close()
            self._ended = True
            self._news.put(None)

    async def _wait_until_due(self) -> None:
        while (wait := self._time_to_wait()) > 0:
            with suppress(Empty):
                self._news.get(timeout=min(wait, 3_600))

    async def close(self) -> None:
        if not self._streamed:
            self._response.close()
        # At the very end the reader is gone. After a fork, the socket is the parent's.
        elif not (self._ended or sys.is_finalizing() or os.getpid() != self._pid):
            if self._drains:
                threading.Thread(target=self._leave, name="gateway-drain", daemon=False).start()
            else:
                self._leave()
        if self.settings.on_exchange:
            self.settings.on_exchange(self)

    def _leave(self) -> None:
        while self._burst_goes_on(exiting=not threading.main_thread().is_alive()):
            sleep(GLANCE)
        self._stopped = True
        self._make_room()
        network = self._response.extensions.get("network_stream")
        # An HTTP/2 connection carries other calls too.
        if network and not self._response.is_closed and self._response.http_version != "HTTP/2":
            with suppress(OSError, AttributeError):
                # A reset, since a server that is blocked in a write would not see a plain close.
                wire = network.get_extra_info("socket")
                wire.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                # Not `SSLSocket.shutdown`, which would drop the TLS state from under the reader.
                socket.socket.shutdown(wire, socket.SHUT_RDWR)


class AsyncIncoming(Incoming):
    """Reads in a task on the consumer's event loop."""

    _waiter: asyncio.Future[None] | None = None
    _timer: asyncio.TimerHandle | None = None

    def _body(self) -> Any:
        return self._response.stream if self._plain else self._response.aiter_bytes()

    async def _load(self) -> None:
        with as_httpx_errors():
            async with asyncio.timeout(self.outgoing.remaining()):
                async for data in self._body():
                    self._put(data)

    def _start_reader(self) -> Callable[[], None]:
        self._loop, self._room = asyncio.get_running_loop(), asyncio.Event()
        self._task = self._loop.create_task(self._read())
        return self._room.set

    async def _read(self) -> None:
        try:
            async for data in self._body():
                if self._put(data):
                    self._wake_when_due()
                    while len(self._buffer) >= FULL:
                        self._room.clear()
                        await self._room.wait()
        except Exception as error:  # noqa: BLE001 - raised again in the consumer's task
            self._error = error
        except asyncio.CancelledError:
            self._error = ConnectionAbortedError("the reader was cancelled")
            if self._drains and not self._stopped:
                # The loop is shutting down, and waits for its tasks.
                if not self._left_at:
                    self._leave()
                await self._read()
        await self._response.aclose()
        self._ended = True
        self._wake_when_due()

    async def _wait_until_due(self) -> None:
        self._waiter = self._loop.create_future()
        self._wake_when_due()
        await self._waiter

    def _wake_when_due(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._waiter and not self._waiter.done():
            if (wait := self._time_to_wait()) > 0:
                self._timer = self._loop.call_later(wait, self._wake_when_due)
            else:
                self._waiter.set_result(None)

    async def close(self) -> None:
        if self._streamed and not (self._ended or self._left_at):
            self._leave()
        if not self._drains:
            await self._response.aclose()
        if self.settings.on_exchange:
            await asyncio.to_thread(self.settings.on_exchange, self)

    def _leave(self) -> None:
        self._wake_when_due()
        if self._burst_goes_on(exiting=self._task.cancelling() > 0):
            self._loop.call_later(GLANCE, self._leave)
        else:
            self._stopped = self._task.cancel()
