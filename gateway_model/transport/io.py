"""Everything that waits, once blocking and once for asyncio. See `stepping` for the rest."""

import asyncio
import inspect
import time
from collections.abc import Awaitable
from concurrent.futures import Future

import httpx
from pydantic import SecretStr

from gateway_model.transport import clients
from gateway_model.transport.client_settings import ClientSettings, KeySource
from gateway_model.transport.incoming import Incoming
from gateway_model.transport.outgoing import Outgoing
from gateway_model.transport.readers import AsyncIncoming, BlockingIncoming
from gateway_providers.address import Address
from gateway_providers.failures import Failure

NETWORK_ERRORS = (httpx.RequestError, TimeoutError)


class BlockingIo:
    """Blocks the calling thread."""

    async def send(self, settings: ClientSettings, outgoing: Outgoing) -> Incoming:
        client = settings.client or clients.blocking_client(outgoing.address, settings.ca_bundle)
        with clients.as_httpx_errors():
            response = outgoing.send(client, outgoing.remaining(), is_users=bool(settings.client))
        return BlockingIncoming(settings, outgoing, response)

    async def fetch_key(self, source: KeySource) -> str | SecretStr:
        key = source()
        if not isinstance(key, Awaitable):
            return key
        if inspect.iscoroutine(key):
            key.close()
        cause = "api_key is an async function, and this call is not async"
        advice = "Use ainvoke or astream, or pass a plain function."
        raise Failure("invalid_request", cause, advice=advice)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def wait(self, future: Future[None], timeout: float) -> None:
        """Wait for another thread or task, or raise `TimeoutError`."""
        future.result(timeout)


class AsyncIo:
    """Never blocks the running event loop."""

    async def send(self, settings: ClientSettings, outgoing: Outgoing) -> Incoming:
        address, ca_bundle = outgoing.address, settings.ca_bundle
        client = settings.async_client or await clients.async_client(address, ca_bundle)
        # Deadlines are kept here: a read timeout would cost a new timer for every frame.
        with clients.as_httpx_errors():
            async with asyncio.timeout(outgoing.remaining()):
                response = await outgoing.send(client, None, is_users=bool(settings.async_client))
        return AsyncIncoming(settings, outgoing, response)

    async def fetch_key(self, source: KeySource) -> str | SecretStr:
        key = await asyncio.to_thread(source)
        return await key if isinstance(key, Awaitable) else key

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait(self, future: Future[None], timeout: float) -> None:
        async with asyncio.timeout(timeout):
            await asyncio.wrap_future(future)


Io = BlockingIo | AsyncIo
BLOCKING, ASYNC = BlockingIo(), AsyncIo()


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
