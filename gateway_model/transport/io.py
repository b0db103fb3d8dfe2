"""Everything that waits, once for blocking callers and once for asyncio, side by side.

This is the only logic that exists twice. See `stepping` for how the rest serves both.
"""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterable, Awaitable, Callable
from concurrent.futures import Future
from functools import cache
from importlib import import_module
from typing import Protocol, cast

import httpx
from pydantic import SecretStr

from gateway_model.transport import blocking
from gateway_model.transport.client_settings import ClientSettings, KeySource
from gateway_model.transport.framing import FrameGauge
from gateway_model.transport.incoming import Incoming
from gateway_model.transport.outgoing import Outgoing
from gateway_model.transport.readers import Reader, TaskReader
from gateway_providers.address import Address
from gateway_providers.failures import Failure

NETWORK_ERRORS = (httpx.RequestError, TimeoutError)


class Io(Protocol):
    """The ways in which a call waits."""

    async def send(self, client_settings: ClientSettings, outgoing: Outgoing) -> Incoming:
        """Send a request. Redirects are never followed."""

    async def fetch_key(self, source: KeySource) -> str | SecretStr:
        """Call the user's function for the current key."""

    async def sleep(self, seconds: float) -> None:
        """Pause."""

    async def wait(self, future: Future[None], timeout: float) -> None:
        """Wait for another thread or task, or raise `TimeoutError`."""


class BlockingIo:
    """Blocks the calling thread."""

    async def send(self, client_settings: ClientSettings, outgoing: Outgoing) -> Incoming:
        return blocking.send(client_settings, outgoing)

    async def fetch_key(self, source: KeySource) -> str | SecretStr:
        key = source()
        if not isinstance(key, Awaitable):
            return key
        if inspect.iscoroutine(key):
            key.close()
        raise Failure(
            "invalid_request",
            "api_key is an async function, and this call is not async",
            advice="Use ainvoke or astream, or pass a plain function.",
        )

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def wait(self, future: Future[None], timeout: float) -> None:
        future.result(timeout)


class AsyncIo:
    """Never blocks the running event loop."""

    async def send(self, client_settings: ClientSettings, outgoing: Outgoing) -> Incoming:
        if not _load_for_async.cache_info().currsize:
            await asyncio.to_thread(_load_for_async)
        # Deadlines are kept here: a read timeout would cost a new timer for every frame.
        request = outgoing.for_httpx(client_settings.async_client, None)
        if client := client_settings.async_client:
            async with asyncio.timeout(outgoing.remaining()):
                response = await client.send(request, stream=True, follow_redirects=False)
            client_settings.note_sent(response.request.headers)
            return _AsyncIncoming(response, response.aiter_bytes(), outgoing)
        transport = await _load_for_async()(outgoing.address, client_settings.ca_bundle)
        async with asyncio.timeout(outgoing.remaining()):
            response = await transport.handle_async_request(request)
        return _AsyncIncoming(response, cast("AsyncIterable[bytes]", response.stream), outgoing)

    async def fetch_key(self, source: KeySource) -> str | SecretStr:
        key = await asyncio.to_thread(source)
        return await key if isinstance(key, Awaitable) else key

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait(self, future: Future[None], timeout: float) -> None:
        async with asyncio.timeout(timeout):
            await asyncio.wrap_future(future)


BLOCKING: Io = BlockingIo()
ASYNC: Io = AsyncIo()


class _AsyncIncoming:
    def __init__(
        self, response: httpx.Response, body: AsyncIterable[bytes], outgoing: Outgoing
    ) -> None:
        self.status, self.headers = response.status_code, dict(response.headers)
        self._response = response
        self._body = body
        self._outgoing = outgoing
        self._reader: Reader | None = None

    async def read(self) -> bytes:
        whole, gauge = bytearray(), FrameGauge()
        async with asyncio.timeout(self._outgoing.remaining()):
            async for data in self._body:
                gauge.add(data)
                whole += data
        return bytes(whole)

    def reader(self) -> Reader:
        self._reader = TaskReader(self._body)
        return self._reader

    async def close(self) -> None:
        if self._reader:
            self._reader.stop()
        with contextlib.suppress(httpx.TransportError):
            await self._response.aclose()


@cache
def _load_for_async() -> Callable[[Address, str | None], Awaitable[httpx.AsyncBaseTransport]]:
    """Import, off the loop, what is left out at start-up: aiohttp and httpx-sse."""
    from gateway_model.transport.async_pool import transport_to

    import_module("httpx_sse")
    return transport_to


async def authorise(io: Io, client_settings: ClientSettings, address: Address) -> dict[str, str]:
    """Return the user's headers for one request, with the key as it is now."""
    key = client_settings.api_key
    return client_settings.credentials(address, await io.fetch_key(key) if callable(key) else key)


def network_failure(error: Exception, waited_for: str) -> Failure:
    """Word one of the `NETWORK_ERRORS`."""
    if isinstance(error, TimeoutError | httpx.ReadTimeout | httpx.WriteTimeout | httpx.PoolTimeout):
        return Failure("timeout", f"timed out waiting for {waited_for}")
    if isinstance(error, httpx.ProxyError):
        advice = "Check the proxy that the environment names, or list this host in NO_PROXY."
        return Failure("connection", "the proxy failed", detail=str(error), advice=advice)
    advice = "Pass its issuer's certificate as ca_bundle." if "CERTIFICATE" in str(error) else ""
    return Failure("connection", "the connection failed", detail=str(error), advice=advice)
