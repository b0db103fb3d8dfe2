"""A request, ready for any httpx client."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any

from gateway_model._private import keep_query_out_of_httpx_logs
from gateway_providers.address import Address

KEEP_IDLE_FOR = 4.0
"""Servers close an idle connection after as little as five seconds, and a firewall in silence."""

_CONNECT_TIMEOUT = 10.0
_USUAL_HEADERS = {"accept-encoding": "identity", "user-agent": "langchain-local-gateway"}
_JSON_HEADERS = {**_USUAL_HEADERS, "content-type": "application/json"}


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

    def build(self, client: Any, read_timeout: float | None) -> Any:
        """Return the request as an httpx or httpx2 client builds it, with its defaults."""
        posts = self.content is not None
        timeouts = dict.fromkeys(("read", "write", "pool"), read_timeout)
        request = client.build_request(
            "POST" if posts else "GET",
            self.address.url(self.route),
            headers={**(_JSON_HEADERS if posts else _USUAL_HEADERS), **self.own_headers},
            content=self.content,
            extensions={"timeout": timeouts | {"connect": min(_CONNECT_TIMEOUT, self.remaining())}},
        )
        if self.address.query:
            keep_query_out_of_httpx_logs(str(request.url).partition("?")[0])
        return request
