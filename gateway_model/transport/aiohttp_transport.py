"""aiohttp under an httpx client, since httpx's own async pool slows with each open connection.

The httpx-aiohttp package does this too, but where it is installed LangSmith imports it, and so
aiohttp, in every LangChain program.
"""

import asyncio
import atexit
import math
import os
import ssl
import weakref
from collections.abc import AsyncGenerator, AsyncIterator

import aiohttp
import httpx
from yarl import URL

from gateway_model.transport.outgoing import KEEP_IDLE_FOR


class AiohttpTransport(httpx.AsyncBaseTransport):
    """Sends on the running loop's session. Callers keep every time limit but connect."""

    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        self._tls, self._proxy = tls, proxy

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (owner := _sessions.get(key := (os.getpid(), id(asyncio.get_running_loop())))) is None:
            owner = _sessions[key] = _LoopSession(key)
            await anext(owner.lifetime)
        try:
            reply = await owner.session.request(
                request.method,
                URL(str(request.url), encoded=True),
                headers=request.headers.multi_items(),
                data=request.content or None,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls or True,
                timeout=aiohttp.ClientTimeout(connect=request.extensions["timeout"]["connect"]),
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise httpx.ConnectError(_describe(error)) from None
        except aiohttp.ClientError as error:
            raise httpx.ReadError(_describe(error)) from None
        # From `headers`, as a reply that vcrpy plays back has no `raw_headers`.
        headers = [(n.encode(), v.encode(errors="replace")) for n, v in reply.headers.items()]
        return httpx.Response(reply.status, headers=headers, stream=_Body(reply))


class _Body(httpx.AsyncByteStream):
    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while data := await self._reply.content.readany():
                yield data
        except aiohttp.ClientError as error:
            raise httpx.ReadError(_describe(error)) from None

    async def aclose(self) -> None:
        # This closes the connection unless the body has been read to its end.
        self._reply.release()


def _describe(error: aiohttp.ClientError) -> str:
    """Return what went wrong without the URL, which some of these errors quote."""
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "timed out"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status} {error.message}"
    return error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)


class _LoopSession:
    """One event loop's connections, closed with it."""

    def __init__(self, key: tuple[int, int]) -> None:
        self._key, self._loop = key, asyncio.get_running_loop()
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_IDLE_FOR),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=100 * 1024,  # as in httpx: 8 KB is too little for some sign-in proxies
        )
        self.lifetime = self._close_at_shutdown()
        # Only this timer keeps the session alive, so a loop dropped unclosed can be collected.
        self._loop.call_later(math.inf, self.close)

    async def _close_at_shutdown(self) -> AsyncGenerator[None]:
        """A loop closes its unfinished async generators as it shuts down: its only such hook."""
        try:
            yield
        finally:
            _sessions.pop(self._key, None)
            await self.session.close()

    def close(self, at_exit: bool = False) -> None:
        """For a loop that had no shutdown. Once it is closed, aiohttp has nothing to wait for."""
        # A forked child would take the parent's sockets out of the selector that both share.
        if self._key[0] == os.getpid() and self._loop.is_closed():
            list(self.lifetime.aclose().__await__())
        elif self._key[0] == os.getpid() and at_exit and not self._loop.is_running():
            self._loop.run_until_complete(self.lifetime.aclose())

    __del__ = close


_sessions = weakref.WeakValueDictionary[tuple[int, int], _LoopSession]()


@atexit.register
def _close_all() -> None:
    for owner in list(_sessions.values()):
        owner.close(at_exit=True)
