"""The httpx clients that all models share, unless one has its own."""

import asyncio
import atexit
import contextlib
import os
import ssl
import urllib.request
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

import httpx
import httpx2

from gateway_model.transport.outgoing import KEEP_IDLE_FOR
from gateway_providers.address import Address
from gateway_providers.failures import Failure

_Client = TypeVar("_Client", httpx.Client, httpx.AsyncClient)
_LIMITS = httpx.Limits(max_keepalive_connections=64, keepalive_expiry=KEEP_IDLE_FOR)
_async_clients: dict[tuple[Address, str | None], httpx.AsyncClient] = {}


def blocking_client(address: Address, ca_bundle: str | None) -> httpx.Client:
    """Return the client for a server. A forked child gets its own, with its own sockets."""
    return _blocking_client(_trust(address, ca_bundle), proxy_for(address), os.getpid())


async def async_client(address: Address, ca_bundle: str | None) -> httpx.AsyncClient:
    """Return the client for a server, good on any loop. Files are read, and imported, off it."""
    if ca_bundle or (address, ca_bundle) not in _async_clients:
        client = await asyncio.to_thread(_new_async_client, address, ca_bundle)
        _async_clients[address, ca_bundle] = client
    return _async_clients[address, ca_bundle]


@cache
def _blocking_client(tls: ssl.SSLContext | None, proxy: str | None, process: int) -> httpx.Client:
    # Plain HTTP has no use for the usual roots, which take 20 ms to load.
    tls = tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    transport = httpx.HTTPTransport(verify=tls, proxy=proxy, limits=_LIMITS)
    atexit.register(transport.close)
    return _cookieless(httpx.Client(transport=transport))


def _new_async_client(address: Address, ca_bundle: str | None) -> httpx.AsyncClient:
    from gateway_model.transport.aiohttp_transport import AiohttpTransport

    transport = AiohttpTransport(_trust(address, ca_bundle), proxy_for(address))
    return _cookieless(httpx.AsyncClient(transport=transport))


def _cookieless(client: _Client) -> _Client:
    """Models with different keys share it. A jar that refuses all costs a tenth of a call."""
    client.cookies.extract_cookies = lambda response: None  # type: ignore[method-assign]
    return client


def _trust(address: Address, ca_bundle: str | None) -> ssl.SSLContext | None:
    if address.scheme == "http":
        return None
    try:
        return _tls_context(ca_bundle, ca_bundle and Path(ca_bundle).read_bytes())
    except OSError as error:
        cause, advice = "the CA certificates could not be read", "Point ca_bundle at a PEM file."
        raise Failure("invalid_request", cause, detail=str(error), advice=advice) from None


@cache
def _tls_context(ca_bundle: str | None, content: bytes | None) -> ssl.SSLContext:
    """The content is part of the cache's key, so that a replaced file takes effect."""
    return ssl.create_default_context(cafile=ca_bundle) if ca_bundle else httpx.create_ssl_context()


@lru_cache(maxsize=256)
def proxy_for(address: Address) -> str | None:
    """Return the proxy that the environment names for a server. Loopback never has one."""
    if address.is_loopback or urllib.request.proxy_bypass(f"{address.host}:{address.port}"):
        return None
    proxies = urllib.request.getproxies()
    url = proxies.get(address.scheme) or proxies.get("all")
    # httpx also takes an origin in NO_PROXY, which the standard library does not.
    host = f"[{address.host}]" if ":" in address.host else address.host
    origins = {f"{address.scheme}://{host}", f"{address.scheme}://{host}:{address.port}"}
    if not url or origins & {entry.strip(" /") for entry in proxies.get("no", "").split(",")}:
        return None
    with contextlib.suppress(httpx.InvalidURL):
        if httpx.URL(url := url if "://" in url else f"http://{url}").scheme in ("http", "https"):
            return url
    cause = "the proxy that the environment names is not an http:// or https:// address"
    advice = "List this host in NO_PROXY, or pass http_client and http_async_client."
    raise Failure("invalid_request", cause, advice=advice)


@contextlib.contextmanager
def as_httpx_errors() -> Iterator[None]:
    """Raise what an httpx2 client raises as its twin in httpx, so that callers know one family."""
    try:
        yield
    except httpx2.RequestError as error:
        raise getattr(httpx, type(error).__name__, httpx.RequestError)(str(error)) from None
