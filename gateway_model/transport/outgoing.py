"""A request, ready for any httpx client."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from time import monotonic
from typing import Any

import httpx
import httpx2

from gateway_model._private import keep_query_out_of_httpx_logs
from gateway_providers.address import Address

KEEP_IDLE_FOR = 4.0
"""Servers close an idle connection after as little as five seconds, and a firewall in silence."""

_CONNECT_TIMEOUT = 10.0
_UNCOMPRESSED = {"accept-encoding": "identity"}  # a proxy that compresses holds tokens back
_USUAL_HEADERS = {"user-agent": "langchain-local-gateway"}
_JSON_HEADERS = {**_USUAL_HEADERS, "content-type": "application/json"}
_parse_url = lru_cache(maxsize=256)(lambda kind, url: kind(url))


@dataclass(slots=True, repr=False)
class Outgoing:
    """A POST of `content`, or a GET if there is none."""

    address: Address
    route: str
    own_headers: Mapping[str, str]
    content: bytes | None
    deadline: float
    """When the reply's head, and an unstreamed body, must have arrived."""

    def remaining(self) -> float:
        """Return the seconds left; never zero, which would mean not blocking at all."""
        return max(self.deadline - monotonic(), 0.001)

    def send(self, client: Any, read_timeout: float | None, *, is_users: bool) -> Any:
        """Return what an httpx or httpx2 client's `send` returns. Redirects are never followed."""
        library = httpx2 if isinstance(client, httpx2.Client | httpx2.AsyncClient) else httpx
        url = _parse_url(library.URL, self.address.url(self.route))
        if self.address.query:
            keep_query_out_of_httpx_logs(str(url).partition("?")[0])
        method, usual = ("POST", _JSON_HEADERS) if self.content else ("GET", _USUAL_HEADERS)
        headers, content = {**usual, **self.own_headers}, self.content or b""
        timeouts = dict.fromkeys(("read", "write", "pool"), read_timeout)
        timeouts["connect"] = min(_CONNECT_TIMEOUT, self.remaining())
        # A user's client adds its own headers and key, which a port that we guessed must not get.
        if is_users and self.address.named:
            headers, auth = _UNCOMPRESSED | headers, client.auth
            request = client.build_request(method, url, headers=headers, content=content)
        else:
            # Given a stream, httpx spares itself working out these headers.
            headers = {"host": url.netloc, "content-length": str(len(content)), **headers}
            body, auth = library.ByteStream(content), library.Auth()
            (request := library.Request(method, url, headers=headers, stream=body)).read()
        request.extensions["timeout"] = timeouts
        return client.send(request, stream=True, auth=auth, follow_redirects=False)
