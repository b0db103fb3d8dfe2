"""A blocking request: through httpx for the user's client or a proxy, and otherwise direct."""

import atexit
import os
from functools import lru_cache

import httpx

from gateway_model.transport.client_settings import ClientSettings
from gateway_model.transport.framing import read_whole
from gateway_model.transport.incoming import Incoming
from gateway_model.transport.outgoing import KEEP_IDLE_FOR, Outgoing
from gateway_model.transport.readers import ThreadReader
from gateway_model.transport.routes import route_to
from gateway_model.transport.sync_pool import Pool
from gateway_providers.address import Address


def send(client_settings: ClientSettings, outgoing: Outgoing) -> Incoming:
    """Send a request. Redirects are never followed."""
    sender = client_settings.client or _sender_to(outgoing.address, client_settings.ca_bundle)
    if isinstance(sender, Pool):
        return sender.send(outgoing)
    request = outgoing.for_httpx(client_settings.client, outgoing.remaining())
    if isinstance(sender, httpx.Client):
        response = sender.send(request, stream=True, follow_redirects=False)
        client_settings.note_sent(response.request.headers)
        return _HttpxReply(request, response, outgoing)
    return _HttpxReply(request, sender.handle_request(request), outgoing)


@lru_cache(maxsize=64)
def _sender_to(address: Address, ca_bundle: str | None) -> Pool | httpx.HTTPTransport:
    route = route_to(address, ca_bundle)
    if route.proxy is None:
        return Pool(address, route.tls)
    limits = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_IDLE_FOR)
    transport = httpx.HTTPTransport(verify=route.tls or True, proxy=route.proxy, limits=limits)
    atexit.register(transport.close)
    return transport


# A child must not talk over its parent's sockets.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sender_to.cache_clear)


class _HttpxReply:
    def __init__(
        self, request: httpx.Request, response: httpx.Response, outgoing: Outgoing
    ) -> None:
        self.status = response.status_code
        self.headers = dict(response.headers)
        # httpx looks these up anew when it starts on the body.
        self._timeouts = request.extensions["timeout"]
        self._response = response
        self._outgoing = outgoing
        self._reader: ThreadReader | None = None

    async def read(self) -> bytes:
        self._timeouts["read"] = self._outgoing.remaining()
        return read_whole(self._response.iter_bytes(), self._outgoing.deadline)

    def reader(self) -> ThreadReader:
        # From here the consumer keeps the time limits, and interrupts the reader.
        self._timeouts["read"] = None
        self._reader = ThreadReader(self._response)
        return self._reader

    async def close(self) -> None:
        if self._reader:
            self._reader.stop()
        else:
            self._response.close()
