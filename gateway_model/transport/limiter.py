"""A semaphore that threads and tasks on any event loop can share, first come first served."""

import asyncio
import os
import threading
import weakref
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from functools import cache

from gateway_model.transport.io import ASYNC, Io


class Limiter:
    """Lets `slots` holders in at a time."""

    def __init__(self, slots: int) -> None:
        self._slots = self._free = slots
        self._process = os.getpid()
        # Reentrant, since the collector may release an abandoned stream's slot at any point.
        self._lock = threading.RLock()
        self._loops: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()
        self._queue: deque[Future[None]] = deque()

    def __reduce__(self) -> tuple[type["Limiter"], tuple[int]]:
        return Limiter, (self._slots,)

    async def acquire(self, io: Io, timeout: float) -> None:
        """Take a slot, or raise `TimeoutError`.

        A blocking call on a loop whose tasks use these slots goes over the limit: while it waited,
        they could never give one back.
        """
        if self._process != os.getpid():
            Limiter.__init__(self, self._slots)
        loop = None
        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
        with self._lock:
            if loop and io is ASYNC:
                self._loops.add(loop)
            if self._free > 0 or (io is not ASYNC and loop in self._loops):
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._queue.append(turn)
            self._hand_over()
        try:
            await io.wait(turn, timeout)
        except BaseException:
            # If the slot arrived just as we gave up, pass it on.
            if not turn.cancel():
                self.release()
            raise

    def release(self) -> None:
        """Give a slot to whoever has waited longest. After a fork, the holders are the parent's."""
        if self._process == os.getpid():
            with self._lock:
                self._free += 1
                self._hand_over()

    def _hand_over(self) -> None:
        while self._free > 0 and self._queue:
            self._free -= 1
            turn = self._queue.popleft()
            if turn.set_running_or_notify_cancel():
                turn.set_result(None)
            else:
                self._free += 1


@cache
def limiter_for(server: str, slots: int) -> Limiter:
    """Return the limiter that every model with this limit on this server shares."""
    return Limiter(slots)
