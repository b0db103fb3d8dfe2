"""A request, ready for any httpx client."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from time import monotonic
from typing import Any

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
            _keep_query_out_of_logs(str(request.url).partition("?")[0])
        return request


@cache
def _keep_query_out_of_logs(url: str) -> None:
    """A client logs each URL that it sends to, at INFO, and a query may hold a key."""

    def hide(record: logging.LogRecord) -> bool:
        before, found, query = record.getMessage().partition(f"{url}?")
        if found:
            record.msg, record.args = f"{before}{url} {query.partition(' ')[2]}", ()
        return True

    for library in ("httpx", "httpx2"):
        logging.getLogger(library).addFilter(hide)
