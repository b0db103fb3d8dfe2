"""The httpx clients that every model shares unless it has its own, one for each server."""

import asyncio
import contextlib
import os
import ssl
import urllib.request
import weakref
from functools import lru_cache
from pathlib import Path

import httpx

from gateway_model.transport.outgoing import KEEP_IDLE_FOR
from gateway_providers.address import Address
from gateway_providers.failures import Failure

_LIMITS = httpx.Limits(max_keepalive_connections=64, keepalive_expiry=KEEP_IDLE_FOR)
_async_clients: dict[tuple[Address, str | None], httpx.AsyncClient] = {}


class _NoCookies(httpx.Cookies):
    """Models with different keys share a client, so none may inherit another's session."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class _Client(httpx.Client):
    cookies = _NoCookies()


class _AsyncClient(httpx.AsyncClient):
    cookies = _NoCookies()


def blocking_client(address: Address, ca_bundle: str | None) -> httpx.Client:
    """Return the client for a server. A forked child gets its own, with its own sockets."""
    return _blocking_client(address, _trust(address, ca_bundle), os.getpid())


async def async_client(address: Address, ca_bundle: str | None) -> httpx.AsyncClient:
    """Return the client for a server, good on any loop. Files are read, and imported, off it."""
    key = (address, ca_bundle)
    if ca_bundle or key not in _async_clients:
        _async_clients[key] = await asyncio.to_thread(_new_async_client, address, ca_bundle)
    return _async_clients[key]


@lru_cache(maxsize=64)
def _blocking_client(address: Address, tls: ssl.SSLContext | None, process: int) -> httpx.Client:
    # Plain HTTP has no use for the usual roots, which take 20 ms to load.
    tls = tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    transport = httpx.HTTPTransport(verify=tls, proxy=proxy_for(address), limits=_LIMITS)
    weakref.finalize(client := _Client(transport=transport), transport.close)
    return client


def _new_async_client(address: Address, ca_bundle: str | None) -> httpx.AsyncClient:
    from gateway_model.transport.aiohttp_transport import AiohttpTransport

    return _AsyncClient(transport=AiohttpTransport(_trust(address, ca_bundle), proxy_for(address)))


def _trust(address: Address, ca_bundle: str | None) -> ssl.SSLContext | None:
    try:
        if address.scheme == "http":
            return None
        return _tls_context(ca_bundle, ca_bundle and Path(ca_bundle).read_bytes())
    except OSError as error:
        cause, advice = "the CA certificates could not be read", "Point ca_bundle at a PEM file."
        raise Failure("invalid_request", cause, detail=str(error), advice=advice) from None


@lru_cache(maxsize=16)
def _tls_context(ca_bundle: str | None, content: bytes | None) -> ssl.SSLContext:
    """The content is part of the cache's key, so that a replaced file takes effect."""
    return ssl.create_default_context(cafile=ca_bundle) if ca_bundle else httpx.create_ssl_context()


def proxy_for(address: Address) -> httpx.Proxy | None:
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
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        proxy = httpx.Proxy(url if "://" in url else f"http://{url}")
        if proxy.url.scheme in ("http", "https"):
            return proxy
    cause = "the proxy that the environment names is not an http:// or https:// address"
    advice = "List this host in NO_PROXY, or pass http_client and http_async_client."
    raise Failure("invalid_request", cause, advice=advice)
