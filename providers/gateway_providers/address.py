"""Server addresses as people type them, reduced to the places worth asking."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, quote, unquote, urlsplit


@dataclass(frozen=True, slots=True)
class Address:
    """A server's root. `str()` gives it without credentials or query."""

    scheme: str
    host: str
    port: int
    prefix: str = ""
    """The path in front of the server's own routes, as a proxy adds one."""
    openai_path: str = "/v1"
    """What stands for `/v1` here: some gateways have another version, or none."""
    query: str = field(default="", repr=False)
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    guessed: bool = field(default=False, compare=False)
    """One of several places to try, where no server with the model has been found yet."""
    named: bool = field(default=True, compare=False)
    """The user chose this port. No other is sent a key or a header, whatever answers there."""

    def __str__(self) -> str:
        return self._origin + self.prefix

    @property
    def _origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _SCHEME_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}"

    @property
    def is_loopback(self) -> bool:
        """Whether this is the machine that we run on."""
        ip = _ip(self.host)
        return ip.is_loopback if ip else self.host.rpartition(".")[2] == "localhost"

    def url(self, route: str) -> str:
        """Return the URL of a route such as `/v1/models`."""
        return self._origin + self.target(route)

    def target(self, route: str) -> str:
        """Return a route's path and query."""
        if route.startswith("/v1/"):
            route = self.openai_path + route.removeprefix("/v1")
        query = ("&" if "?" in route else "?") + self.query if self.query else ""
        return f"{self.prefix}{route}{query}"


_SCHEME_PORTS = {"http": 80, "https": 443}
_BIND_ADDRESSES = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_OPENAI_ROUTE = r"/(chat/completions|completions|models|responses)$"
_OLLAMA_ROUTE = r"/api/(chat|generate|tags|version)$"
_EXAMPLE = "Write it like http://localhost:8000 or https://gateway.example/llm/v1."


def parse_address(text: str, ports: Sequence[int] = ()) -> list[Address]:
    """Return what a URL could mean, the likeliest first. A bare host is tried on `ports`.

    Raises:
        ValueError: It is no HTTP address. The message never quotes it, as it may hold a password.
    """
    text = text.strip().strip("\"'").strip()
    has_scheme = "://" in text
    if text.isdigit():
        text = f":{text}"
    elif ":" in text and _ip(text):
        text = f"[{text}]"
    scheme, host, port, url = _split(text if has_scheme else f"//{text}")
    address = Address(
        scheme,
        _BIND_ADDRESSES.get(host, host),
        port or _SCHEME_PORTS[scheme],
        query=quote(url.query, safe="%&=+/:,@"),
        credentials=(unquote(url.username), unquote(url.password or "")) if url.username else None,
    )
    origins = [address] if has_scheme or port else _guess_ports(address, ports)
    return [
        replace(origin, prefix=prefix, openai_path=openai_path)
        for origin in origins
        for prefix, openai_path in _roots(quote(url.path, safe="/%:@=+,~").rstrip("/"))
    ]


def _split(text: str) -> tuple[str, str, int | None, SplitResult]:
    """Return a URL's checked scheme, host and port, and all of its parts."""
    try:
        url = urlsplit(text)
        # A `/`, `?` or `#` in a password ends the host early, so the rest would be read as a path.
        misread = "@" in url.path + url.query + url.fragment
        port = None if misread else url.port
        host = "" if misread else (url.hostname or "").encode("idna").decode()
    except ValueError:
        raise ValueError(f"The server's URL has a bad host or port. {_EXAMPLE}") from None
    if misread:
        raise ValueError(
            "The server's URL has an @ after a /, ? or #, so its host is unclear. Percent-encode"
            f" those in a password (%2F, %3F, %23), and @ in a path or query (%40). {_EXAMPLE}"
        )
    scheme = url.scheme or ("https" if port == 443 else "http")
    if scheme not in _SCHEME_PORTS:
        raise ValueError(f"The server's URL must start with http:// or https://. {_EXAMPLE}")
    if not (host or port) or not (_ip(host) or re.fullmatch(r"[\w.-]*", host)):
        raise ValueError(f"The server's URL has no valid host. {_EXAMPLE}")
    return scheme, host, port, url


def _guess_ports(address: Address, ports: Sequence[int]) -> list[Address]:
    if len(ports) == 1:
        return [replace(address, port=ports[0])]
    anonymous = replace(address, query="", credentials=None, guessed=True, named=False)
    guesses = [replace(anonymous, port=port) for port in ports]
    if address.is_loopback or _ip(address.host):
        return guesses or [address]
    return [replace(address, scheme="https", port=443), *guesses]


def _roots(path: str) -> list[tuple[str, str]]:
    """Return each (prefix, OpenAI path) that a typed path could stand for."""
    if re.search(_OLLAMA_ROUTE, path):
        return [(re.sub(_OLLAMA_ROUTE, "", path), "/v1")]
    base = re.sub(_OPENAI_ROUTE, "", path)
    # `/api` is Ollama's and LM Studio's own, but a proxy's prefix just as often.
    if base.endswith(("/api", "/api/v0")):
        return [(base.rpartition("/api")[0], "/v1"), (base, "/v1"), (base, "")]
    if base.endswith("/api/v1"):
        return [(base.removesuffix("/v1"), "/v1"), (base.removesuffix("/api/v1"), "/v1")]
    if base.endswith("/v1") or not base:
        return [(base.removesuffix("/v1"), "/v1")]
    names_the_api = base != path or re.search(r"/v\d|/deployments/", base)
    return [(base, ""), (base, "/v1")] if names_the_api else [(base, "/v1"), (base, "")]


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
